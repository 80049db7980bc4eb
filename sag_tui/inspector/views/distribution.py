"""The admissible actions as sorted bars: the actor's, and beside them the critic's if it scored them."""

from rich.cells import cell_len

from engine.core.actions import verb_of
from engine.core.records import Step, bounds, probabilities
from envs.tool_calls import arguments_text, parse_call
from sag_tui.inspector.lines import Line, bar, fit, one_line
from sag_tui.text import share

_MARKS_WIDTH, _SHORTEST_BAR = 5, 6
_ROOM_FOR_DECIMALS = 60


def distribution_lines(step: Step, width: int, height: int, winning: str | None = None) -> list[Line]:
    probs = probabilities(step.scores)
    ranked = list(probs or step.observation.actions)
    critics = step.critique.action if step.critique else None
    typed = [
        one for one in dict.fromkeys([step.action, critics, step.expert_action, winning]) if one and one not in ranked
    ]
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
    tools = _by_tool(order)
    if tools:
        order = [action for own in tools.values() for action in own] + [one for one in order if not parse_call(one)]
        labels = _argument_labels(step, order)
    longest = max((cell_len(one_line(labels.get(action, action))) for action in [*order, *tools]), default=0)
    text_width = min(room_for_bars - _SHORTEST_BAR * bool(sides), longest)
    bar_width = (room_for_bars - text_width) // max(1, sides)
    lines: list[Line] = []
    for action in order:
        for name in (name for name, own in tools.items() if own[0] == action):
            total = sum(probs.get(one, 0) for one in tools[name])
            heading: Line = [(" " * _MARKS_WIDTH + fit(name, text_width), "bold")]
            figure = f" {bar(total, bar_width)}{share(total, None, digits):>{figure_width}}"
            lines.append([*heading, (figure, "bold")] if total else heading)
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
        elif action in critic_probs:
            line += [(" " * (1 + bar_width + figure_width), "")]
        if action in critic_probs:
            figure = share(critic_probs[action], critic_most.get(action), digits).rjust(figure_width)
            line += [(f" {bar(critic_probs[action], bar_width)}{figure}", "critic")]
        lines.append(line)
    return lines


def _by_tool(actions: list[str]) -> dict[str, list[str]]:
    tools: dict[str, list[str]] = {}
    for action in actions:
        if call := parse_call(action):
            tools.setdefault(call[0], []).append(action)
    return tools


def _argument_labels(step: Step, actions: list[str]) -> dict[str, str]:
    """Each call's arguments, to stand under its tool. The one in doubt comes first, and has a question mark."""
    doubtful, labels = next((note.text for note in step.deliberation if note.kind == "doubt"), None), {}
    for action in actions:
        match parse_call(action):
            case (name, dict(arguments)):
                marked = doubtful if name == verb_of(str(step.actor_action)) else None
                keys = sorted(arguments, key=lambda key: key != marked)
                shown = (f"{'?' * (key == marked)}{key}={arguments_text(arguments[key])}" for key in keys)
                labels[action] = f" {', '.join(shown) or '()'}"
    return labels
