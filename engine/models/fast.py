"""The fast path: cached contexts, and every action of every waiting episode in one pass."""

from collections.abc import Sequence
from itertools import chain, islice

import torch
from torch import Tensor

from engine.buffer import Segment, common_start
from engine.models.attention import TREE_ATTENTION, Layout, Span, fused_kernels
from engine.models.cache import StemCache
from engine.models.network import BASE_WEIGHTS, Network
from engine.models.plain import PlainBackend
from engine.models.reading import Reading, read
from engine.models.requests import Branch, Memory, Reply, Request
from engine.models.tree import TokenTree
from engine.prompt import Fragment, Prompt

# A pass this long already runs at full speed, so a longer one would only need more memory.
_FULL_PASS = 2048


class FastBackend:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._stems = StemCache()

    @property
    def has_adapter(self) -> bool:
        return self._network.has_adapter

    @torch.inference_mode()
    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        version = self._network.select(tuned=requests[0].tuned)
        self._stems.keep_only(BASE_WEIGHTS, self._network.tuned_version)
        replies: list[Reply] = []
        spans: list[Span] = []
        readings: list[Reading] = []
        for taken, request in enumerate(requests, 1):
            span, wanted = self._span(request, version, first_row=sum(map(len, spans)))
            spans.append(span)
            readings += wanted
            # A new stem is computed before the next request is looked at, since that may well start with it too.
            is_new_stem = span.past < len(request.prompt.stem) - 1
            if is_new_stem or taken == len(requests) or sum(map(len, spans)) >= _FULL_PASS:
                replies += self._run(requests[len(replies) : taken], spans, readings)
                spans, readings = [], []
        return replies

    def predict(self, pack: Sequence[Segment]) -> tuple[Tensor, int]:
        """The logits for a pack's targets, which gradients can flow through, and how many positions that took."""
        shared = common_start(pack)
        spans, rows = [Span(pack[0].tokens[:shared])] if shared else [], []
        for segment in pack:
            offset = sum(map(len, spans)) - shared
            rows += [offset + target - 1 for target in segment.targets]
            spans.append(Span(segment.tokens[:-1], past=shared))
        return self._logits(Layout(spans), rows), sum(map(len, spans))

    def free_memory(self) -> None:
        self._stems.keep_only()
        self._network.free_memory()

    def _span(self, request: Request, version: int, first_row: int) -> tuple[Span, list[Reading]]:
        memory, context = request.memory, request.prompt.tokens
        if memory.cache is None or memory.cache.weights_version != version:
            memory.cache = self._stems.start_from(request.prompt.stem, version)
        if all(branch.tokens for branch in request.branches) and (tree := memory.cache.take_tree(context)):
            past = len(context)
        else:
            # The last token is computed even if it is cached, since its output is what predicts the next.
            tree, past = TokenTree(), memory.cache.reuse(context[:-1])
        nodes = [tree.add(branch) for branch in request.branches]
        shift = first_row + len(context) - past - tree.computed
        return Span(context, tree, memory.cache, past), [
            Reading(branch, tip + shift, [[node + shift for node in path] for path in paths])
            for branch, (tip, paths) in zip(request.branches, nodes, strict=True)
        ]

    def _run(self, requests: Sequence[Request], spans: list[Span], readings: list[Reading]) -> list[Reply]:
        # Only the rows that are read go through the vocabulary projection.
        rows = sorted({row for reading in readings for row in (reading.tip, *chain(*reading.paths))})
        predictions, replies = iter(read(self._logits(Layout(spans), rows), rows, readings)), []
        for request, span in zip(requests, spans, strict=True):
            replies.append(Reply(list(islice(predictions, len(request.branches))), len(span)))
            request.memory.cache.holds(span.context, span.tree)
            self._stems.remember(request.prompt.stem, request.memory.cache)
        return replies

    def _logits(self, layout: Layout, rows: Sequence[int]) -> Tensor:
        tensor = self._network.tensor
        with fused_kernels():
            logits: Tensor = self._network.module(
                input_ids=tensor([token for span in layout.spans for token in span.tokens])[None],
                position_ids=tensor([position for span in layout.spans for position in span.positions])[None],
                # On the host, an index suits whichever card the last layer is on.
                logits_to_keep=torch.tensor(rows),
                use_cache=False,
                layout=layout,
            ).logits
        return logits[0]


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
        backend, layout = FastBackend(network), Layout([Span((1, 2))])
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
    replies = [backend.answer([Request(prompt, memory, False, [Branch((), continuations)])])[0] for prompt in prompts]
    return torch.tensor([reply.predictions[0].logprobs for reply in replies])
