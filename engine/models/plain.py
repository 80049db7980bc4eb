"""The slow exact path, for architectures that cannot take a tree mask: one full pass an action."""

from collections.abc import Sequence

import torch
from torch import Tensor

from engine.models.network import Network
from engine.models.owner import ALTERNATIVES, Reply, Request

_CACHE_ARGUMENTS = ("cache", "past_key_values", "cache_params")


class PlainBackend:
    def __init__(self, network: Network) -> None:
        self._network = network

    @torch.inference_mode()
    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        version = self._network.select(tuned=requests[0].tuned)
        return [self._score(request) if request.continuations else self._next(request, version) for request in requests]

    def logits_at(self, tokens: tuple[int, ...], positions: Sequence[int]) -> Tensor:
        logits: Tensor = self._network.module(input_ids=self._network.tensor(tokens)[None], use_cache=False).logits
        return logits[0, list(positions)]

    def _score(self, request: Request) -> Reply:
        context, by_action, computed = request.prompt.tokens, [], 0
        for continuation in request.continuations:
            tokens = (*context, *continuation[:-1])
            logprobs = self.logits_at(tokens, range(len(context) - 1, len(tokens))).float().log_softmax(-1)
            by_action.append(logprobs[range(len(continuation)), list(continuation)].tolist())
            computed += len(tokens)
        return Reply(logprobs[0].topk(ALTERNATIVES).indices.tolist(), by_action, computed)

    def _next(self, request: Request, version: int) -> Reply:
        """Generation keeps the model's own cache for as long as the context grows by one token at a time."""
        context = request.prompt.tokens
        computed_for, cache = request.memory.cache or (None, {})
        request.memory.cache = None
        new, cache = (context[-1:], cache) if cache and computed_for == (version, context[:-1]) else (context, {})
        output = self._network.module(input_ids=self._network.tensor(new)[None], use_cache=True, **cache)
        cache = {name: value for name, value in output.items() if name in _CACHE_ARGUMENTS}
        request.memory.cache = (version, context), cache
        return Reply(output.logits[0, -1].topk(ALTERNATIVES).indices.tolist(), [], len(new))
