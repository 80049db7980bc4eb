"""One step's distribution and gate under two actors, side by side."""

from rich.cells import cell_len

from engine.core.records import ScoredAction, Step, top_action
from sag_tui.inspector.lines import BLANK, Line, Span, bar, fit, one_line, paragraph
from sag_tui.step_words import arithmetic

_MARK_WIDTH, _PERCENT_WIDTH, _CHANGE_WIDTH = 3, 7, 7
_SHORTEST_BAR, _LONGEST_BAR = 3, 24
_GATE_LABEL = "gate score"


def what_if_lines(*sides: tuple[str, Step], width: int) -> list[Line]:
    """Each of the two has a name. Actions that either finds likely come first."""
    names, (before, after) = zip(*sides, strict=True)
    pairs = sorted(zip(before.scores, after.scores, strict=True), key=lambda pair: -max(one.prob for one in pair))
    spare = width - 2 * (_MARK_WIDTH + _PERCENT_WIDTH) - _CHANGE_WIDTH
    longest = max(len(_GATE_LABEL), *(cell_len(one_line(action.text)) for action in after.scores))
    text_width = min(longest, spare - 2 * max(_SHORTEST_BAR, width // 11))
    bar_width = min(_LONGEST_BAR, (spare - text_width) // 2)

    def row(label: str, cells: list[Span], last: str = "") -> Line:
        padded = [(" " * _MARK_WIDTH + fit(text, bar_width + _PERCENT_WIDTH), tone) for text, tone in cells]
        return [(fit(label, text_width), "bold"), *padded, (last.rjust(_CHANGE_WIDTH), "muted")]

    def share(action: ScoredAction, step: Step) -> list[Span]:
        top = action is top_action(step.scores)
        return [
            (" A " if top else "   ", "actor bold"),
            (bar(action.prob, bar_width), "actor" if top else "muted"),
            (f"{action.prob:{_PERCENT_WIDTH}.1%}", "bold" if top else ""),
        ]

    gates = [gate for step in (before, after) if (gate := step.proposed_gate or step.gate)]
    lines = [
        row("", [("Before", "bold"), ("After", "bold")]),
        row("", [(one_line(name), "human") for name in names], "change"),
    ]
    if gates:
        verdicts = [
            (f"{gate.score:.2f} {'open' if gate.open else 'shut'}", "critic bold" if gate.open else "bold")
            for gate in gates
        ]
        lines.append(row(_GATE_LABEL, verdicts, f"{gates[1].score - gates[0].score:+z.2f}"))
    lines.append(BLANK)
    for then, now in pairs:
        first, *rest = paragraph(one_line(now.text), text_width)
        change = (f"{100 * (now.prob - then.prob):+z{_CHANGE_WIDTH}.1f}", "")
        lines += [[(fit(first[1][0], text_width), ""), *share(then, before), *share(now, after), change], *rest]
    lines.append(BLANK)
    for label, gate in zip(("Before  ", "After   "), gates, strict=False):
        lines += paragraph(arithmetic(gate), width, "", (label, "bold"))
    if before.thought != after.thought:
        lines += paragraph(after.thought or "(no thought)", width, "", ("Thought ", "bold"))
    same = "Both follow this step's thought. " if after.thought and before.thought == after.thought else ""
    return [*lines, *paragraph(f"{same}A marks each top action.", width, "muted")]
