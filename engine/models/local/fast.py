"""The fast path: cached contexts, and every action of every waiting episode in one pass."""

from collections.abc import Sequence
from itertools import chain, islice

import torch
from torch import Tensor

from engine.core.prompt import Fragment, Prompt
from engine.core.segments import Segment, common_start
from engine.models.local.attention import TREE_ATTENTION, Layout, PackedSequence, fused_kernels
from engine.models.local.cache import PrefixCache
from engine.models.local.logits import LogitRows, read
from engine.models.local.network import BASE_WEIGHTS, Network
from engine.models.local.plain import PlainBackend
from engine.models.local.tree import TokenTree
from engine.models.requests import Branch, CacheSlot, Reply, Request

# A pass this long already runs at full speed, so a longer one would only need more memory.
_FULL_PASS = 2048


class FastBackend:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._prefixes = PrefixCache()

    @property
    def has_adapter(self) -> bool:
        return self._network.has_adapter

    @torch.inference_mode()
    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        version = self._network.select(use_adapter=requests[0].use_adapter)
        self._prefixes.keep_only(BASE_WEIGHTS, self._network.adapter_version)
        replies: list[Reply] = []
        sequences: list[PackedSequence] = []
        readings: list[LogitRows] = []
        for taken, request in enumerate(requests, 1):
            sequence, wanted = self._sequence(request, version, first_row=sum(map(len, sequences)))
            sequences.append(sequence)
            readings += wanted
            # A new prefix is computed before the next request is looked at, since that may well start with it too.
            is_new_prefix = sequence.past < len(request.prompt.prefix) - 1
            if is_new_prefix or taken == len(requests) or sum(map(len, sequences)) >= _FULL_PASS:
                replies += self._run(requests[len(replies) : taken], sequences, readings)
                sequences, readings = [], []
        return replies

    def predict(self, pack: Sequence[Segment]) -> tuple[Tensor, int]:
        """The logits for a pack's targets, which gradients can flow through, and how many positions that took."""
        shared = common_start(pack)
        sequences, rows = [PackedSequence(pack[0].tokens[:shared])] if shared else [], []
        for segment in pack:
            offset = sum(map(len, sequences)) - shared
            rows += [offset + target - 1 for target in segment.targets]
            sequences.append(PackedSequence(segment.tokens[:-1], past=shared))
        return self._logits(Layout(sequences), rows), sum(map(len, sequences))

    def free_memory(self) -> None:
        self._prefixes.keep_only()
        self._network.free_memory()

    def _sequence(self, request: Request, version: int, first_row: int) -> tuple[PackedSequence, list[LogitRows]]:
        slot, context = request.slot, request.prompt.tokens
        if slot.cache is None or slot.cache.weights_version != version:
            slot.cache = self._prefixes.start_from(request.prompt.prefix, version)
        if all(branch.tokens for branch in request.branches) and (tree := slot.cache.take_tree(context)):
            past = len(context)
        else:
            # The last token is computed even if it is cached, since its output is what predicts the next.
            tree, past = TokenTree(), slot.cache.reuse(context[:-1])
        nodes = [tree.add(branch) for branch in request.branches]
        shift = first_row + len(context) - past - tree.computed
        return PackedSequence(context, tree, slot.cache, past), [
            LogitRows(branch, tip + shift, [[node + shift for node in path] for path in paths])
            for branch, (tip, paths) in zip(request.branches, nodes, strict=True)
        ]

    def _run(
        self, requests: Sequence[Request], sequences: list[PackedSequence], readings: list[LogitRows]
    ) -> list[Reply]:
        # Only the rows that are read go through the vocabulary projection.
        rows = sorted({row for reading in readings for row in (reading.tip, *chain(*reading.paths))})
        predictions, replies = iter(read(self._logits(Layout(sequences), rows), rows, readings)), []
        for request, sequence in zip(requests, sequences, strict=True):
            replies.append(Reply(list(islice(predictions, len(request.branches))), len(sequence)))
            request.slot.cache.holds(sequence.context, sequence.tree)
            self._prefixes.remember(request.prompt.prefix, request.slot.cache)
        return replies

    def _logits(self, layout: Layout, rows: Sequence[int]) -> Tensor:
        tensor = self._network.tensor
        with fused_kernels():
            logits: Tensor = self._network.module(
                input_ids=tensor([token for sequence in layout.sequences for token in sequence.tokens])[None],
                position_ids=tensor([position for sequence in layout.sequences for position in sequence.positions])[
                    None
                ],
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
        backend, layout = FastBackend(network), Layout([PackedSequence((1, 2))])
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
    slot, continuations = CacheSlot(), [(20, 21, 22), (20, 23, 24), (25, 26, 27)]
    first = Prompt((Fragment("", tuple(range(10, 18))),))
    prompts = [first, first.then(Fragment("", (*continuations[1], 28)))]
    replies = [backend.answer([Request(prompt, slot, False, [Branch((), continuations)])])[0] for prompt in prompts]
    return torch.tensor([reply.predictions[0].logprobs for reply in replies])
