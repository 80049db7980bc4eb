"""The admissible actions as sorted bars."""

from rich.cells import cell_len

from engine.core.records import Step
from sag_tui.inspector.lines import Line, bar, fit, one_line

_MARKS_WIDTH, _PERCENT_WIDTH, _SHORTEST_BAR = 5, 7, 6


def distribution_lines(step: Step, width: int, height: int, winning: str | None = None) -> list[Line]:
    probs = {action.text: action.prob for action in sorted(step.scores, key=lambda action: -action.score)}
    ranked = list(probs or step.observation.actions)
    typed = [one for one in dict.fromkeys([step.action, step.expert_action, winning]) if one and one not in ranked]
    critics = step.critique.action if step.critique else None

    # A marked action that ranks too low to be seen moves up to the last rows in view, with its rank.
    marked = {step.actor_action, critics, step.action, step.expert_action, winning}
    actions = ranked + typed
    room = next((n for n in range(height, 0, -1) if n + len(marked.intersection(actions[n:])) <= height), 0)
    lifted = [action for action in actions[room:] if action in marked]
    order = actions[:room] + lifted + [action for action in actions[room:] if action not in marked]

    room_for_text = width - _MARKS_WIDTH - (_PERCENT_WIDTH + _SHORTEST_BAR + 1 if probs else 0)
    labels = {action: f"#{ranked.index(action) + 1} {action}" for action in lifted if action in probs}
    text_width = min(room_for_text, max(cell_len(one_line(labels.get(action, action))) for action in order))
    bar_width = width - _MARKS_WIDTH - text_width - _PERCENT_WIDTH - 1
    lines: list[Line] = []
    for action in order:
        runs = action == step.action
        tone = (
            "actor" if action == step.actor_action else "critic" if action == critics else "human" if runs else "muted"
        )
        advised, wins = action == step.expert_action, action == winning
        arrow = ("▶ " if step.outcome else "▷ ", f"{step.chosen_by} bold")
        line = [
            ("A" if action == step.actor_action else " ", "actor bold"),
            ("C" if action == critics else " ", "critic bold"),
            ("E" if advised else "★" if wins else " ", "good bold"),
            arrow if runs else ("★ " if advised and wins else "  ", "good bold"),
            (fit(labels.get(action, action), text_width), "bold" if runs else ""),
        ]
        if action in probs:
            line += [(" " + bar(probs[action], bar_width), tone), (f"{probs[action]:{_PERCENT_WIDTH}.1%}", "")]
        lines.append(line)
    return lines
