"""Attention over several contexts packed into one row, each with its own cache and action tree.

It is registered with transformers as an attention implementation, so the model's own layers do everything else.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from engine.models.cache import KeyValueCache
from engine.models.tree import ROOT, ActionTree

TREE_ATTENTION = "sag_tree"
# Up to here it is cheaper to repeat the mask for each query head than to repeat the keys and values.
_FEW_QUERIES = 256
_UNSUPPORTED_ARGUMENTS = ("softcap", "s_aux", "sinks", "position_bias", "alibi")


@dataclass
class Span:
    """One context's share of a pass: the tokens that its cache lacks, then its tree."""

    context: tuple[int, ...]
    tree: ActionTree
    cache: KeyValueCache | None = None
    past: int = 0
    _masks: dict[tuple[int | None, int], Tensor | None] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.context) - self.past + len(self.tree.tokens)

    @property
    def tokens(self) -> list[int]:
        return [*self.context[self.past :], *self.tree.tokens]

    @property
    def positions(self) -> list[int]:
        end = len(self.context)
        return [*range(self.past, end), *(end - 1 + depth for depth in self.tree.depths)]

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None) -> Tensor:
        """Each tensor is (heads, positions, head size). Several query heads may share a key head."""
        heads, count, _ = query.shape
        group = heads // key.shape[0]
        if count <= _FEW_QUERIES:
            query, repeats = query.reshape(key.shape[0], group * count, -1), group
        else:
            key, value, repeats = key.repeat_interleave(group, 0), value.repeat_interleave(group, 0), 1
        if (window, repeats) not in self._masks:
            self._masks[window, repeats] = self._mask(window, repeats, query)
        mask = self._masks[window, repeats]
        output = scaled_dot_product_attention(
            query[None], key[None], value[None], mask, is_causal=mask is None and count > 1, scale=scale
        )
        return output.reshape(heads, count, -1)

    def _mask(self, window: int | None, repeats: int, like: Tensor) -> Tensor | None:
        """None where attention is plainly causal, or one token sees everything."""
        count, nodes = len(self), len(self.tree.tokens)
        if window is not None and window >= self.past + count:
            window = None
        if window is None and not nodes and (count == 1 or (self.past == 0 and repeats == 1)):
            return None
        visible = torch.ones(count, self.past + count, dtype=torch.bool).tril(self.past)
        if nodes:
            visible[-nodes:, -nodes:] = self._ancestry()
        if window is not None:
            positions = torch.tensor([*range(self.past), *self.positions])
            visible &= positions[self.past :, None] - positions < window
        return like.new_zeros(visible.shape).masked_fill_(~visible.to(like.device), -torch.inf).repeat(repeats, 1)

    def _ancestry(self) -> Tensor:
        sees = torch.eye(len(self.tree.tokens), dtype=torch.bool).numpy()
        for node, parent in enumerate(self.tree.parents):
            if parent != ROOT:
                sees[node] |= sees[parent]
        return torch.from_numpy(sees)


@dataclass
class Layout:
    """The spans of one pass, handed to every layer in turn."""

    spans: list[Span]
    windows: list[int | None] = field(default_factory=list)
    """The sliding window of each layer that has run."""


def tree_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    layout: Layout,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **arguments: Any,
) -> tuple[Tensor, None]:
    if attention_mask is not None or any(arguments.get(name) is not None for name in _UNSUPPORTED_ARGUMENTS):
        raise NotImplementedError("its attention has terms beyond a causal or sliding mask")
    layer = len(layout.windows)
    layout.windows.append(sliding_window)
    outputs, start = [], 0
    for span in layout.spans:
        rows = slice(start, start + len(span))
        keys, values = key[0, :, rows], value[0, :, rows]
        if span.cache is not None:
            keys, values = span.cache.write(layer, span.past, keys, values)
        outputs.append(span.attend(query[0, :, rows], keys, values, scaling, sliding_window).transpose(0, 1))
        start = rows.stop
    return torch.cat(outputs)[None], None


AttentionInterface.register(TREE_ATTENTION, tree_attention)
