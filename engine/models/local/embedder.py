"""Sentence embeddings: an encoder's last hidden states, pooled as its config says, at unit length."""

import asyncio
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from engine.core.records import Step
from engine.models.local.checkpoint import CheckpointError, check_tokeniser, load_whole
from engine.models.local.hub import located, read_json, revision
from envs.errors import BadInputError, first_sentence

_LONGEST_TEXT = 256
# By sentence-transformers' names for them.
_POOLINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "cls": lambda states: states[0],
    "max": lambda states: states.amax(0),
    "mean": lambda states: states.mean(0),
    "mean_sqrt_len": lambda states: states.sum(0) / len(states) ** 0.5,
    "weightedmean": lambda states: (ranks := torch.arange(1.0, len(states) + 1)) @ states / ranks.sum(),
    "lasttoken": lambda states: states[-1],
}


class Embedder:
    """It runs on the CPU, one text a pass, so that a vector depends on neither the device nor its neighbours."""

    def __init__(self, name: str) -> None:
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(located(name), trust_remote_code=False)
            check_tokeniser(self._tokenizer)
            self._modes = _pooling_modes(name)
            self._module = load_whole(AutoModel, name, dtype=torch.float32).eval()
        except Exception as error:  # The loaders raise many types, all meaning that this name gives no usable model.
            reason = error if isinstance(error, CheckpointError) else f"{first_sentence(error)}. Check --embedder"
            raise BadInputError(f"Cannot load the embedder {name!r}: {reason}.") from error
        self._name, self._revision = name, revision(name)
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="embedder")
        self._vectors: dict[str, Tensor] = {}

    async def similarities(self, step: Step, query: str, texts: Sequence[str]) -> list[float]:
        """The cosine of each text with the query. Texts not seen before are charged to the step."""
        step.embedded_tokens += await asyncio.get_running_loop().run_in_executor(
            self._thread, lambda: sum(map(self._embed, [query, *texts]))
        )
        return [float(self._vectors[query] @ self._vectors[text]) for text in texts]

    def provenance(self) -> dict[str, Any]:
        return {"name": self._name, "revision": self._revision, "pooling": "+".join(self._modes)}

    @torch.inference_mode()
    def _embed(self, text: str) -> int:
        if text in self._vectors:
            return 0
        ids = self._tokenizer.encode(text or ".", truncation=True, max_length=_LONGEST_TEXT)
        states = self._module(input_ids=torch.tensor([ids])).last_hidden_state[0]
        pooled = torch.cat([_POOLINGS[mode](states) for mode in self._modes])
        self._vectors[text] = torch.nn.functional.normalize(pooled, dim=0)
        return len(ids)


def _pooling_modes(name: str) -> list[str]:
    """The poolings that a sentence-transformers model joins. A bare encoder names none, and gets the mean."""
    stages = {stage["type"].rpartition(".")[2]: stage["path"] for stage in read_json(name, "modules.json") or ()}
    config = ("Pooling" in stages and read_json(name, f"{stages['Pooling']}/config.json")) or {}
    named = config.get("pooling_mode") or [
        re.sub("^pooling_mode_|_tokens?$", "", key) for key, on in config.items() if on and "_mode_" in key
    ]
    modes = [named] if isinstance(named, str) else named or ["mean"]
    if unknown := (stages.keys() - {"Transformer", "Pooling", "Normalize"}) | (set(modes) - _POOLINGS.keys()):
        raise CheckpointError(f"it has a {min(unknown)} stage, which is not applied here. Choose another --embedder")
    return modes


load_embedder = cache(Embedder)
