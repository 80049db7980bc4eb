"""The slow exact path, for architectures that cannot take a tree mask: one full pass an action."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from engine.core.records import AdapterSlot
from engine.core.segments import Pack
from engine.models.local.devices import release_memory
from engine.models.local.logits import LogitRows, read
from engine.models.local.network import Network
from engine.models.requests import Branch, Prediction, Reply, Request

_CACHE_ARGUMENTS = ("cache", "past_key_values", "cache_params")


class PlainBackend:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._picks_rows = "logits_to_keep" in inspect.signature(network.module.forward).parameters
        self._rope_switches = _rope_switches(network.module.config.get_text_config())

    def weights_version(self, adapter: AdapterSlot | None) -> int:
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
        return self._run(tokens, positions, use_cache=False)[0]

    def _run(self, tokens: tuple[int, ...], positions: Sequence[int], **options: Any) -> tuple[Tensor, Any]:
        """The logits at those positions, and the whole output. Other rows are not projected, if the model allows."""
        # A list suits whichever card the last layer is on. accelerate would move a tensor to the first.
        ids, rows = self._network.tensor(tokens)[None], list(positions)
        output = self._network.module(input_ids=ids, **options, **{"logits_to_keep": rows} if self._picks_rows else {})
        return output.logits[0] if self._picks_rows else output.logits[0, rows], output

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
        if len(context) - 1 in self._rope_switches:
            cache = {}
        new = context[-1:] if cache else context
        logits, output = self._run(new, [len(new) - 1], use_cache=True, **cache)
        caches[version, context] = {name: value for name, value in output.items() if name in _CACHE_ARGUMENTS}
        for stale in list(caches)[: -len(request.branches)]:
            del caches[stale]
        return read(logits, [0], [LogitRows(branch, 0, [])])[0], len(new)


def _rope_switches(config: Any) -> set[int]:
    """The lengths past which LongRoPE rotates every position anew, so that no cache from before them holds."""
    rope = getattr(config, "rope_parameters", None) or {}
    kinds = [kind for kind in (rope, *rope.values()) if isinstance(kind, dict) and kind.get("rope_type") == "longrope"]
    return {kind["original_max_position_embeddings"] for kind in kinds}
