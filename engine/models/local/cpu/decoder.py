"""The lean decoder on the kernels: as autograd functions to train, and as one recorded program to play."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import psutil
import torch
from torch import Tensor

from engine.models.local.architecture import Architecture, Heads, Layer
from engine.models.local.attention import Layout
from engine.models.local.cpu import attention, rowwise
from engine.models.local.cpu.launching import Program, has_kernels
from engine.models.local.cpu.player import RecordedPlayer
from engine.models.local.cpu.products import Panels
from engine.models.local.decoder import Attend, Decoder, Player
from engine.models.local.projection import Projections
from engine.models.local.stack import CacheStack


def suits_kernels(module: Any) -> bool:
    """Of a model that suits the lean decoder."""
    if not (module.device.type == "cpu" and module.dtype == torch.float32 and has_kernels()):
        return False
    architecture = Architecture(module)
    heads = architecture.heads
    widths = (architecture.width, architecture.mlp_width, heads.width, heads.queries * heads.size)
    return all(width % rowwise.ROW_MULTIPLE == 0 for width in widths)


def has_room_for_panels(module: Any) -> bool:
    """Playing lays the weights out once more and training twice, usually at half their size."""
    return bool(sum(one.nbytes for one in module.parameters()) < psutil.virtual_memory().available)


class KernelDecoder(Decoder):
    def __init__(self, module: Any, *, eight_bit: bool) -> None:
        super().__init__(module, partial(Panels, eight_bit=eight_bit))

    def player(self, projections: Projections) -> Player:
        assert isinstance(self.head, Panels)
        return RecordedPlayer(self.architecture, projections, self.head)

    def _norm(self, rows: Tensor, factors: Tensor | None) -> Tensor:
        return rows if factors is None else _applied(_Norm, rows, factors, self.architecture.epsilon)

    def _gate(self, rows: Tensor) -> Tensor:
        return _applied(_Gate, rows, self.architecture.is_gemma)

    def _attends(self, layout: Layout, positions: Tensor, stack: CacheStack | None, like: Tensor) -> list[Attend]:
        """Only training comes here, so the pass is one tree and has no caches."""
        architecture, parents = self.architecture, torch.tensor(_parents(layout), dtype=torch.int32)
        turns = {rotation: architecture.turns(rotation, positions).contiguous() for rotation in architecture.rotations}

        def attend(layer: Layer, heads: Tensor) -> Tensor:
            own = turns[layer.rotation] if layer.rotation else torch.empty(0)
            return _applied(_Attention, heads, own, parents, architecture.heads, layer.window or len(heads))

        return [partial(attend, layer) for layer in architecture.layers]


def _parents(layout: Layout) -> list[int]:
    """The row that each row follows, where each sequence takes over the start of the one before it."""
    parents: list[int] = []
    path: list[int] = []
    for sequence in layout.sequences:
        path[sequence.past :] = range(len(parents), len(parents) + len(sequence))
        parents += [-1, *path][sequence.past : len(path)]
    return parents


def _applied(function: Any, *arguments: object) -> Tensor:
    output: Tensor = function.apply(*arguments)
    return output


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, factors: Tensor, epsilon: float) -> Tensor:
        context.save_for_backward(rows, factors)
        context.constants, normed = {"width": len(factors), "epsilon": epsilon}, torch.empty_like(rows)
        Program(rowwise.normalise(rows, factors, normed, len(factors), 1, **context.constants, add=False)).run(
            len(rows)
        )
        return normed

    @staticmethod
    def backward(context: Any, *flowing: Tensor) -> tuple[Tensor, None, None]:
        rows, factors = context.saved_tensors
        gradient = torch.empty_like(rows)
        launch = rowwise.normalise_backward(rows, factors, flowing[0].contiguous(), gradient, **context.constants)
        Program(launch).run(len(rows))
        return gradient, None, None


class _Gate(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, gelu: bool) -> Tensor:
        context.save_for_backward(rows)
        context.gelu, gated = gelu, rows.new_empty(len(rows), rows.shape[1] // 2)
        Program(rowwise.gate(rows, gated, gated.shape[1], gelu=gelu)).run(len(rows))
        return gated

    @staticmethod
    def backward(context: Any, *flowing: Tensor) -> tuple[Tensor, None]:
        (rows,) = context.saved_tensors
        gradient = torch.empty_like(rows)
        launch = rowwise.gate_backward(rows, flowing[0].contiguous(), gradient, rows.shape[1] // 2, gelu=context.gelu)
        Program(launch).run(len(rows))
        return gradient, None


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, given: Tensor, turns: Tensor, parents: Tensor, heads: Heads, window: int) -> Tensor:
        count, rows = len(given), given.clone(memory_format=torch.contiguous_format)
        buffer, mixed = (
            rows.new_empty(2 * heads.keys, count, heads.size),
            rows.new_empty(count, heads.queries * heads.size),
        )
        spans = _one_span(buffer, parents)
        Program(
            attention.place(rows, turns, spans, 0, heads=heads, rotates=bool(len(turns))),
            attention.attend(rows, mixed, spans, 0, window, attention.scratch_for(count), count, heads=heads),
        ).run(count)
        context.save_for_backward(rows, buffer, turns, parents)
        context.heads, context.window = heads, window
        return mixed

    @staticmethod
    def backward(context: Any, *flowing: Tensor) -> Sequence[Tensor | None]:
        (rows, buffer, turns, parents), heads, threads = context.saved_tensors, context.heads, torch.get_num_threads()
        count, parts = len(rows), threads // math.gcd(threads, heads.keys)
        gradient, shares = torch.empty_like(rows), rows.new_zeros(parts, *buffer.shape)
        where = (_one_span(buffer, parents), context.window, attention.scratch_for(count), count)
        Program(
            attention.attend_backward(rows, flowing[0].contiguous(), gradient, shares, parts, *where, heads=heads),
            attention.place_backward(gradient, shares, parts, turns, heads=heads, rotates=bool(len(turns))),
        ).run(count)
        return gradient, None, None, None, None


def _one_span(buffer: Tensor, parents: Tensor) -> Tensor:
    span = attention.Span(0, len(parents), 0, buffer.data_ptr(), 0, buffer.stride(0), 0, parents.data_ptr())
    return torch.tensor([1, *span])
