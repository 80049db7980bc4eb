"""Time scoring and thoughts beside llama.cpp, built for this processor, on the same threads and in turns.

llama.cpp runs in F16 and Q8_0, each with flash attention and without, and the quicker of those two counts.
Scoring is on recorded ALFWorld steps, with the step before cached. Errors are against a plain float32 pass an action.
Thoughts are the BabyAI starter's, with their prompts read. llama.cpp gets the adapter merged into its weights.
"""

from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import product
from statistics import mean, median
from typing import TYPE_CHECKING

from peft import PeftModel
from transformers import PreTrainedModel

from benchmarks.support.command import common_flags, existing_file, launch, positive
from benchmarks.support.figures import at_least, at_most, clock, median_ratio, show
from benchmarks.support.gguf_file import write_gguf
from benchmarks.support.ours import Trial, load_ours, new_actor, play, run_settings, time_scoring
from benchmarks.support.peers import full_passes
from benchmarks.support.plain import load_plain
from benchmarks.support.recorded import TRANSCRIPTS, recorded_steps
from engine.core.events import Driver
from engine.core.prompt import Prompt
from engine.core.records import Step
from engine.models.drafts import Drafter
from engine.models.local.loading import LocalModel
from engine.store.adapters import find_adapter, write_folder
from envs.errors import BadInputError, RunError

if TYPE_CHECKING:
    from benchmarks.support.llama import Llama

MODES = {"default": None, "8bit": "8bit"}
_LIMIT = 48


def flags() -> ArgumentParser:
    parser = common_flags(__doc__)
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=list(MEASURES), help="which to take")
    parser.add_argument("--steps", type=positive, default=4, help="recorded steps to score, evenly spaced")
    parser.add_argument("--repeats", type=positive, default=3, help="turns a step")
    parser.add_argument("--sample", type=positive, default=3, help="actions a step whose error is measured")
    parser.add_argument("--transcripts", type=existing_file, default=TRANSCRIPTS, help="from record_alfworld")
    parser.add_argument("--episodes", type=positive, default=6, help="go-to tasks whose thoughts are written")
    return parser


def load_peers(
    plain: PreTrainedModel, options: Namespace, name: str, sequences: int
) -> dict[tuple[str, bool], "Llama"]:
    """By format, and by whether flash attention is on."""
    from benchmarks.support.llama import FORMATS, Llama, converted, instruction_sets

    print(f"\n{name}, beside llama.cpp with {instruction_sets()}")
    write_gguf(plain, source := options.scratch / f"{name}.gguf")
    files = {form: converted(source, form) for form in FORMATS}
    return {
        (form, flash): Llama(files[form], sequences, flash_attention=flash)
        for form, flash in product(files, (True, False))
    }


async def scoring(ours: dict[str, LocalModel], options: Namespace) -> None:
    plain, work = load_plain(options), ours["default"].scheduler.work
    steps = recorded_steps(ours["default"], options.steps, options.transcripts)
    peers = load_peers(plain, options, "Scoring", max(len(step.actions) for step in steps))
    seconds: dict[str, list[float]] = defaultdict(list)
    errors: dict[str, list[float]] = defaultdict(list)
    for step in steps:
        exact = await work(full_passes, plain, options.sample, step)
        actors = {mode: new_actor(model) for mode, model in ours.items()}
        turns: dict[tuple[str, bool], list[Trial]] = defaultdict(list)
        for _ in range(options.repeats):
            for mode, actor in actors.items():
                turns[mode, False].append(await time_scoring(actor, step))
            for variant, peer in peers.items():
                turns[variant].append(await work(peer.score, step))
        slowest_first = sorted(turns, key=lambda variant: -median(trial.seconds for trial in turns[variant]))
        for name, trials in {variant[0]: turns[variant] for variant in slowest_first}.items():
            seconds[name].append(median(trial.seconds for trial in trials))
            errors[name] += map(abs, exact.differences(trials[0]))
        print(f"{step}: " + ", ".join(f"{name} {times[-1]:.3g} s" for name, times in seconds.items()), flush=True)
    for name, times in seconds.items():
        show(name, median(times), "s")
        show("  mean error of an action's log-probability", mean(errors[name]))
        show("  largest", max(errors[name]), target=at_most(1e-4) if name == "default" else None)
    quicker = list(map(min, seconds["F16"], seconds["Q8_0"]))
    for mode, target in {"default": at_least(1.5), "8bit": at_least(2)}.items():
        show(f"the quicker of F16 and Q8_0, over {mode}", median_ratio(quicker, seconds[mode]), "x", target)


