"""Time a scoring step against other ways to get the same scores, on recorded ALFWorld steps.

The step before is cached. The new positions are the observation, the recorded thought and the actions' tree.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import median

from benchmarks.support.command import common_flags, existing_file, launch, positive
from benchmarks.support.figures import at_least, at_most, check_agreement, median_ratio, show
from benchmarks.support.ours import Trial, load_ours, new_actor, time_scoring
from benchmarks.support.peers import CachedPeers, LmEval, full_passes
from benchmarks.support.plain import load_plain
from benchmarks.support.recorded import TRANSCRIPTS, RecordedStep, recorded_steps

TARGETS = {"full-pass": at_least(300), "lm-eval": at_least(100), "padded-batch": at_least(1.5), "bare": at_most(1.15)}
SLOW_PEERS = ("full-pass", "lm-eval")


def flags() -> ArgumentParser:
    parser = common_flags(__doc__)
    parser.add_argument("--peers", nargs="*", choices=TARGETS, default=list(TARGETS), help="which to run")
    parser.add_argument("--steps", type=positive, default=5, help="recorded steps, evenly spaced")
    parser.add_argument("--repeats", type=positive, default=3, help="turns a step, for all but the slow peers")
    parser.add_argument("--sample", type=positive, default=2, help="actions a step that the slow peers time")
    parser.add_argument("--all-actions", action="store_true", help="the slow peers time every action")
    parser.add_argument("--batch-sizes", type=positive, nargs="+", default=[1, 2, 4], help="for lm-eval to try")
    parser.add_argument("--transcripts", type=existing_file, default=TRANSCRIPTS, help="from record_alfworld")
    return parser


def load_peers(options: Namespace) -> dict[str, Callable[[RecordedStep], Trial]]:
    plain, sample = load_plain(options), sys.maxsize if options.all_actions else options.sample
    cached = CachedPeers(plain)
    peers: dict[str, Callable[[RecordedStep], Trial]] = {
        "full-pass": partial(full_passes, plain, sample),
        "padded-batch": cached.padded_batch,
        "bare": cached.bare_pass,
    }
    if "lm-eval" in options.peers:
        peers["lm-eval"] = LmEval(plain, sample, options.batch_sizes)
    return {name: peers[name] for name in options.peers}


async def measure(options: Namespace) -> None:
    model, peers = load_ours(options), load_peers(options)
    if not options.all_actions and (slow := [name for name in peers if name in SLOW_PEERS]):
        print(f"Scaled up from a sample of {options.sample} actions a step, in whole batches: {', '.join(slow)}.")
    seconds: dict[str, list[float]] = defaultdict(list)
    differences: dict[str, list[float]] = defaultdict(list)
    for step in recorded_steps(model, options.steps, options.transcripts):
        print(step, flush=True)
        actor, turns = new_actor(model), defaultdict(list)
        for turn in range(options.repeats):
            ours = await time_scoring(actor, step)
            turns["ours"].append(ours.seconds)
            for name, peer in peers.items():
                if name not in SLOW_PEERS or turn == options.repeats // 2:
                    # On the engine's thread, so that both sides have the same pool of threads.
                    theirs = await model.scheduler.work(peer, step)
                    turns[name].append(theirs.seconds)
                    differences[name] += theirs.differences(ours)
        for name, times in turns.items():
            seconds[name].append(median(times))
        print("    " + ", ".join(f"{name} {times[-1]:.3g} s" for name, times in seconds.items()), flush=True)

    print("\nMedians over the steps")
    show("ours", median(seconds["ours"]), "s")
    for name in peers:
        show(name, median(seconds[name]), "s")
        above, below = ("ours", name) if TARGETS[name].is_ceiling else (name, "ours")
        show(f"  {above} over {below}", median_ratio(seconds[above], seconds[below]), "x", TARGETS[name])
        check_agreement("  largest difference in log-probability", differences[name], options.dtype)


if __name__ == "__main__":
    launch(measure, flags())
