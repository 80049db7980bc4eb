"""Attention over several sequences packed into one row, each with its own cache and token tree.

The lean decoder calls it directly. For other architectures it is registered with transformers as an attention
implementation, so that the model's own layers do everything else.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from engine.models.local.cache import KeyValueCache
from engine.models.local.tree import TokenTree

TREE_ATTENTION = "sag_tree"
# Queries go in blocks that see no keys past their own end, which skips most of what a causal mask would hide.
_BLOCK = 256
# CUDA's kernel copies a mask at every layer unless its rows are aligned.
_MASK_ALIGNMENT = 16
_UNSUPPORTED_ARGUMENTS = ("softcap", "s_aux", "sinks", "position_bias", "alibi")


@dataclass
class PackedSequence:
    """One context's share of a pass: what its cache lacks of its tokens, and then of its tree."""

    context: tuple[int, ...]
    tree: TokenTree = field(default_factory=TokenTree)
    cache: KeyValueCache | None = None
    past: int = 0
    """How many of the context's tokens are in the cache or, without one, shared with the sequence before it."""

    def __post_init__(self) -> None:
        self.tokens = [*self.context[self.past :], *self.tree.tokens[self.tree.computed :]]
        self.cached = self.past + self.tree.computed

    def __len__(self) -> int:
        return len(self.tokens)

    def positions(self, first: int) -> list[int]:
        """The position ids of the context's tokens and then the tree's, leaving out the `first` of them."""
        length = len(self.context)
        return [*range(first, length), *(length - 1 + depth for depth in self.tree.depths[max(0, first - length) :])]

    def hidden(self, start: int, end: int, window: int | None) -> NDArray[np.bool_] | None:
        """For each token from `start` to `end`, which of the last keys before `end` it may not see."""
        length, sliding = len(self.context), window is not None and window < end
        if end - start == 1 and end <= length + 1 and not sliding:
            return None
        first = 0 if sliding else min(start, length)
        hidden = np.arange(first, end) > np.arange(start, end)[:, None]
        if end > length:
            seen = self.tree.ancestry(max(0, start - length), end - length)
            hidden[-len(seen) :, length - end :] = ~seen
        if sliding:
            positions = np.array(self.positions(0)[:end])
            hidden |= positions[start:, None] - positions >= window
        return hidden


def additive_mask(hidden: NDArray[np.bool_], length: int, group: int, like: Tensor) -> Tensor:
    """A mask over `length` keys, with a row for each query head that shares a key head.

    `hidden` is (sequences, queries, keys), and covers the last keys only.
    """
    sequences, queries, keys = hidden.shape
    mask = like.new_zeros(sequences, queries, group, length + -length % _MASK_ALIGNMENT)
    mask[..., length - keys : length].masked_fill_(torch.from_numpy(hidden[:, :, None]).to(like.device), -torch.inf)
    return mask.view(sequences, 1, queries * group, -1)[..., :length]


class Layout:
    """The sequences of one pass, handed to every layer in turn."""

    def __init__(self, sequences: list[PackedSequence]) -> None:
        self.sequences, self.lengths = sequences, list(map(len, sequences))
        self.tokens = [token for sequence in sequences for token in sequence.tokens]
        self.positions = [position for sequence in sequences for position in sequence.positions(sequence.cached)]
        self.windows: list[int | None] = []
        """The sliding window of each of the model's own layers that has run."""
        self._blocks = [
            (index, start, end)
            for index, one in enumerate(sequences)
            for start, end in pairwise([*range(one.cached, one.cached + len(one), _BLOCK), one.cached + len(one)])
        ]
        self._plans: dict[object, tuple[list[int], list[tuple[int, int | None, Tensor | None]]]] = {}

    def with_shared_starts(self, states: Tensor) -> list[Tensor]:
        """Each sequence's keys or values in a pass without caches, after those shared with the sequence before it."""
        whole: list[Tensor] = []
        for sequence, own in zip(self.sequences, states.split(self.lengths, 2), strict=True):
            whole.append(torch.cat([whole[-1][:, :, : sequence.past], own], 2) if sequence.past else own)
        return whole

    def attend(
        self, query: Tensor, keys: Sequence[Tensor], values: Sequence[Tensor], scale: float | None, window: int | None
    ) -> Tensor:
        """Attention's output, as (positions, heads * head size).

        `query` is (positions, heads, head size). A sequence's keys and values are (1, key heads, length, head size).
        """
        count, heads, size = query.shape
        key_heads = keys[0].shape[1]
        group = heads // key_heads
        sizes, blocks = self._plan(window, group, query)
        # Query heads that share a key head become further rows, so that no key is copied.
        folded = query.view(count, key_heads, group * size).transpose(0, 1).reshape(1, key_heads, -1, size)
        outputs = [
            scaled_dot_product_attention(rows, keys[index], values[index], mask, scale=scale)
            if end is None
            else scaled_dot_product_attention(
                rows, keys[index][:, :, :end], values[index][:, :, :end], mask, scale=scale
            )
            for rows, (index, end, mask) in zip(folded.split_with_sizes(sizes, 2), blocks, strict=True)
        ]
        output = torch.cat(outputs, 2) if len(outputs) > 1 else outputs[0]
        return output.view(key_heads, count, group, -1).transpose(0, 1).reshape(count, -1)

    def _plan(
        self, window: int | None, group: int, like: Tensor
    ) -> tuple[list[int], list[tuple[int, int | None, Tensor | None]]]:
        """Each block's query rows; and its sequence, where its keys end (None for all of them) and its mask."""
        if (key := (window, group, like.device)) not in self._plans:
            blocks = []
            for index, start, end in self._blocks:
                sequence = self.sequences[index]
                is_last = end == sequence.cached + len(sequence)
                hidden = sequence.hidden(start, end, window)
                mask = None if hidden is None else additive_mask(hidden[None], end, group, like)
                blocks.append((index, None if is_last else end, mask))
            self._plans[key] = [(end - start) * group for _, start, end in self._blocks], blocks
        return self._plans[key]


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
    """`Layout.attend` as transformers calls it, with tensors of (1, heads, positions, head size)."""
    if attention_mask is not None or any(arguments.get(name) is not None for name in _UNSUPPORTED_ARGUMENTS):
        raise NotImplementedError("its attention has terms beyond a causal or sliding mask")
    layer = len(layout.windows)
    layout.windows.append(sliding_window)

    def with_past(states: Tensor, buffer: int) -> list[Tensor]:
        if layout.sequences[0].cache is None:
            return layout.with_shared_starts(states)
        parts = zip(layout.sequences, states.split(layout.lengths, 2), strict=True)
        return [one.cache.write(buffer, one.cached, new) for one, new in parts if one.cache]

    keys, values = with_past(key, 2 * layer), with_past(value, 2 * layer + 1)
    output = layout.attend(query[0].transpose(0, 1).contiguous(), keys, values, scaling, sliding_window)
    return output.view(1, query.shape[2], query.shape[1], -1), None


AttentionInterface.register(TREE_ATTENTION, tree_attention)
