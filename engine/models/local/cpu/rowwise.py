"""Kernels that work on each row by itself: norms, the gate of the feed-forward layer, and rounding to integers."""

import math

from engine.models.local.cpu.launching import Kernel
from engine.models.local.cpu.tracing import FLOAT, INT16, INT32, Array, Code, Value, Variable

ROW_MULTIPLE = 32
"""A row's length must be a multiple of this, whatever the processor, so that all take the same path."""
_STRIDE = 16
# Added to a float, this leaves the nearest integer in its lowest bits.
_ROUNDER = 1.5 * 2**23
# Less counts as nothing. It keeps products clear of subnormal numbers, on which some processors crawl.
_LEAST_EXPONENT, _MOST_EXPONENT = -60, 120


def exp2(power: Value) -> Value:
    """To within float32's rounding."""
    bounded = power.at_least(_LEAST_EXPONENT).at_most(_MOST_EXPONENT)
    shifted = bounded + _ROUNDER
    fraction = bounded - (shifted - _ROUNDER)
    highest, *lower = (power.code.constant(math.log(2) ** n / math.factorial(n), FLOAT) for n in range(6, -1, -1))
    series = highest.repeated(power.lanes)
    for coefficient in lower:
        series = coefficient.repeated(power.lanes).plus_product(series, fraction)
    whole = ((shifted.bits_as(INT32) + 127) << 23).bits_as(FLOAT)
    return (power < _LEAST_EXPONENT).choose(power.code.zeros(power.lanes), series * whole)


@Kernel
def round_rows(code: Code, source: Array, target: Array, scales: Array, width: Value) -> None:
    """Each row as 16-bit integers, and the scale that gives it back."""
    for row in code.share(code.rows):
        # Floats without their sign are in the order of their bits, and a NaN is above them all.
        peaks = code.zeros(_STRIDE, INT32)
        for at in code.range(row * width, (row + 1) * width, _STRIDE):
            peaks.set(peaks.at_least(source.of(INT32).vector(at, _STRIDE) & 0x7FFFFFFF))
        scales[row] = scale = peaks.folded(Value.at_least).bits_as(FLOAT).at_least(1e-30) / 32767
        inverse = 1 / scale
        for at in code.range(row * width, (row + 1) * width, _STRIDE):
            target[at] = (source.vector(at, _STRIDE) * inverse + _ROUNDER).bits_as(INT32).to(INT16)


@Kernel
def normalise(
    code: Code,
    source: Array,
    weight: Array,
    target: Array,
    stride: Value,
    parts: Value,
    *,
    width: int,
    epsilon: float,
    add: bool,
) -> None:
    """RMSNorm of the first `parts` stretches of each row, each with its own weights."""
    lanes = math.gcd(width, _STRIDE)
    for row in code.share(code.rows):
        for part in code.range(0, parts * width, width):
            given, output = source + row * stride + part, target + row * stride + part
            inverse = _inverse_rms(code, given, width, epsilon)
            for at in code.range(0, width, lanes):
                normed = given.vector(at, lanes) * inverse * weight.vector(part + at, lanes)
                output[at] = output.vector(at, lanes) + normed if add else normed


@Kernel
def normalise_backward(
    code: Code, source: Array, weight: Array, gradient: Array, target: Array, *, width: int, epsilon: float
) -> None:
    for row in code.share(code.rows):
        given, flowing = source + row * width, gradient + row * width
        inverse, along = _inverse_rms(code, given, width, epsilon), code.zeros(_STRIDE)
        for at in code.range(0, width, _STRIDE):
            weighted = flowing.vector(at, _STRIDE) * weight.vector(at, _STRIDE)
            along.set(along.plus_product(weighted, given.vector(at, _STRIDE)))
        shrinking = along.folded(Value.__add__) * inverse * inverse / width
        for at in code.range(0, width, _STRIDE):
            weighted = flowing.vector(at, _STRIDE) * weight.vector(at, _STRIDE)
            target[row * width + at] = (weighted - given.vector(at, _STRIDE) * shrinking) * inverse


@Kernel
def gate(code: Code, source: Array, target: Array, width: Value, *, gelu: bool) -> None:
    """The activation of each row's first half, times its second half."""
    for row in code.share(code.rows):
        for at in code.range(0, width, _STRIDE):
            gates, values = (source.vector((row * 2 + half) * width + at, _STRIDE) for half in range(2))
            target[row * width + at] = gates * _openness(gates, gelu)[0] * values


@Kernel
def gate_backward(code: Code, source: Array, gradient: Array, target: Array, width: Value, *, gelu: bool) -> None:
    for row in code.share(code.rows):
        for at in code.range(0, width, _STRIDE):
            gates, values = (source.vector((row * 2 + half) * width + at, _STRIDE) for half in range(2))
            flowing, (openness, slope) = gradient.vector(row * width + at, _STRIDE), _openness(gates, gelu)
            target[row * 2 * width + at] = flowing * values * openness.plus_product(gates, slope)
            target[(row * 2 + 1) * width + at] = flowing * gates * openness


def _openness(gates: Value, gelu: bool) -> tuple[Value, Value]:
    """The sigmoid by which SiLU, or GELU in its tanh form, multiplies its input; and that sigmoid's derivative."""
    linear, cubic = (math.sqrt(8 / math.pi), math.sqrt(8 / math.pi) * 0.044715) if gelu else (1.0, 0.0)
    inner = gates * (gates * gates * cubic + linear) if gelu else gates
    sigmoid = 1 / (exp2(inner * -math.log2(math.e)) + 1)
    slope = sigmoid - sigmoid * sigmoid
    return sigmoid, slope * (gates * gates * (3 * cubic) + linear) if gelu else slope


def _inverse_rms(code: Code, row: Array, width: int, epsilon: float) -> Value:
    lanes = math.gcd(width, _STRIDE)
    squares: Variable = code.zeros(lanes)
    for at in code.range(0, width, lanes):
        squares.set(squares.plus_product(row.vector(at, lanes), row.vector(at, lanes)))
    return 1 / (squares.folded(Value.__add__) / width + epsilon).sqrt()