async def thoughts(ours: dict[str, LocalModel], options: Namespace) -> None:
    given = {"adapter": "starter", "critic": "expert", "gate": "never", "sft_every": 0, "task_type": "goto"}
    settings = run_settings(options, **given, episodes=options.episodes, max_steps=12, batch=1)
    played, adapter = (
        await play(options, settings, Driver(), ours["default"]),
        find_adapter("starter", "babyai", None)[1],
    )
    await ours["8bit"].scheduler.work(ours["8bit"].network.load_adapter, adapter, "actor")
    write_folder(adapter, options.scratch / "adapter")
    merged = PeftModel.from_pretrained(load_plain(options), options.scratch / "adapter").merge_and_unload()
    peers = load_peers(merged, options, "Thoughts", 1)
    drafters = {(mode, drafts): Drafter() if drafts else None for mode, drafts in product(MODES, (True, False))}
    seconds: dict[tuple[str, bool], float] = defaultdict(float)
    tokens, same, contexts = Counter[tuple[str, bool]](), Counter[tuple[str, bool]](), []
    for episode in played.episodes:
        actors = {mode: new_actor(model) for mode, model in ours.items()}
        for step in (step for step in episode.steps if step.prompt and step.thought):
            prompt, written = Prompt(step.prompt.fragments[:-1] if step.prompt else ()), {}
            for (mode, drafts), drafter in drafters.items():
                await actors[mode].call(Step(0, step.observation)).generate(prompt, 1)
                timed, started = Step(0, step.observation), clock()
                line = await replace(actors[mode], drafter=drafter).call(timed).generate(prompt, _LIMIT)
                seconds[mode, drafts] += clock() - started
                tokens[mode, drafts] += timed.usage[0].generated_tokens
                written[mode, drafts] = line.tokens
            exact = written["default", False]
            for variant, peer in peers.items():
                taken, theirs = await ours["default"].scheduler.work(peer.write, prompt.tokens, len(exact) + 1)
                seconds[variant] += taken
                tokens[variant] += len(theirs)
                written[variant] = tuple(theirs[:-1])
            same.update(variant for variant in written if written[variant] == exact)
            contexts.append(len(prompt.tokens))
    if same["F16", False] < len(contexts) / 2:
        raise RunError("The two sides write different thoughts, so they do not run the same model.")
    print(f"{len(contexts)} thoughts, after a mean of {mean(contexts):.0f} tokens of context")
    rates = {variant: tokens[variant] / seconds[variant] for variant in seconds}
    for name, flag in rates:
        label = f"{name}, {'with' if flag else 'without'} {'drafts' if name in MODES else 'flash attention'}"
        show(f"{label} ({same[name, flag]} as in float32)", rates[name, flag], "tokens/s")
    q8 = max(rates["Q8_0", True], rates["Q8_0", False])
    show("default with drafts, over Q8_0", rates["default", True] / q8, "x", at_least(1.1))
    show("8bit without drafts, over Q8_0", rates["8bit", False] / q8, "x", at_least(0.8))


MEASURES = {"scoring": scoring, "thoughts": thoughts}


async def measure(options: Namespace) -> None:
    if (options.device, options.dtype) != ("cpu", "float32"):
        raise BadInputError("This compares float32 on a CPU. For a GPU, run benchmarks.gpu.")
    ours = {mode: load_ours(options, quantize) for mode, quantize in MODES.items()}
    for name in (name for name in MEASURES if name in options.measures):
        await MEASURES[name](ours, options)


if __name__ == "__main__":
    launch(measure, flags())
