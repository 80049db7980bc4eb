"""Several caches as the rows of one tensor, so that a batch that is generating attends in one call a layer.

Sequences are padded to the longest. That wastes arithmetic to save calls, so it is done only where calls cost more.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import count
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from engine.models.local.attention import PackedSequence, additive_mask
from engine.models.local.cache import SPARE_POSITIONS, KeyValueCache

Attention = Callable[[Tensor, Tensor, float, int | None], Tensor]
"""Takes a layer's queries, its new keys and values, the scale of its scores, and its sliding window."""

_FEWEST_SEQUENCES, _MOST_QUERIES = 3, 64
# About how many cached values a device attends to in the time that Python takes to make one call.
_VALUES_A_CALL_ON_CPU, _VALUES_A_CALL_ON_GPU = 5e4, 2e7


class CacheStack:
    """A cache keeps its row until it is dropped or outgrows it. Its buffer is then a view, which any pass can use."""

    def __init__(self) -> None:
        # (layers, rows, key heads and then value heads, capacity, head size)
        self._tensor: Tensor | None = None
        self._rows: WeakKeyDictionary[KeyValueCache, int] = WeakKeyDictionary()

    def attentions(
        self, sequences: Sequence[PackedSequence], shape: tuple[int, int, int], like: Tensor
    ) -> list[Attention] | None:
        """Each layer's attention for this pass, or None if the padding would cost more than it saves."""
        queries, length = max(map(len, sequences)), max(one.cached + len(one) for one in sequences)
        if len(sequences) < _FEWEST_SEQUENCES or queries > _MOST_QUERIES:
            return None
        rows, (_, heads, size) = self._assign(sequences), shape
        padding = (max(rows) + 1) * queries * length - sum(len(one) * (one.cached + len(one)) for one in sequences)
        if padding * heads * size > len(sequences) * (_VALUES_A_CALL_ON_CPU if like.is_cpu else _VALUES_A_CALL_ON_GPU):
            return None
        stack = self._admit(sequences, rows, length, shape, like)[:, : max(rows) + 1, :, :length]

        # For each of the pass's tokens: its row, its place among the row's queries, and its place in the cache.
        placed = [
            (row, at, one.cached + at) for row, one in zip(rows, sequences, strict=True) for at in range(len(one))
        ]
        of_row, of_query, of_cache = torch.tensor(placed, device=like.device).T
        sources = of_row.new_zeros(max(rows) + 1, queries)
        sources[of_row, of_query] = torch.arange(len(placed), device=like.device)

        @cache
        def mask(window: int | None, group: int) -> Tensor:
            hidden = np.zeros((max(rows) + 1, queries, length), bool)
            for row, one in zip(rows, sequences, strict=True):
                end = one.cached + len(one)
                hidden[row, :, end:] = True
                if (own := one.hidden(one.cached, end, window)) is not None:
                    hidden[row, : len(one), end - own.shape[1] : end] = own
            return additive_mask(hidden, length, group, like)

        def attend(buffer: Tensor, query: Tensor, new: Tensor, scale: float, window: int | None) -> Tensor:
            buffer[of_row, :, of_cache] = new
            keys, values = buffer.chunk(2, 1)
            folded = (
                query[sources].view(*sources.shape, heads // 2, -1).transpose(1, 2).reshape(*keys.shape[:2], -1, size)
            )
            hidden = mask(window, 2 * query.shape[1] // heads)
            output = scaled_dot_product_attention(folded, keys, values, hidden, scale=scale)
            return torch.unflatten(output, 2, (queries, -1))[of_row, :, of_query].flatten(1)

        return [partial(attend, buffer) for buffer in stack.unbind()]

    def _assign(self, sequences: Sequence[PackedSequence]) -> list[int]:
        """The row that each sequence's cache has, or would get."""
        self._rows = WeakKeyDictionary({one: row for one, row in self._rows.items() if one.is_view})
        taken = set(self._rows.values())
        free = (row for row in count() if row not in taken)
        return [self._rows[one.cache] if one.cache and one.cache in self._rows else next(free) for one in sequences]

    def _admit(
        self,
        sequences: Sequence[PackedSequence],
        rows: list[int],
        length: int,
        shape: tuple[int, int, int],
        like: Tensor,
    ) -> Tensor:
        (layers, heads, size), stack = shape, self._tensor
        if stack is None or stack.shape[1] <= max(rows) or stack.shape[3] < length:
            capacity = max([length + SPARE_POSITIONS, *(stack.shape[3] for _ in self._rows if stack is not None)])
            # Zeros, since a mask hides a stale number but not a NaN.
            grown = like.new_zeros(layers, max([*rows, *self._rows.values()]) + 1, heads, capacity, size)
            for held, row in self._rows.items():
                held.move_into(grown[:, row])
            stack = self._tensor = grown
        for one, row in zip(sequences, rows, strict=True):
            if one.cache and one.cache not in self._rows:
                one.cache.move_into(stack[:, row])
                self._rows[one.cache] = row
        return stack
