"""The slow exact path, for architectures that cannot take a tree mask: one full pass an action."""

from collections.abc import Sequence

import torch
from torch import Tensor

from engine.core.records import Role
from engine.core.segments import Pack
from engine.models.local.devices import release_memory
from engine.models.local.logits import LogitRows, read
from engine.models.local.network import Network
from engine.models.requests import Branch, Prediction, Reply, Request

_CACHE_ARGUMENTS = ("cache", "past_key_values", "cache_params")


class PlainBackend:
    def __init__(self, network: Network) -> None:
        self._network = network

    def weights_version(self, adapter: Role | None) -> int:
        return self._network.weights_version(adapter)

    @torch.inference_mode()
    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        version, replies = self._network.select(requests[0].adapter), []
        for request in requests:
            answers = [
                self._score(request, branch) if branch.continuations else self._next(request, branch, version)
                for branch in request.branches
            ]
            replies.append(Reply([prediction for prediction, _ in answers], sum(computed for _, computed in answers)))
        return replies

    def free_memory(self) -> None:
        release_memory()

    def predict(self, pack: Pack, *, checkpointed: bool = False) -> tuple[Tensor, int]:
        self._network.set_checkpointing(checkpointed)
        logits = [self._logits_at(part.tokens[:-1], [target - 1 for target in part.targets]) for part in pack.segments]
        return torch.cat(logits), sum(len(part.tokens) - 1 for part in pack.segments)

    def _logits_at(self, tokens: tuple[int, ...], positions: Sequence[int]) -> Tensor:
        logits: Tensor = self._network.module(input_ids=self._network.tensor(tokens)[None], use_cache=False).logits
        return logits[0, list(positions)]

    def _score(self, request: Request, branch: Branch) -> tuple[Prediction, int]:
        context, logits, computed = request.prompt.tokens + branch.tokens, [], 0
        paths: list[range] = []
        for continuation in branch.continuations:
            tokens, first_row = (*context, *continuation[:-1]), sum(map(len, paths))
            logits.append(self._logits_at(tokens, range(len(context) - 1, len(tokens))))
            paths.append(range(first_row, first_row + len(continuation)))
            computed += len(tokens)
        return read(torch.cat(logits), range(sum(map(len, paths))), [LogitRows(branch, 0, paths)])[0], computed

    def _next(self, request: Request, branch: Branch, version: int) -> tuple[Prediction, int]:
        """Generation keeps the model's own cache for as long as the context grows by one token at a time."""
        context = request.prompt.tokens + branch.tokens
        caches = request.slot.cache = request.slot.cache or {}
        cache = caches.pop((version, context[:-1]), {})
        new = context[-1:] if cache else context
        output = self._network.module(input_ids=self._network.tensor(new)[None], use_cache=True, **cache)
        caches[version, context] = {name: value for name, value in output.items() if name in _CACHE_ARGUMENTS}
        for stale in list(caches)[: -len(request.branches)]:
            del caches[stale]
        return read(output.logits[0, -1:], [0], [LogitRows(branch, 0, [])])[0], len(new)
