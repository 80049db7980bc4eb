"""Products with frozen weights, which are laid out once in panels that a core reads from start to end."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from engine.models.local.cpu.launching import CACHE_LINE, LANES, TILE_COLUMNS, TILE_ROWS, Kernel, Launch, Program
from engine.models.local.cpu.rowwise import ROW_MULTIPLE, round_rows
from engine.models.local.cpu.tracing import FLOAT, INT8, INT16, INT32, Array, Code, Value, Variable
from engine.models.local.linear import through_frozen

# In 8 bits, so many of a row's weights share a scale.
_GROUP = 64
# So many inputs are taken in a turn of the innermost loop.
_UNROLLED = 4
# So many rows of input stay in the second-level cache while the weights pass by.
_ROWS_A_BLOCK = 32 * TILE_ROWS


class Panels:
    """A weight matrix, in 16 bits if that loses nothing and else in 32. With `eight_bit`, it is rounded to 8."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None, *, eight_bit: bool = False) -> None:
        self._weight, self.eight_bit, self.outputs = weight.detach(), eight_bit, len(weight)
        self.width, self.depth = (size + -size % ROW_MULTIPLE for size in weight.shape)
        """How many numbers go out and come in, once padded."""
        self._bias = torch.zeros(self.width) if bias is None else pad(bias.detach(), (0, self.width - len(bias)))
        self._group = math.gcd(self.depth, _GROUP)

    def __call__(self, rows: Tensor) -> Tensor:
        if rows.requires_grad and torch.is_grad_enabled():
            return through_frozen(rows, self)
        source = rows.contiguous() if rows.shape[1] == self.depth else pad(rows, (0, self.depth - rows.shape[1]))
        target = rows.new_empty(len(rows), self.width)
        Program(*self.launches(source, target, self.room(len(rows)))).run(len(rows))
        return target if self.width == self.outputs else target[:, : self.outputs].clone()

    @cached_property
    def transposed(self) -> "Panels":
        return Panels(self._weight.T, eight_bit=self.eight_bit)

    def room(self, rows: int) -> tuple[Tensor, Tensor]:
        """For the input as 16-bit integers, and for each row's scale."""
        return torch.empty(rows * self.eight_bit, self.depth, dtype=torch.int16), torch.empty(rows)

    def launches(
        self, source: Tensor, target: Tensor, room: tuple[Tensor, Tensor], *, add: bool = False
    ) -> list[Launch]:
        """The product of `source`, which replaces `target` or is added to it."""
        (panels, scales), (rounded, row_scales) = self._packed, room
        operands = (row_scales, panels, scales, self._bias, target, self.depth, self.width, add)
        if self.eight_bit:
            return [
                round_rows(source, rounded, row_scales, self.depth),
                _multiply(rounded, *operands, group=self._group),
            ]
        return [_multiply(source, *operands, group=self._group)]

    @cached_property
    def _packed(self) -> tuple[Tensor, Tensor]:
        """The panels, each holding a tile's columns for one input after another, and in 8 bits their scales."""
        weight = self._weight
        if weight.shape != (self.width, self.depth):
            weight = pad(weight, (0, self.depth - weight.shape[1], 0, self.width - len(weight)))
        if self.eight_bit:
            groups = weight.reshape(-1, TILE_COLUMNS, self.depth // self._group, self._group)
            scales = groups.abs().amax(3, keepdim=True).clamp(min=1e-30) / 127
            pairs = (groups / scales).round_().to(torch.int8).reshape(len(groups), TILE_COLUMNS, -1, 2)
            return pairs.transpose(1, 2).contiguous(), scales.transpose(1, 2).contiguous()
        if torch.equal(short := weight.bfloat16(), weight):
            # A column shares 32 bits with the one a register further on, so a shift and a mask widen them both.
            halves = short.view(torch.int16).reshape(-1, 2, LANES, self.depth)
            return halves.permute(0, 3, 2, 1).contiguous(), torch.empty(0)
        return weight.reshape(-1, TILE_COLUMNS, self.depth).transpose(1, 2).contiguous(), torch.empty(0)


@Kernel
def _multiply(
    code: Code,
    source: Array,
    row_scales: Array,
    panels: Array,
    scales: Array,
    bias: Array,
    target: Array,
    depth: Value,
    width: Value,
    add: Value,
    *,
    group: int,
) -> None:
    bytes_an_input = TILE_COLUMNS * (4 if panels.element == FLOAT else panels.element.width // 8)
    for first in code.range(0, code.rows, _ROWS_A_BLOCK):
        count = (code.rows - first).at_most(_ROWS_A_BLOCK)
        # The next panel is fetched at the pace that has it here when this one's last tile is done.
        tiles = (count + (TILE_ROWS - 1)) // TILE_ROWS
        pace = (tiles + (_UNROLLED * bytes_an_input - 1)) // tiles
        for number in code.share(width // TILE_COLUMNS):
            column, fetched = number * TILE_COLUMNS, Variable(depth * bytes_an_input)
            panel, own_scales = panels + column * depth, scales + column * (depth // group)

            fetch = partial(_fetch_more, panel.of(INT8), fetched, pace, _UNROLLED * bytes_an_input)
            for row, height in _tiles(code, first, count):
                inputs = [source + (row + at) * depth for at in range(height)]
                totals = _tile_totals(code, inputs, panel, own_scales, depth, group, fetch)
                for at in code.range(0, height):
                    total, place = totals.vector(at * TILE_COLUMNS, TILE_COLUMNS), (row + at) * width + column
                    if panel.element == INT8:
                        total *= row_scales[row + at]
                    result = Variable(total + bias.vector(column, TILE_COLUMNS))
                    with code.when(add > 0):
                        result.set(result + target.vector(place, TILE_COLUMNS))
                    target[place] = result


def _tile_totals(
    code: Code, inputs: list[Array], panel: Array, scales: Array, depth: Value, group: int, fetch: Callable[[], None]
) -> Array:
    """Those rows times a panel. Summing a group at a time keeps integers in range, and floats more exact."""
    is_rounded, totals = panel.element == INT8, code.array(len(inputs) * TILE_COLUMNS)
    for at in range(len(inputs)):
        totals[at * TILE_COLUMNS] = code.zeros(TILE_COLUMNS)
    for part in code.range(0, depth // group):
        sums = [code.zeros(TILE_COLUMNS, INT32 if is_rounded else FLOAT) for _ in inputs]
        for place in code.range(part * group, (part + 1) * group, _UNROLLED):
            fetch()
            for pair in range(0, _UNROLLED, 2):
                (_add_integer_pair if is_rounded else _add_float_pair)(sums, inputs, panel, place + pair)
        for at, own in enumerate(sums):
            total = totals.vector(at * TILE_COLUMNS, TILE_COLUMNS)
            if is_rounded:
                total = total.plus_product(own.to(FLOAT), scales.vector(part * TILE_COLUMNS, TILE_COLUMNS))
            totals[at * TILE_COLUMNS] = total if is_rounded else total + own
    return totals


def _fetch_more(panel: Array, fetched: Variable, pace: Value, most_bytes: int) -> None:
    for line in range(0, most_bytes, CACHE_LINE):
        panel.prefetch(fetched + line)
    fetched.set(fetched + pace)


def _tiles(code: Code, first: Value, count: Value) -> Iterator[tuple[Value, int]]:
    """Each tile's first row and its height. The code for a tile is emitted once for each height."""
    rest = first + count - count % TILE_ROWS
    for row in code.range(first, rest, TILE_ROWS):
        yield row, TILE_ROWS
    for height in range(1, TILE_ROWS):
        with code.when((count % TILE_ROWS).equals(height)):
            yield rest, height


def _add_float_pair(sums: list[Variable], inputs: list[Array], panel: Array, place: Value) -> None:
    for step in range(2):
        start = panel + (place + step) * TILE_COLUMNS
        if panel.element == INT16:
            both = start.of(INT32).vector(0, LANES)
            weights = (both << 16).picked(range(TILE_COLUMNS), both & -0x10000).bits_as(FLOAT)
        else:
            weights = start.vector(0, TILE_COLUMNS)
        for own, row in zip(sums, inputs, strict=True):
            own.set(own.plus_product(row[place + step], weights))


def _add_integer_pair(sums: list[Variable], inputs: list[Array], panel: Array, place: Value) -> None:
    """LLVM makes one instruction of these two products and their sum, where floats take two."""
    weights = panel.vector(place * TILE_COLUMNS, 2 * TILE_COLUMNS).to(INT16).to(INT32)
    for own, row in zip(sums, inputs, strict=True):
        pair = (row + place).of(INT32)[0].repeated(TILE_COLUMNS).bits_as(INT16, 2 * TILE_COLUMNS)
        both = pair.to(INT32) * weights
        own.set(own + (both.picked(range(0, both.lanes, 2)) + both.picked(range(1, both.lanes, 2))))
