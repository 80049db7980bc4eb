"""The fast path: cached contexts, and every action of every waiting episode in one pass."""

from collections.abc import Sequence
from itertools import accumulate, chain, islice

import torch
from torch import Tensor

from engine.models.attention import TREE_ATTENTION, Layout, Span
from engine.models.cache import KeyValueCache, StemCache
from engine.models.network import BASE_WEIGHTS, Network
from engine.models.owner import ALTERNATIVES, Memory, Reply, Request
from engine.models.plain import PlainBackend
from engine.models.tree import ROOT, ActionTree
from engine.prompt import Fragment, Prompt


class FastBackend:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._stems = StemCache()

    @torch.inference_mode()
    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        version = self._network.select(tuned=requests[0].tuned)
        self._stems.keep_only(BASE_WEIGHTS, self._network.tuned_version)
        spans = [self._span(request, version) for request in requests]
        # Only a context's last token and its tree predict anything that is read.
        reads = [len(span.tree.tokens) + 1 for span in spans]
        ends = accumulate(map(len, spans))
        rows = [row for end, count in zip(ends, reads, strict=True) for row in range(end - count, end)]
        logprobs = self._logits(Layout(spans), rows).float().log_softmax(-1)
        for request, span in zip(requests, spans, strict=True):
            request.memory.cache.holds(span.context, span.tree)
            self._stems.remember(request.prompt.fragments[0].tokens, request.memory.cache)
        return list(map(self._reply, requests, spans, logprobs.split(reads)))

    def logits_at(self, tokens: tuple[int, ...], positions: Sequence[int]) -> Tensor:
        """One uncached pass, which gradients can flow through."""
        return self._logits(Layout([Span(tokens, ActionTree(()))]), positions)

    def _span(self, request: Request, version: int) -> Span:
        cache: KeyValueCache | None = request.memory.cache
        if cache is None or cache.weights_version != version:
            cache = request.memory.cache = self._stems.start_from(request.prompt.fragments[0].tokens, version)
        context = request.prompt.tokens
        # The last token is always computed, since its output is what predicts the next.
        return Span(context, ActionTree(request.continuations), cache, past=cache.reuse(context[:-1]))

    def _logits(self, layout: Layout, rows: Sequence[int]) -> Tensor:
        tensor = self._network.tensor
        logits: Tensor = self._network.module(
            input_ids=tensor([token for span in layout.spans for token in span.tokens])[None],
            position_ids=tensor([position for span in layout.spans for position in span.positions])[None],
            logits_to_keep=tensor(rows),
            use_cache=False,
            layout=layout,
        ).logits
        return logits[0]

    def _reply(self, request: Request, span: Span, logprobs: Tensor) -> Reply:
        tensor = self._network.tensor
        rows = tensor([node - ROOT for path in span.tree.predictors for node in path])
        picked = iter(logprobs[rows, tensor(list(chain.from_iterable(request.continuations)))].tolist())
        by_action = [list(islice(picked, len(continuation))) for continuation in request.continuations]
        return Reply(logprobs[0].topk(ALTERNATIVES).indices.tolist(), by_action, len(span))


def enable_fast_path(network: Network) -> str | None:
    """Switch the model to tree attention if that gives its plain scores. Otherwise leave it, and say why not."""
    module = network.module
    config = module.config.get_text_config()
    layer_types = set(getattr(config, "layer_types", None) or ())
    if unusual := layer_types - {"full_attention", "sliding_attention"}:
        return f"it has {', '.join(sorted(unusual))} layers"
    if "longrope" in str(getattr(config, "rope_parameters", "")):
        return "its position encoding changes with the length of the text"
    slides = "sliding_attention" in layer_types if layer_types else bool(getattr(config, "sliding_window", None))

    original, expected = module.config._attn_implementation, _trial_scores(PlainBackend(network))
    try:
        module.set_attn_implementation(TREE_ATTENTION)
        backend, layout = FastBackend(network), Layout([Span((1, 2), ActionTree(()))])
        with torch.inference_mode():
            backend._logits(layout, [0])
        tolerance = 1e-3 if module.dtype == torch.float32 else 1.0
        # The trial is shorter than any window, so check apart that the layers tell us of theirs.
        took_over = layout.windows and slides == any(layout.windows)
        if took_over and torch.allclose(_trial_scores(backend), expected, atol=tolerance):
            return None
    except Exception:  # An architecture that does not fit can fail in any way; the plain path has just worked.
        pass
    module.set_attn_implementation(original)
    return "its attention cannot take a tree mask"


def _trial_scores(backend: FastBackend | PlainBackend) -> Tensor:
    """Score a small tree twice, the second time after one of its branches, so that the cache takes part."""
    memory, continuations = Memory(), [(20, 21, 22), (20, 23, 24), (25, 26, 27)]
    first = Prompt((Fragment("", tuple(range(10, 18))),))
    prompts = [first, first.then(Fragment("", (*continuations[1], 28)))]
    return torch.tensor([backend.answer([Request(p, memory, False, continuations)])[0].logprobs for p in prompts])
