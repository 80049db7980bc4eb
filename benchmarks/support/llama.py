"""llama.cpp in this process, through the C interface of `llama-cpp-python`, which pip builds for the processor."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.support.figures import clock
from benchmarks.support.ours import Trial
from benchmarks.support.recorded import RecordedStep
from engine.core.prompt import shared_length
from envs.errors import BadInputError, RunError

try:
    import llama_cpp as llama
except ImportError:
    raise BadInputError(
        "llama.cpp is missing. Run `pip install llama-cpp-python`, which needs a C++ compiler."
    ) from None

FORMATS = {"F16": llama.LLAMA_FTYPE_MOSTLY_F16, "Q8_0": llama.LLAMA_FTYPE_MOSTLY_Q8_0}
_POSITIONS = 4096
_SILENCE = llama.llama_log_callback(lambda *_: None)
llama.llama_log_set(_SILENCE, None)
llama.llama_backend_init()

Entry = tuple[int, int, Collection[int], bool]
"""A token, its position, the sequences that it belongs to, and whether its logits are wanted."""


def instruction_sets() -> str:
    return ", ".join(re.findall(r"(\w+) = 1 \|", llama.llama_print_system_info().decode()))


def converted(source: Path, form: str) -> Path:
    target, parameters = source.with_suffix(f".{form}.gguf"), llama.llama_model_quantize_default_params()
    parameters.ftype = FORMATS[form]
    if llama.llama_model_quantize(bytes(source), bytes(target), parameters):
        raise RunError(f"llama.cpp could not convert the model to {form}.")
    return target


class Llama:
    """It has torch's number of threads, and its default cache, of 16 bits."""

    def __init__(self, file: Path, sequences: int, *, flash_attention: bool) -> None:
        model = llama.llama_model_load_from_file(bytes(file), llama.llama_model_default_params())
        parameters = llama.llama_context_default_params()
        parameters.n_ctx = parameters.n_batch = _POSITIONS
        parameters.n_threads = parameters.n_threads_batch = torch.get_num_threads()
        parameters.n_seq_max, parameters.kv_unified, parameters.flash_attn_type = sequences, True, int(flash_attention)
        self._context, self._batch = (
            llama.llama_init_from_model(model, parameters),
            llama.llama_batch_init(_POSITIONS, 0, sequences),
        )
        self._memory = llama.llama_get_memory(self._context)
        self._vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        self._read: tuple[int, ...] = ()

    def score(self, step: RecordedStep) -> Trial:
        """Its best case: one batch, in which each token carries the ids of the actions that share it."""
        tokens, actions = step.prompt.tokens, [action.tokens for action in step.continuations]
        self._have_read(tokens[: step.cached])
        for action in range(1, len(actions)):
            llama.llama_memory_seq_cp(self._memory, 0, action, -1, -1)
        sharing: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for number, action_tokens in enumerate(actions):
            for end in range(1, len(action_tokens)):
                sharing[action_tokens[:end]].append(number)
        paths = sorted(sharing, key=len)
        new = [(tokens[at], at, range(len(actions)), at == len(tokens) - 1) for at in range(step.cached, len(tokens))]
        self._fill([*new, *((path[-1], len(tokens) + len(path) - 1, sharing[path], True) for path in paths)])
        started = clock()
        logprobs, row = (
            self._decode(1 + len(paths)).log_softmax(-1).numpy(),
            {path: at for at, path in enumerate([(), *paths])},
        )
        sums = [sum(float(logprobs[row[one[:at]], token]) for at, token in enumerate(one)) for one in actions]
        return Trial(clock() - started, dict(enumerate(sums)))

    def write(self, prompt: tuple[int, ...], count: int) -> tuple[float, list[int]]:
        """The seconds that so many greedy tokens take once the prompt has been read, and those tokens."""
        self._have_read(prompt[:-1])
        started, tokens = clock(), [prompt[-1]]
        for position in range(len(prompt) - 1, len(prompt) - 1 + count):
            self._fill([(tokens[-1], position, [0], True)])
            tokens.append(int(self._decode(1).numpy().argmax()))
        return clock() - started, tokens[1:]

    def _have_read(self, tokens: tuple[int, ...]) -> None:
        kept, self._read = shared_length(self._read, tokens), tokens
        llama.llama_memory_seq_keep(self._memory, 0)
        llama.llama_memory_seq_rm(self._memory, 0, kept, -1)
        if kept < len(tokens):
            self._fill((tokens[at], at, [0], at == len(tokens) - 1) for at in range(kept, len(tokens)))
            self._decode(1)

    def _fill(self, entries: Iterable[Entry]) -> None:
        batch: Any = self._batch
        for at, (token, position, sequences, is_wanted) in enumerate(entries):
            batch.token[at], batch.pos[at], batch.logits[at] = token, position, is_wanted
            batch.n_seq_id[at], batch.n_tokens = len(sequences), at + 1
            for place, sequence in enumerate(sequences):
                batch.seq_id[at][place] = sequence

    def _decode(self, rows: int) -> Tensor:
        if llama.llama_decode(self._context, self._batch):
            raise RunError("llama.cpp could not decode a batch.")
        return torch.from_numpy(np.ctypeslib.as_array(llama.llama_get_logits(self._context), (rows, self._vocabulary)))
