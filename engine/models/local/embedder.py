"""Sentence embeddings: the mean of an encoder's last hidden states, at unit length."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from engine.core.records import Step
from engine.models.local.hub import located, revision
from envs.errors import BadInputError, first_sentence

_LONGEST_TEXT = 256


class Embedder:
    """It runs on the CPU, one text a pass, so that a vector depends on neither the device nor its neighbours."""

    def __init__(self, name: str) -> None:
        self._name, location = name, located(name)
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(location, trust_remote_code=False)
            self._module = AutoModel.from_pretrained(
                location, dtype=torch.float32, use_kernels=False, trust_remote_code=False
            ).eval()
        except Exception as error:  # The loaders raise many types, all meaning that this name gives no usable model.
            reason = first_sentence(error)
            raise BadInputError(f"Cannot load the embedder {name!r}: {reason}. Check --embedder.") from error
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="embedder")
        self._vectors: dict[str, Tensor] = {}

    async def similarities(self, step: Step, query: str, texts: Sequence[str]) -> list[float]:
        """The cosine of each text with the query. Texts not seen before are charged to the step."""
        step.embedded_tokens += await asyncio.get_running_loop().run_in_executor(
            self._thread, lambda: sum(map(self._embed, [query, *texts]))
        )
        return [float(self._vectors[query] @ self._vectors[text]) for text in texts]

    def provenance(self) -> dict[str, Any]:
        return {"name": self._name, "revision": revision(self._name)}

    @torch.inference_mode()
    def _embed(self, text: str) -> int:
        if text in self._vectors:
            return 0
        ids = self._tokenizer.encode(text or ".", truncation=True, max_length=_LONGEST_TEXT)
        states = self._module(input_ids=torch.tensor([ids])).last_hidden_state[0]
        self._vectors[text] = torch.nn.functional.normalize(states.mean(0), dim=0)
        return len(ids)


load_embedder = cache(Embedder)
