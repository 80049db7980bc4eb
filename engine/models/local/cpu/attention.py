"""Attention over token trees, and its gradient. A token attends to its ancestors, which are found from their parents.

A block of queries fills the lanes of a vector, and keys pass by one at a time, the latest first. So a query's sums run
over its own ancestors in one order, wherever those lie and whichever queries share its block.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from engine.models.local.architecture import Heads
from engine.models.local.cpu.launching import CACHE_LINE, LANES, TILE_COLUMNS, TILE_ROWS, Kernel
from engine.models.local.cpu.rowwise import exp2
from engine.models.local.cpu.tracing import FLOAT, INT32, Array, Code, Value, Variable

# So many keys' values and weights stay in the first-level cache.
_KEYS_A_CHUNK = 8 * TILE_ROWS
# Adding this and taking it away leaves a multiple of 1/256.
_COARSENER = 2.0**15
_KEYS_AHEAD = 2 * TILE_ROWS
_SPARE_KEYS = TILE_ROWS + _KEYS_AHEAD
# Two numbers for each lane, and the key's place, which is given a cache line so that all stays aligned.
_SCRATCH_A_KEY = 2 * TILE_COLUMNS + CACHE_LINE // 4


class Span(NamedTuple):
    """Consecutive rows of a pass that belong to one sequence. A table of spans starts with how many it has."""

    first_row: int
    rows: int
    first_key: int
    """Where in the buffer the first row's key goes."""
    buffer: int
    """The address of (layers, key heads and then value heads, capacity, head size)."""
    layer_stride: int
    head_stride: int
    trunk: int
    """So many keys each follow the one before."""
    parents: int
    """The address of the other keys' parents, as 32-bit integers."""


def scratch_for(keys: int) -> Tensor:
    """Room for each thread to attend to so many keys, or to take the gradient of that."""
    return torch.empty(torch.get_num_threads(), keys + _SPARE_KEYS, _SCRATCH_A_KEY)


class _Sequence:
    """A `Span` as a kernel reads it."""

    def __init__(self, record: Array, layer: Value | int, heads: Heads) -> None:
        field = dict(zip(Span._fields, (record[at] for at in range(len(Span._fields))), strict=True))
        self.first_row, self.rows, self.first_key = field["first_row"], field["rows"], field["first_key"]
        self.head_stride, self._trunk = field["head_stride"], field["trunk"]
        self.buffer = Array(field["buffer"], FLOAT) + field["layer_stride"] * layer
        self._parents, self.columns = Array(field["parents"], INT32), self.rows * heads.group

    def parent(self, key: Value) -> Value:
        parent = Variable((key - 1).to(INT32))
        with key.code.when(key + 1 > self._trunk):
            parent.set(self._parents[key - self._trunk])
        return parent


def _sequences(code: Code, spans: Array, layer: Value | int, heads: Heads) -> Iterator[_Sequence]:
    for number in code.range(0, spans[0]):
        yield _Sequence(spans + 1 + number * len(Span._fields), layer, heads)


