"""Time inference with an unmerged adapter against a copy of the model that has never had one."""

from argparse import ArgumentParser, Namespace
from statistics import median

from benchmarks.support.command import common_flags, launch, positive
from benchmarks.support.figures import at_most, check_agreement, median_ratio, show
from benchmarks.support.ours import Writers, load_ours, new_actor, time_scoring
from benchmarks.support.plain import add_random_adapter, full_pass, load_plain
from benchmarks.support.recorded import recorded_steps

TARGET = at_most(1.15)


def flags() -> ArgumentParser:
    parser = common_flags(__doc__)
    parser.add_argument("--steps", type=positive, default=2, help="recorded steps, evenly spaced")
    parser.add_argument("--repeats", type=positive, default=5, help="turns a step")
    parser.add_argument("--tokens", type=positive, default=12, help="the longest line to generate")
    return parser


async def measure(options: Namespace) -> None:
    base, tuned, plain = load_ours(options), load_ours(options), load_plain(options)
    await tuned.scheduler.work(tuned.network.load_adapter, add_random_adapter(plain))
    # Each has the seconds without the adapter, then those with it.
    scoring: tuple[list[float], list[float]] = [], []
    writing: tuple[list[float], list[float]] = [], []
    for step in recorded_steps(base, options.steps):
        print(step, flush=True)
        actors = [new_actor(model) for model in (base, tuned)]
        for _ in range(options.repeats):
            trials = [await time_scoring(actor, step) for actor in actors]
            for times, trial in zip(scoring, trials, strict=True):
                times.append(trial.seconds)
            for times, actor in zip(writing, actors, strict=True):
                times.append(1 / await Writers([actor], step.before_thought).tokens_a_second(options.tokens))

    print("\nMedians over the turns")
    for job, (without, with_adapter) in {"a scoring step": scoring, "a generated token": writing}.items():
        show(f"{job} without the adapter", median(without) * 1000, "ms")
        show(f"{job} with it", median(with_adapter) * 1000, "ms")
        show("  with over without", median_ratio(with_adapter, without), "x", TARGET)
    before, after = (trial.logprobs[0] for trial in trials)
    show("what the adapter changes one log-probability by", abs(after - before))
    expected = full_pass(plain, step.prompt.tokens, step.continuations[0].tokens)
    check_agreement("its difference from plain peft", [after - expected], options.dtype)


if __name__ == "__main__":
    launch(measure, flags())
