"""Time the lean decoder against a model's own layers, on random weights with the layers of three real models.

Each has six layers and a small vocabulary, so the times are of the layers, and not of the whole model.
"""

from argparse import ArgumentParser, Namespace
from statistics import median
from unittest.mock import patch

from benchmarks.support.command import common_flags, launch, positive
from benchmarks.support.figures import check_agreement, clock, median_ratio, show
from benchmarks.support.ours import new_actor, time_scoring
from benchmarks.support.random_model import write_model
from benchmarks.support.recorded import recorded_steps
from engine.core.records import Step
from engine.models.local.loading import LocalModel
from envs.protocol import Observation

_SIZES = ("model_type", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads", "head_dim")
SHAPES = {
    "Qwen3-0.6B": ("qwen3", 1024, 3072, 16, 8, 128),
    "Gemma 3 1B": ("gemma3_text", 1152, 6912, 4, 1, 256),
    "SmolLM3-3B": ("smollm3", 2048, 11008, 16, 4, 128),
}
_TOKENS = 8


def flags() -> ArgumentParser:
    parser = common_flags(__doc__, model=None)
    parser.add_argument("--repeats", type=positive, default=3, help="turns")
    return parser


async def measure(options: Namespace) -> None:
    for name, sizes in SHAPES.items():
        shape = dict(zip(_SIZES, sizes, strict=True)) | {"num_hidden_layers": 6, "pad_token_id": 0, "bos_token_id": 1}
        folder = write_model(options.scratch / name, shape, options.device, "bfloat16")
        lean = LocalModel(folder, options.device, options.dtype)
        with patch("engine.models.local.network.suits_decoder", return_value=False):
            own = LocalModel(folder, options.device, options.dtype)
        (step,), actors = recorded_steps(lean, 1), [new_actor(own), new_actor(lean)]
        seconds: dict[str, list[list[float]]] = {"a scoring step": [[], []], "a token": [[], []]}
        for _ in range(options.repeats):
            trials = [await time_scoring(actor, step) for actor in actors]
            for side, actor in enumerate(actors):
                timed, started = Step(0, Observation("", "", ())), clock()
                await actor.call(timed).generate(step.prompt, _TOKENS, stop="")
                seconds["a token"][side].append((clock() - started) / timed.usage[0].generated_tokens)
                seconds["a scoring step"][side].append(trials[side].seconds)
        for what, (before, after) in seconds.items():
            show(f"{name}, {what}: the lean decoder", median(after), "s")
            show("  its own layers over that", median_ratio(before, after), "x")
        check_agreement("  largest difference in log-probability", trials[0].differences(trials[1]), options.dtype)


if __name__ == "__main__":
    launch(measure, flags())
