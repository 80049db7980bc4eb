"""The two signals against their thresholds, and the gate's arithmetic."""

import math

from engine.core.gate import Gate
from sag_tui.inspector.lines import Line, paragraph
from sag_tui.inspector.moment import Thresholds
from sag_tui.step_words import arithmetic, told_apart


def gate_lines(gate: Gate, what_if: Thresholds | None, width: int, *, would: bool = False) -> list[Line]:
    shown = what_if.applied_to(gate) if what_if else gate
    if gate.parts:
        parts = sorted(gate.parts.items(), key=lambda part: -abs(part[1]))
        terms = "  ".join(f"{name}={part:+.3f}" for name, part in parts)
        return [*verdict_lines(gate, what_if, width), *paragraph(terms, width)]
    if shown.answer is not None:
        signals = f"entropy {gate.entropy:.2f}  margin {told_apart(gate.margin, 0)[0]}"
        return [*verdict_lines(gate, what_if, width), *paragraph(signals, width, "muted")]
    return [
        _meter("entropy", shown.entropy, "τ", shown.tau, 1, shown.entropy > shown.tau, width),
        _meter("margin ", shown.margin, "δ", shown.delta, max(3 * shown.delta, 1), shown.narrow, width),
        *verdict_lines(gate, what_if, width, would=would),
    ]


def verdict_lines(gate: Gate, what_if: Thresholds | None, width: int, *, would: bool = False) -> list[Line]:
    shown = what_if.applied_to(gate) if what_if else gate
    words = arithmetic(shown, would=would or what_if is not None)
    if what_if and not would:
        words += f" (it was {'asked' if gate.open else 'not'})"
    if len(words) > width > words.find(", "):
        words = words.replace(", ", ",\n", 1)
    return list(paragraph(words, width, "bold critic" if shown.open else "bold"))


def _meter(name: str, value: float, symbol: str, threshold: float, top: float, opens: bool, width: int) -> Line:
    head, tail = f"{name} {'∞' if math.isinf(value) else f'{value:.2f}':>5} ", f" {symbol} {threshold:.2f}"
    cells = max(4, width - len(head) - len(tail))
    filled, tick = round(min(1, value / top) * cells), min(cells - 1, round(threshold / top * cells))
    track = [("━", "critic" if opens else "actor") if cell < filled else ("─", "faint") for cell in range(cells)]
    track[tick] = "┃", "bold"
    return [(head, ""), *track, (tail, "muted")]
