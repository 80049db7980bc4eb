"""The admissible actions as sorted bars: the actor's, and beside them the critic's if it scored them."""

from rich.cells import cell_len

from engine.core.records import Step, bounds, probabilities
from sag_tui.inspector.lines import Line, bar, fit, one_line
from sag_tui.text import share

_MARKS_WIDTH, _SHORTEST_BAR = 5, 6
_ROOM_FOR_DECIMALS = 60


def distribution_lines(step: Step, width: int, height: int, winning: str | None = None) -> list[Line]:
    probs = probabilities(step.scores)
    ranked = list(probs or step.observation.actions)
    typed = [one for one in dict.fromkeys([step.action, step.expert_action, winning]) if one and one not in ranked]
    critics = step.critique.action if step.critique else None
    critic_probs = probabilities(step.critique.scores) if step.critique else {}
    most, critic_most = bounds(step.scores), bounds(step.critique.scores if step.critique else ())

    # A marked action that ranks too low to be seen moves up to the last rows in view, with its rank.
    marked = {step.actor_action, critics, step.action, step.expert_action, winning}
    actions = ranked + typed
    room = next((n for n in range(height, 0, -1) if n + len(marked.intersection(actions[n:])) <= height), 0)
    lifted = [action for action in actions[room:] if action in marked]
    order = actions[:room] + lifted + [action for action in actions[room:] if action not in marked]

    sides = bool(probs) + bool(critic_probs)
    digits, figure_width = (0, 5) if sides > 1 and width < _ROOM_FOR_DECIMALS else (1, 7)
    room_for_bars = width - _MARKS_WIDTH - sides * (figure_width + 1)
    labels = {action: f"#{ranked.index(action) + 1} {action}" for action in lifted if action in probs}
    longest = max(cell_len(one_line(labels.get(action, action))) for action in order)
    text_width = min(room_for_bars - _SHORTEST_BAR * bool(sides), longest)
    bar_width = (room_for_bars - text_width) // max(1, sides)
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
            line += [(" " + bar(probs[action], bar_width), "actor" if critic_probs else tone)]
            line += [(share(probs[action], most.get(action), digits).rjust(figure_width), "")]
        if action in critic_probs:
            figure = share(critic_probs[action], critic_most.get(action), digits).rjust(figure_width)
            line += [(f" {bar(critic_probs[action], bar_width)}{figure}", "critic")]
        lines.append(line)
    return lines
