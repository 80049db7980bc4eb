"""An episode's gate scores, step by step."""

from dataclasses import dataclass

from engine.core.gate import HIGHEST_SCORE
from engine.core.loops import repeated_steps
from engine.core.records import Step
from sag_tui.inspector.lines import Line, Span, column
from sag_tui.inspector.moment import Moment


@dataclass(frozen=True)
class Window:
    """The positions that fit, and how many cells each gets."""

    positions: range
    cells: int

    @classmethod
    def around(cls, moment: Moment, width: int) -> "Window":
        count = len(moment.episode.steps) + 1
        cells = 3 if 3 * count <= width else 2 if 2 * count <= width else 1
        first = max(0, min(moment.index - width // 2, count - width))
        return cls(range(first, min(count, first + width)), cells)


def timeline_lines(moment: Moment, width: int, height: int) -> list[Line]:
    window, steps = Window.around(moment, width), moment.steps
    rows: list[list[Span]] = [[] for _ in range(max(2, height))]
    thickness = max(1, window.cells - 1)
    own = [step.gate.score for step in steps if step.gate and step.gate.has_own_scale]
    low, high = (min(0, *own), max(own)) if own else (0, HIGHEST_SCORE)
    repeats = set(repeated_steps(moment.episode.steps))
    for position in window.positions:
        step = steps[position] if position < len(steps) else None
        gate = step and step.gate and (moment.what_if.applied_to(step.gate) if moment.what_if else step.gate)
        blocks = column((gate.score - low) / (high - low or 1), len(rows) - 1) if gate else " " * (len(rows) - 1)
        for row, block in zip(rows, blocks, strict=False):
            row.append(((block * thickness).ljust(window.cells), "critic" if gate and gate.open else "actor"))
        if gate and moment.what_if:
            marks = [("?", "critic bold")] if gate.open else []
        else:
            marks = _marks(moment, step, step.number in repeats) if step else [_end_mark(moment)]
        marks = [*(marks or [("·", "muted")]), (" ", "")][:thickness]
        rows[-1] += [(mark, "cursor" if position == moment.index else tone) for mark, tone in marks]
        rows[-1].append((" " * (window.cells - thickness), ""))
    return list(rows)


def _marks(moment: Moment, step: Step, repeats: bool) -> list[Span]:
    """The rarest first, since a long episode has room for only one."""
    rescued = moment.rescue is not None and moment.rescue.step == step.number
    marks = [
        ("★", "good bold") if rescued else None,
        ("✎", "human bold") if step.number in moment.notes else None,
        _mark(step),
        ("r", "bad") if repeats else None,
    ]
    return [mark for mark in marks if mark]


def _mark(step: Step) -> Span | None:
    if step.steered and step.chosen_by != "search":
        return "P", "human bold"
    if step.outcome and step.outcome.closing is not None:
        return "↺", "bad"
    if step.invalid:
        return "!", "bad"
    if step.critique is None:
        return ("?", "critic bold") if step.has_stand_in and step.gate and step.gate.open else None
    if not step.critique.parsed:
        return "u", "critic"
    if step.critique.outweighed:
        return "o", "critic"
    return ("c", "critic") if step.critique.action == step.actor_action else ("C", "critic bold")


def _end_mark(moment: Moment) -> Span:
    marks = {"success": ("✓", "good"), None: ("…", "muted"), "interrupted": ("…", "muted"), "unknown": ("-", "muted")}
    return marks.get(moment.episode.ending, ("✗", "bad"))
