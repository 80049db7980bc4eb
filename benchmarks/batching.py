"""Time the same ALFWorld starter games with thoughts, one at a time and all at once, with no critic, SFT or drafts.

The whole run includes starting the games and reading the prompts, but not loading the model. The steady state is the
steps after each episode's first, with the games' work and the store's. To keep the two apart, an episode that has
taken its first step waits for any other that is still on its own.
"""

import asyncio
import time
from argparse import ArgumentParser, Namespace
from statistics import mean, median

from benchmarks.support.command import common_flags, launch, positive
from benchmarks.support.figures import at_least, median_ratio, show
from benchmarks.support.ours import play, run_settings
from benchmarks.support.recorded import STARTER_GAMES
from engine.core.events import Acted, Driver, EpisodeEnded, EpisodeStarted, Event
from envs.errors import BadInputError, RunError

TARGET = at_least(2)


class SteadyClock(Driver):
    """Runs while some episode is in play and none is on its first step."""

    def __init__(self, batch: int) -> None:
        self.seconds, self.most_in_play = 0.0, 0
        self._batch, self._in_play, self._opening = batch, 0, 0
        self._all_opened = asyncio.Event()
        self._last_event = time.perf_counter()

    async def notice(self, event: Event) -> None:
        now = time.perf_counter()
        if self._in_play and not self._opening:
            self.seconds += now - self._last_event
        self._last_event = now
        if isinstance(event, EpisodeStarted):
            self._in_play, self._opening = self._in_play + 1, self._opening + 1
            self.most_in_play = max(self.most_in_play, self._in_play)
            self._all_opened.clear()
        elif isinstance(event, EpisodeEnded):
            self._in_play -= 1
        elif isinstance(event, Acted) and event.step.number == 0:
            self._opening -= 1
            # A game that is slow to load counts as opening too.
            if not self._opening and self.most_in_play == self._batch:
                self._all_opened.set()
            await self._all_opened.wait()


def flags() -> ArgumentParser:
    parser = common_flags(__doc__)
    parser.add_argument("--batch", type=positive, default=8, help="the batch, and the number of games")
    parser.add_argument("--max-steps", type=positive, default=4, help="the step cap")
    parser.add_argument("--task-type", default="pick_and_place_simple", help="as for eval")
    parser.add_argument("--repeats", type=positive, default=1, help="turns, each of two runs")
    return parser


async def measure(options: Namespace) -> None:
    if min(options.batch, options.max_steps) < 2:
        raise BadInputError("--batch and --max-steps must be at least 2, or there is nothing to compare.")
    size = {"episodes": options.batch, "max_steps": options.max_steps, "task_type": options.task_type}
    whole: dict[int, list[float]] = {1: [], options.batch: []}
    steady: dict[int, list[float]] = {1: [], options.batch: []}
    histories = set()
    for batch in [1, options.batch] * options.repeats:
        settings = run_settings(
            options, **STARTER_GAMES, **size, gate="never", sft_every=0, batch=batch, speculate=False
        )
        played = await play(options, settings, stopwatch := SteadyClock(batch))
        steps = [step for episode in played.episodes for step in episode.steps]
        whole[batch].append(len(steps) / played.seconds)
        steady[batch].append(sum(step.number > 0 for step in steps) / stopwatch.seconds)
        histories.add(tuple((step.thought, step.action) for step in steps))
        context = mean(step.usage[0].prompt_tokens for step in steps)
        output = mean(step.usage[0].output_tokens for step in steps)
        print(
            f"--batch {batch}: {len(steps)} steps in {played.seconds:.1f} s, {stopwatch.most_in_play} in play at most; "
            f"a mean step has {context:.0f} tokens of context and {output:.0f} of thought and action",
            flush=True,
        )

    print("\nMedians over the turns")
    for part, rates in {"the whole run": whole, "the steady state": steady}.items():
        for batch in rates:
            show(f"{part}, --batch {batch}", median(rates[batch]), "steps/s")
        show(f"  --batch {options.batch} over --batch 1", median_ratio(rates[options.batch], rates[1]), "x", TARGET)
    print(f"Thoughts and actions are {'the same in every run' if len(histories) == 1 else 'NOT the same'}.")
    if len(histories) > 1 and options.dtype == "float32":
        raise RunError("In float32 only a near-tie may make the runs differ.")


if __name__ == "__main__":
    launch(measure, flags())