@dataclass
class _Block:
    """As many of one key head's queries as a vector has lanes. Lanes that are left over repeat the last query."""

    code: Code
    heads: Heads
    sequence: _Sequence
    key_head: Value
    first_column: Value
    lanes: int
    scratch: Array
    room: Value
    """How many keys the scratch is for."""

    def __post_init__(self) -> None:
        self.keys = self.sequence.buffer + self.key_head * self.sequence.head_stride
        self.values = self.keys + self.sequence.head_stride * self.heads.keys
        self.weights, self.spare = self.scratch, self.scratch + self.room * TILE_COLUMNS
        self._places = (self.scratch + self.room * (2 * TILE_COLUMNS)).of(INT32)
        self._count = Variable(self.code.constant(0))

    def columns(self, row_width: int) -> Iterator[tuple[Value, Value]]:
        """Each lane, and where its query starts among rows of that width."""
        for lane in self.code.range(0, self.lanes):
            column = self._column(lane)
            row, head = self.sequence.first_row + column // self.heads.group, column % self.heads.group
            yield lane, row * row_width + (self.key_head * self.heads.group + head) * self.heads.size

    def gathered(self, rows: Array, row_width: int, factor: float = 1.0) -> Array:
        """The block's heads among those rows, as (head size, lanes)."""
        gathered = self.code.array(self.heads.size * self.lanes)
        for lane, start in self.columns(row_width):
            for at in self.code.range(0, self.heads.size):
                gathered[at * self.lanes + lane] = rows[start + at] * factor
        return gathered

    def scatter(self, gathered: Array, factors: Value, rows: Array, row_width: int) -> None:
        for at in self.code.range(0, self.heads.size * self.lanes, self.lanes):
            gathered[at] = gathered.vector(at, self.lanes) * factors
        for lane, start in self.columns(row_width):
            for at in self.code.range(0, self.heads.size):
                rows[start + at] = gathered[at * self.lanes + lane]

    def weigh(self, queries: Array, window: Value) -> Value:
        """Fill `weights` with the softmax's numerators, as (visible keys, lanes). Returns the denominators."""
        self._find_visible(window)
        scaled = self.gathered(queries, self.heads.width, self.heads.scale * math.log2(math.e))
        peaks = Variable(self.code.constant(-math.inf, FLOAT).repeated(self.lanes))
        for at, products in self.products(self.keys, scaled):
            self.weights[at] = scores = self.weights.vector(at, self.lanes) + products
            peaks.set(peaks.at_least(scores))
        # Small weights would be lost in a large sum. So each is split, and the coarse parts add up exactly.
        coarse, fine = self.code.zeros(self.lanes), self.code.zeros(self.lanes)
        for at in self.offsets():
            self.weights[at] = weights = exp2(self.weights.vector(at, self.lanes) - peaks)
            rounded = weights + _COARSENER - _COARSENER
            coarse.set(coarse + rounded)
            fine.set(fine + (weights - rounded))
        return coarse + fine

    def offsets(self) -> Iterator[Value]:
        """Where each visible key's lanes are, in `weights` or `spare`."""
        return self.code.range(0, self._count * self.lanes, self.lanes)

    def products(self, vectors: Array, gathered: Array) -> Iterator[tuple[Value, Value]]:
        """Each visible key's offset, and the product of its vector with each lane's."""
        size = self.heads.size
        for first in self.code.range(0, self._count, TILE_ROWS):
            rows = [vectors + self._place(first + key) for key in range(TILE_ROWS)]
            for key in range(TILE_ROWS):
                self._prefetch(vectors, first + (key + _KEYS_AHEAD))
            sums = [self.code.zeros(self.lanes) for _ in rows]
            for pair in self.code.range(0, size, 2):
                for at in (pair, pair + 1):
                    column = gathered.vector(at * self.lanes, self.lanes)
                    for own, row in zip(sums, rows, strict=True):
                        own.set(own.plus_product(row[at], column))
            for key, own in enumerate(sums):
                yield (first + key) * self.lanes, own

    def mixed(self, vectors: Array, weights: Array) -> Array:
        """The visible keys' vectors, summed under each lane's weights, as (head size, lanes)."""
        code, size, lanes = self.code, self.heads.size, self.lanes
        mixture = code.array(size * lanes)
        for at in code.range(0, size * lanes, lanes):
            mixture[at] = code.zeros(lanes)

        def add(first: Value, start: Value, height: int) -> None:
            sums = [Variable(mixture.vector((start + at) * lanes, lanes)) for at in range(height)]
            for key in code.range(first, (first + _KEYS_A_CHUNK).at_most(self._count)):
                row, weight = vectors + self._place(key) + start, weights.vector(key * lanes, lanes)
                # Each turn over the chunk fetches a little more of the next.
                vectors.prefetch(self._place((key + _KEYS_A_CHUNK).at_most(self._count)) + start)
                for at, own in enumerate(sums):
                    own.set(own.plus_product(row[at], weight))
            for at, own in enumerate(sums):
                mixture[(start + at) * lanes] = own

        for first in code.range(0, self._count, _KEYS_A_CHUNK):
            for start in code.range(0, size - size % TILE_ROWS, TILE_ROWS):
                add(first, start, TILE_ROWS)
            if size % TILE_ROWS:
                add(first, code.constant(size - size % TILE_ROWS), size % TILE_ROWS)
        return mixture

    def spread(self, weights: Array, rows: Array, row_width: int, gradients: Array) -> None:
        """Add the block's heads among those rows to each visible key's gradient, under that key's weights."""
        code, size = self.code, self.heads.size
        width, own = math.gcd(size, TILE_COLUMNS), code.array(self.lanes * size)
        for lane, start in self.columns(row_width):
            own[lane * size] = rows.vector(start, size)
        used = (self.sequence.columns - self.first_column).at_most(self.lanes)
        for first in code.range(0, self._count, TILE_ROWS):
            for start in code.range(0, size, width):
                sums = [code.zeros(width) for _ in range(TILE_ROWS)]
                for key in range(TILE_ROWS):
                    gradients.prefetch(self._place(first + (key + TILE_ROWS)) + start)
                for lane in code.range(0, used):
                    part = own.vector(lane * size + start, width)
                    for key, total in enumerate(sums):
                        total.set(total.plus_product(weights[(first + key) * self.lanes + lane], part))
                for key, total in enumerate(sums):
                    place = self._place(first + key) + start
                    gradients[place] = gradients.vector(place, width) + total

    def _find_visible(self, window: Value) -> None:
        """List the keys that any lane sees, and start their scores at 0 or, in the lanes that do not, at -inf."""
        code, own = self.code, self.code.array(self.lanes, INT32)
        for lane in code.range(0, self.lanes):
            own[lane] = (self.sequence.first_key + self._column(lane) // self.heads.group).to(INT32)
        wanted, left = Variable(own.vector(0, self.lanes)), Variable(window.to(INT32).repeated(self.lanes))
        last = own[self.lanes - 1].to(window.element)
        for back in code.range(0, last + 1):
            key = last - back
            is_wanted = wanted.equals(key.to(INT32))
            sees = is_wanted & (left > 0)
            self._note(key, sees.choose(code.zeros(self.lanes), -math.inf))
            self._count.set(sees.any().choose(self._count + 1, self._count))
            wanted.set(is_wanted.choose(self.sequence.parent(key), wanted))
            left.set(left + is_wanted.to(INT32))
        # Whole tiles need no code for a remainder, so the list ends in keys that no lane sees.
        filled = Value(code, self._count.llvm)
        for _ in code.range(0, _SPARE_KEYS):
            self._note(last, code.constant(-math.inf, FLOAT).repeated(self.lanes))
            self._count.set(self._count + 1)
        self._count.set((filled + (TILE_ROWS - 1)) // TILE_ROWS * TILE_ROWS)

    def _note(self, key: Value, scores: Value) -> None:
        self._places[self._count], self.weights[self._count * self.lanes] = (key * self.heads.size).to(INT32), scores

    def _place(self, number: Value) -> Value:
        """Where the vector of the visible key with that number starts."""
        return self._places[number].to(number.element)

    def _column(self, lane: Value) -> Value:
        return (self.first_column + lane).at_most(self.sequence.columns - 1)

    def _prefetch(self, vectors: Array, number: Value) -> None:
        for at in range(0, self.heads.size, CACHE_LINE // 4):
            vectors.prefetch(self._place(number) + at)


@Kernel
def place(code: Code, rows: Array, turns: Array, spans: Array, layer: Value, *, heads: Heads, rotates: bool) -> None:
    """Rotate the queries and keys where they are, and put the keys and values in their buffers.

    `turns` has each row's cosines and then its sines, each half as long as a head.
    """
    for sequence in _sequences(code, spans, layer, heads):
        for number in code.share(sequence.rows):
            row = rows + (sequence.first_row + number) * heads.width
            if rotates:
                _rotate(code, row, turns + (sequence.first_row + number) * heads.size, heads, 1.0)
            for head in code.range(0, 2 * heads.keys):
                start = head * sequence.head_stride + (sequence.first_key + number) * heads.size
                sequence.buffer[start] = row.vector((head + heads.queries) * heads.size, heads.size)


@Kernel
def attend(
    code: Code,
    rows: Array,
    target: Array,
    spans: Array,
    layer: Value,
    window: Value,
    scratch: Array,
    keys: Value,
    *,
    heads: Heads,
) -> None:
    """`scratch` is `scratch_for(keys)`."""
    room, turn = keys + _SPARE_KEYS, Variable(code.constant(0))
    own = scratch + room * _SCRATCH_A_KEY * code.thread
    for sequence in _sequences(code, spans, layer, heads):
        for key_head in code.range(0, heads.keys):
            for column in code.range(0, sequence.columns, TILE_COLUMNS):
                is_mine, is_wide = (turn % code.threads).equals(code.thread), sequence.columns - column > LANES
                turn.set(turn + 1)
                for lanes, fits in {TILE_COLUMNS: is_wide, LANES: is_wide.equals(0)}.items():
                    with code.when(is_mine & fits):
                        block = _Block(code, heads, sequence, key_head, column, lanes, own, room)
                        totals = block.weigh(rows, window)
                        mixture = block.mixed(block.values, block.weights)
                        block.scatter(mixture, 1 / totals, target, heads.queries * heads.size)


@Kernel
def attend_backward(
    code: Code,
    rows: Array,
    flowing: Array,
    target: Array,
    shares: Array,
    parts: Value,
    spans: Array,
    window: Value,
    scratch: Array,
    keys: Value,
    *,
    heads: Heads,
) -> None:
    """The queries' gradients go to `target`. Each of the `parts` of a head's blocks has its own buffer in `shares`."""
    room, width = keys + _SPARE_KEYS, heads.queries * heads.size
    own = scratch + room * _SCRATCH_A_KEY * code.thread
    sequence = _Sequence(spans + 1, 0, heads)
    for task in code.range(code.thread, parts * heads.keys, code.threads):
        part, key_head = task // heads.keys, task % heads.keys
        of_keys = shares + (part * 2 * heads.keys + key_head) * sequence.head_stride
        for column in code.range(part * TILE_COLUMNS, sequence.columns, parts * TILE_COLUMNS):
            block = _Block(code, heads, sequence, key_head, column, TILE_COLUMNS, own, room)
            inverse, expected = 1 / block.weigh(rows, window), code.zeros(TILE_COLUMNS)
            for at, products in block.products(block.values, block.gathered(flowing, width)):
                block.weights[at] = probs = block.weights.vector(at, TILE_COLUMNS) * inverse
                block.spare[at] = products
                expected.set(expected.plus_product(probs, products))
            for at in block.offsets():
                surplus = block.spare.vector(at, TILE_COLUMNS) - expected
                block.spare[at] = block.weights.vector(at, TILE_COLUMNS) * surplus * heads.scale
            block.scatter(block.mixed(block.keys, block.spare), code.constant(1, FLOAT), target, heads.width)
            block.spread(block.spare, rows, heads.width, of_keys)
            block.spread(block.weights, flowing, width, of_keys + sequence.head_stride * heads.keys)


@Kernel
def place_backward(
    code: Code, target: Array, shares: Array, parts: Value, turns: Array, *, heads: Heads, rotates: bool
) -> None:
    """Sum the keys' and values' `shares` beside the queries' gradients, and rotate back."""
    for number in code.share(code.rows):
        row = target + number * heads.width
        for head in code.range(0, 2 * heads.keys):
            total = code.zeros(heads.size)
            for part in code.range(0, parts):
                total.set(
                    total
                    + shares.vector(((part * 2 * heads.keys + head) * code.rows + number) * heads.size, heads.size)
                )
            row[(head + heads.queries) * heads.size] = total
        if rotates:
            _rotate(code, row, turns + number * heads.size, heads, -1.0)


def _rotate(code: Code, row: Array, turns: Array, heads: Heads, direction: float) -> None:
    half = heads.size // 2
    cos, sin = turns.vector(0, half), turns.vector(half, half) * direction
    for start in code.range(0, (heads.queries + heads.keys) * heads.size, heads.size):
        first, second = row.vector(start, half), row.vector(start + half, half)
        row[start], row[start + half] = first * cos - second * sin, second * cos + first * sin
