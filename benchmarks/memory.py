"""Compare resident memory late and early in one run that keeps training.

It plays BabyAI with `--gate always --critic expert`, so that every episode joins the buffer. Thoughts and updates are
short, since a leak grows with their number.
"""

from argparse import ArgumentParser, Namespace

import psutil

from benchmarks.support.command import common_flags, launch, positive
from benchmarks.support.figures import at_most, show
from benchmarks.support.ours import play, run_settings
from engine.core.events import Driver, EpisodeEnded, Event

TARGET = at_most(1.1)
TENTHS = 10


class MemoryLog(Driver):
    def __init__(self) -> None:
        self.megabytes: list[float] = []
        """At the end of each episode."""

    async def notice(self, event: Event) -> None:
        if isinstance(event, EpisodeEnded):
            self.megabytes.append(psutil.Process().memory_info().rss / 1e6)


def flags() -> ArgumentParser:
    parser = common_flags(__doc__, model="tiny")
    parser.add_argument("--early", type=positive, default=50, help="episodes before the first reading, of ten")
    parser.add_argument("--sft-every", type=positive, default=10, help="as for eval")
    parser.add_argument("--sft-steps", type=positive, default=2, help="as for eval")
    parser.add_argument("--thought-tokens", type=positive, default=2, help="as for eval")
    return parser


async def measure(options: Namespace) -> None:
    early, late, log = options.early, options.early * TENTHS, MemoryLog()
    passed_on = {name: getattr(options, name) for name in ("sft_every", "sft_steps", "thought_tokens")}
    settings = run_settings(options, task_type="goto", episodes=late, gate="always", critic="expert", **passed_on)
    played = await play(options, settings, log)
    steps = sum(len(episode.steps) for episode in played.episodes)
    print(f"{len(played.episodes)} episodes, {steps} steps and {len(played.updates)} updates in {played.seconds:.0f} s")
    for episodes in range(early, late + 1, early):
        show(f"after {episodes} episodes", log.megabytes[episodes - 1], "MB")
    show(f"  after {late} over after {early}", log.megabytes[late - 1] / log.megabytes[early - 1], "x", TARGET)


if __name__ == "__main__":
    launch(measure, flags())
