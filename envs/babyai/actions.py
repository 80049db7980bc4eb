"""The six actions, and which of them can change anything."""

from envs.babyai.view import AHEAD, PORTABLE_KINDS, Cell, View, carried

ACTIONS = ("turn left", "turn right", "go forward", "pick up", "drop", "toggle")
"""Each at the index that minigrid gives it."""


def admissible_actions(view: View) -> tuple[str, ...]:
    """Judged from the view alone, so the list tells the agent nothing that it cannot see."""
    ahead, held = view[AHEAD], carried(view)
    has_key = held == Cell("key", ahead.colour, None)
    has_effect = {
        "turn left": True,
        "turn right": True,
        "go forward": ahead.kind == "empty" or ahead.door_state == "open",
        "pick up": held is None and ahead.kind in PORTABLE_KINDS,
        # A failed drop makes minigrid forget where moved targets used to be, but that never wins a mission.
        "drop": held is not None and ahead.kind == "empty",
        "toggle": ahead.kind == "box" or (ahead.kind == "door" and (ahead.door_state != "locked" or has_key)),
    }
    return tuple(action for action in ACTIONS if has_effect[action])
