"""Check scores, speed and peak memory on a model of Qwen2.5-7B's shape with random weights.

Nothing is downloaded, but the weights take 15 GB of disk. On a CPU, use --size tiny --device cpu.
"""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import torch

from benchmarks.support.command import common_flags, launch, positive
from benchmarks.support.figures import at_most, check_agreement, show
from benchmarks.support.ours import Trial, Writers, load_ours, new_actor, play, run_settings, time_scoring
from benchmarks.support.peers import full_passes
from benchmarks.support.plain import load_plain
from benchmarks.support.random_model import SHAPES, write_model
from benchmarks.support.recorded import RecordedStep, recorded_steps
from engine.core.events import Driver
from engine.models.local.devices import release_memory
from engine.models.local.loading import LocalModel
from envs.errors import RunError

BATCH, UPDATES, CHECKED_ACTIONS = 8, 2, 3
STEP_TARGET, MEMORY_TARGET = at_most(40), at_most(24)


@dataclass(frozen=True)
class Size:
    episode_tokens: int
    """What each episode of the training run must reach."""
    rooms: int
    thought_tokens: int
    sft_steps: int


SIZES = {
    "7b": Size(episode_tokens=4000, rooms=16, thought_tokens=48, sft_steps=10),
    "tiny": Size(episode_tokens=400, rooms=2, thought_tokens=4, sft_steps=1),
}


def flags() -> ArgumentParser:
    parser = common_flags(__doc__, model=None, device="cuda")
    parser.add_argument("--size", choices=SIZES, default="7b", help="of the model and the training run")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to write the model, and leave it")
    parser.add_argument("--steps", type=positive, default=5, help="recorded ALFWorld steps, evenly spaced")
    parser.add_argument("--repeats", type=positive, default=9, help="times that each is scored")
    return parser


async def score(model: LocalModel, options: Namespace) -> list[tuple[RecordedStep, Trial]]:
    scored, milliseconds = [], []
    for step in recorded_steps(model, options.steps):
        actor = new_actor(model)
        # The first of each shape pays for choosing kernels.
        _, *trials = [await time_scoring(actor, step) for _ in range(options.repeats + 1)]
        milliseconds.append(median(trial.seconds for trial in trials) * 1000)
        scored.append((step, trials[-1]))
        print(f"{step}: {milliseconds[-1]:.1f} ms", flush=True)
    show("a scoring step, median (the target is an H100's)", median(milliseconds), "ms", STEP_TARGET)
    return scored


async def generate(model: LocalModel, size: Size) -> None:
    prompt = recorded_steps(model, 1)[0].before_thought
    for batch in (1, BATCH):
        writers = await Writers.ready(model, prompt, batch)
        rates = [await writers.tokens_a_second(size.thought_tokens) for _ in range(3)]
        show(f"generation after {len(prompt.tokens)} tokens, batch of {batch}", median(rates), "tokens/s")


async def train(model: LocalModel, options: Namespace, size: Size) -> None:
    world = {"env": "benchmarks.support.corridor:Corridor", "split": str(size.rooms), "episodes": BATCH * UPDATES}
    learning = {"gate": "always", "critic": "expert", "sft_every": BATCH, "sft_steps": size.sft_steps}
    settings = run_settings(options, **world, **learning, batch=BATCH, thought_tokens=size.thought_tokens)
    if on_cuda := options.device.startswith("cuda"):
        release_memory()
        torch.cuda.reset_peak_memory_stats(options.device)
    played = await play(options, settings, Driver(), model)

    last_prompts = [episode.steps[-1].prompt for episode in played.episodes]
    lengths = [len(prompt.tokens) for prompt in last_prompts if prompt]
    episodes = f"{len(lengths)} episodes of {min(lengths)} to {max(lengths)} tokens"
    print(f"{episodes}, --batch {BATCH}, {len(played.updates)} updates, in {played.seconds:.0f} s")
    if len(played.updates) != UPDATES or min(lengths) < size.episode_tokens:
        raise RunError(f"The run was meant to have {UPDATES} updates, and episodes of {size.episode_tokens} tokens.")
    show("an update, median", median(update.seconds for update in played.updates), "s")
    if on_cuda:
        show("peak memory, allocated", torch.cuda.max_memory_allocated(options.device) / 1e9, "GB", MEMORY_TARGET)
        show("peak memory, reserved", torch.cuda.max_memory_reserved(options.device) / 1e9, "GB")
    else:
        print("Peak memory is measured on CUDA only.")


async def measure(options: Namespace) -> None:
    size, folder = SIZES[options.size], options.keep or options.scratch / "model"
    options.model = write_model(folder, SHAPES[options.size], options.device, options.dtype)
    release_memory()
    model = load_ours(options)
    if model.slow_because:
        raise RunError(f"The model takes the slow path, because {model.slow_because}.")
    show("parameters", model.network.module.num_parameters() / 1e6, "million")
    scored = await score(model, options)
    await generate(model, size)
    await train(model, options, size)

    # The card need only hold one copy at a time.
    del model
    release_memory()
    plain = load_plain(options)
    errors = [error for step, ours in scored for error in full_passes(plain, CHECKED_ACTIONS, step).differences(ours)]
    check_agreement("largest difference in log-probability from a plain pass", errors, options.dtype)


if __name__ == "__main__":
    launch(measure, flags())
