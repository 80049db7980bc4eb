"""A whole forward pass as two programs of kernels, recorded once for each version of the weights."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain

import numpy as np
import torch
from torch import Tensor

from engine.models.local.architecture import Architecture, Layer
from engine.models.local.attention import Layout, PackedSequence
from engine.models.local.cpu import attention, rowwise
from engine.models.local.cpu.attention import Span
from engine.models.local.cpu.launching import TILE_ROWS, Launch, Program
from engine.models.local.cpu.products import Panels
from engine.models.local.projection import Projection, Projections

# A longer pass goes through all the layers in parts, so its activations stay in the processor's cache.
_ROWS_A_PART = 64 * TILE_ROWS


class RecordedPlayer:
    def __init__(self, architecture: Architecture, projections: Projections, head: Panels) -> None:
        self._architecture, self._projections, self._head = architecture, projections, head
        self._states, self._normed = self._rows_of(architecture.width), self._rows_of(architecture.width)
        self._heads = self._rows_of(architecture.heads.width)
        self._mixed = self._rows_of(architecture.heads.queries * architecture.heads.size)
        self._wide, self._gated = self._rows_of(2 * architecture.mlp_width), self._rows_of(architecture.mlp_width)
        widest = max(rows.shape[1] for rows in (self._states, self._mixed, self._gated))
        self._room = torch.empty(_ROWS_A_PART, widest, dtype=torch.int16), torch.empty(_ROWS_A_PART)
        self._reduced: dict[int, Tensor] = {}
        self._turns = {rotation: self._rows_of(architecture.heads.size) for rotation in architecture.rotations}
        self._spans = torch.empty(1 + _ROWS_A_PART * len(Span._fields), dtype=torch.int64)
        self._record(keys=1024)

    def __call__(self, layout: Layout, rows: Sequence[int]) -> Tensor:
        """`rows` are in rising order."""
        keys = max(one.cached + len(one) for one in layout.sequences)
        if keys > self._keys or torch.get_num_threads() > self._threads:
            self._record(2 * keys)
        parents = [np.array(one.tree.parents, np.int32) + len(one.context) for one in layout.sequences]
        spans = list(map(self._span, layout.sequences, accumulate(layout.lengths, initial=0), parents))
        tokens, positions = torch.from_numpy(np.array([layout.tokens, layout.positions]))
        logits = torch.empty(len(rows), self._head.width)
        for start in range(0, len(tokens), _ROWS_A_PART):
            count = self._load(tokens[start:][:_ROWS_A_PART], positions[start:][:_ROWS_A_PART], _within(spans, start))
            self._body.run(count)
            first, last = bisect_left(rows, start), bisect_left(rows, start + count)
            if 0 < last - first < count:
                read = torch.tensor(rows[first:last]) - start
                self._states[: len(read)], self._mixed[: len(read)] = self._states[read], self._mixed[read]
            if first < last:
                Program(*self._tail, *self._head.launches(self._normed, logits[first:], self._room)).run(last - first)
        return logits[:, : self._head.outputs]

    def _span(self, sequence: PackedSequence, first_row: int, parents: np.ndarray) -> Span:
        assert sequence.cache is not None
        buffer = sequence.cache.reserve(0, sequence.cached, len(sequence), self._architecture.cache_shape, self._states)
        where = buffer.data_ptr(), buffer.stride(0), buffer.stride(1)
        return Span(first_row, len(sequence), sequence.cached, *where, len(sequence.context), parents.ctypes.data)

    def _load(self, tokens: Tensor, positions: Tensor, spans: list[Span]) -> int:
        self._states[: len(tokens)] = self._architecture.embed(tokens)
        for rotation, turns in self._turns.items():
            torch.index_select(self._tables[rotation], 0, positions, out=turns[: len(tokens)])
        self._spans.numpy()[: 1 + len(spans) * len(Span._fields)] = [len(spans), *chain(*spans)]
        return len(tokens)

    def _record(self, keys: int) -> None:
        """Everything up to the last layer's attention is the body. The tail is needed only for rows that are read."""
        self._keys, self._threads, self._scratch = keys, torch.get_num_threads(), attention.scratch_for(keys)
        self._tables = {kind: self._architecture.turns(kind, torch.arange(keys)).contiguous() for kind in self._turns}
        halves = []
        for number, (layer, own) in enumerate(zip(self._architecture.layers, self._projections, strict=True)):
            halves += [list(self._attend(number, layer, own[0])), list(self._finish(layer, *own[1:]))]
        self._body = Program(*chain(*halves[:-1]))
        self._tail = [*halves[-1], self._norm(self._states, self._architecture.final_norm, self._normed)]

    def _attend(self, number: int, layer: Layer, to_heads: Projection) -> Iterator[Launch]:
        heads, rows, turns = self._architecture.heads, self._heads, self._turns.get(layer.rotation or "", self._heads)
        yield self._norm(self._states, layer.before_attention, self._normed)
        yield from self._project(to_heads, self._normed, rows)
        if layer.of_heads is not None:
            yield self._norm(rows, layer.of_heads, rows)
        yield attention.place(rows, turns, self._spans, number, heads=heads, rotates=bool(layer.rotation))
        window = layer.window or self._keys
        yield attention.attend(rows, self._mixed, self._spans, number, window, self._scratch, self._keys, heads=heads)

    def _finish(self, layer: Layer, from_heads: Projection, widen: Projection, narrow: Projection) -> Iterator[Launch]:
        yield from self._add_to_states(from_heads, self._mixed, layer.after_attention)
        yield self._norm(self._states, layer.before_mlp, self._normed)
        yield from self._project(widen, self._normed, self._wide)
        yield rowwise.gate(self._wide, self._gated, self._architecture.mlp_width, gelu=self._architecture.is_gemma)
        yield from self._add_to_states(narrow, self._gated, layer.after_mlp)

    def _add_to_states(self, projection: Projection, source: Tensor, factors: Tensor | None) -> list[Launch]:
        if factors is None:
            return self._project(projection, source, self._states, add=True)
        return [
            *self._project(projection, source, self._normed),
            self._norm(self._normed, factors, self._states, add=True),
        ]

    def _project(self, projection: Projection, source: Tensor, target: Tensor, *, add: bool = False) -> list[Launch]:
        assert isinstance(projection.frozen, Panels)
        launches = projection.frozen.launches(source, target, self._room, add=add)
        if projection.update:
            down, up = Panels(projection.update.down), Panels(projection.update.up)
            reduced = self._reduced.setdefault(down.width, self._rows_of(down.width))
            launches += [
                *down.launches(source, reduced, self._room),
                *up.launches(reduced, target, self._room, add=True),
            ]
        return launches

    def _norm(self, source: Tensor, factors: Tensor, target: Tensor, *, add: bool = False) -> Launch:
        width, epsilon = factors.shape[-1], self._architecture.epsilon
        parts = factors.numel() // width
        return rowwise.normalise(source, factors, target, source.shape[1], parts, width=width, epsilon=epsilon, add=add)

    def _rows_of(self, width: int) -> Tensor:
        return torch.empty(_ROWS_A_PART, width)


def _within(spans: Sequence[Span], start: int) -> list[Span]:
    """What the part of a pass from row `start` has of each span, with its rows counted from there."""
    cut = []
    for span in spans:
        first, end = max(span.first_row, start), min(span.first_row + span.rows, start + _ROWS_A_PART)
        if first < end:
            first_key = span.first_key + first - span.first_row
            cut.append(span._replace(first_row=first - start, rows=end - first, first_key=first_key))
    return cut
