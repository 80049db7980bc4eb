"""Time generation without drafts, alone and in a batch, beside llama.cpp on the same float32 weights and threads.

Both have read a context of the same length, that of the middle recorded ALFWorld step, and each sequence has its own
cache. Ours writes that step's thought. llama.cpp's benchmark decodes made-up tokens, and does not pay to choose any.
"""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from pathlib import Path
from statistics import median

import torch

from benchmarks.support.command import common_flags, launch, positive
from benchmarks.support.figures import median_ratio, show
from benchmarks.support.llama_cpp import CACHES, LlamaCpp, write_gguf
from benchmarks.support.ours import Writers, load_ours
from benchmarks.support.plain import load_plain
from benchmarks.support.recorded import recorded_steps
from envs.errors import BadInputError, RunError


def flags() -> ArgumentParser:
    parser = common_flags(__doc__)
    parser.add_argument("--llama-cpp", type=Path, help="the folder of llama.cpp's programs, if not on $PATH")
    parser.add_argument("--gguf", type=Path, help="the model for llama.cpp; it is written if it does not exist")
    parser.add_argument("--caches", nargs="+", choices=CACHES, default=["float32"], help="llama.cpp's, to be timed")
    parser.add_argument("--batch", type=positive, default=8, help="sequences in the batch")
    parser.add_argument("--tokens", type=positive, default=16, help="the longest line to generate")
    parser.add_argument("--repeats", type=positive, default=3, help="turns")
    return parser


async def measure(options: Namespace) -> None:
    if (options.device, options.dtype) != ("cpu", "float32"):
        raise BadInputError("This compares float32 on a CPU. For a GPU, run benchmarks.gpu.")
    model_file = options.gguf or options.scratch / "model.gguf"
    llama, model = LlamaCpp(options.llama_cpp, model_file), load_ours(options)
    if not model_file.exists():
        write_gguf(load_plain(options), model_file)
    print(f"llama.cpp is built with {llama.instruction_sets()}; torch uses {torch.backends.cpu.get_cpu_capability()}.")
    prompt = recorded_steps(model, 1)[0].before_thought
    context, batches = len(prompt.tokens), sorted({1, options.batch})
    groups = {batch: await Writers.ready(model, prompt, batch) for batch in batches}

    await groups[1].tokens_a_second(options.tokens)
    ours, theirs = groups[1].line, llama.greedy_line(prompt.text, context, options.tokens, CACHES["float32"])
    if ours != theirs:
        raise RunError(f"The two do not run the same model. Ours writes {ours!r}, and llama.cpp {theirs!r}.")
    print(f"After {context} tokens of context, both write {ours!r}", flush=True)

    rates: dict[tuple[str, int], list[float]] = defaultdict(list)
    for _ in range(options.repeats):
        for batch, writers in groups.items():
            rates["ours", batch].append(await writers.tokens_a_second(options.tokens))
        for name in options.caches:
            found = llama.tokens_a_second(context, options.tokens, batches, CACHES[name])
            for batch, rate in zip(batches, found, strict=True):
                rates[name, batch].append(rate)

    print("\nMedians over the turns. There is no target: the gap is only stated.")
    for batch in batches:
        show(f"batch of {batch}: ours", median(rates["ours", batch]), "tokens/s")
        for name in options.caches:
            show(f"batch of {batch}: llama.cpp with a {name} cache", median(rates[name, batch]), "tokens/s")
            show("  over ours", median_ratio(rates[name, batch], rates["ours", batch]), "x")


if __name__ == "__main__":
    launch(measure, flags())
