"""A plain rule for walking to an object, from the view and the last two moves alone.

The bot plans a shortest path over all that it has seen, which a small critic cannot work out from the text, so its
choices look like noise. This rule wins fewer tasks, but each choice follows from the sentence before it.
"""

from collections.abc import Sequence

from envs.babyai.sentences import place_phrase
from envs.babyai.view import AHEAD, HANDS, View

_LEFT, _RIGHT, _FORWARD = "turn left", "turn right", "go forward"
_OPPOSITE = {_LEFT: _RIGHT, _RIGHT: _LEFT}


def walk_to(colour: str, kind: str, view: View, moves: Sequence[str]) -> tuple[str, str]:
    """The next action towards such an object, and a sentence on where it is."""
    before, last = ["", "", *moves][-2:]
    keep_turning, name = last if last in _OPPOSITE else _LEFT, f"The {colour} {kind}"
    place = next((at for at, cell in view.items() if at != HANDS and (cell.colour, cell.kind) == (colour, kind)), None)
    if place is None:
        if last == _FORWARD and before in _OPPOSITE:
            return _OPPOSITE[before], f"{name} is not in view, so I look the way that I faced before."
        return keep_turning, f"{name} is not in view, so I keep looking around."
    where, clear = f"{name} is {place_phrase(place)}", view[AHEAD].kind == "empty"
    towards = _RIGHT if place.right > 0 else _LEFT if place.right < 0 else keep_turning
    if place.forward:
        return (_FORWARD, f"{where}.") if clear else (towards, f"{where}, and I must go around.")
    if clear and last == _OPPOSITE[towards]:
        return _FORWARD, f"{where}, but I turned away to step aside."
    return towards, f"{where}."
