"""The sentences that BabyAI-Text makes of a view."""

from collections.abc import Iterator

from envs.babyai.view import HANDS, REACH_FORWARD, REACH_SIDEWAYS, EncodedView, Offset, View, carried, read_view

NOTHING_IN_VIEW = "You see nothing nearby"

_BLANK = ("unseen", "empty")
_LINES_OF_SIGHT = (
    [Offset(0, distance) for distance in range(1, REACH_FORWARD + 1)],
    [Offset(-distance, 0) for distance in range(1, REACH_SIDEWAYS + 1)],
    [Offset(distance, 0) for distance in range(1, REACH_SIDEWAYS + 1)],
)


def describe(view: EncodedView) -> list[str]:
    """Put minigrid's 7x7 view into sentences: what is carried, then walls, then objects and doors."""
    return list(_sentences(read_view(view)))


def observation_text(view: View) -> str:
    return ", ".join(_sentences(view)) or NOTHING_IN_VIEW


def place_phrase(offset: Offset) -> str:
    """Such as "2 steps left and 1 step forward", for a place that is not behind the agent."""
    legs = [(abs(offset.right), "right" if offset.right > 0 else "left"), (offset.forward, "forward")]
    return " and ".join(f"{count} {'step' if count == 1 else 'steps'} {way}" for count, way in legs if count)


def _sentences(view: View) -> Iterator[str]:
    if held := carried(view):
        yield f"You carry a {held.colour} {held.kind}"
    for line in _LINES_OF_SIGHT:
        nearest = next((offset for offset in line if view[offset].kind not in _BLANK), None)
        if nearest and view[nearest].kind == "wall":
            yield f"You see a wall {place_phrase(nearest)}"
    for offset, cell in view.items():
        if offset != HANDS and cell.kind not in (*_BLANK, "wall"):
            name = " ".join(filter(None, [cell.door_state, cell.colour, cell.kind]))
            # "a open door" is the benchmark's own wording.
            yield f"You see a {name} {place_phrase(offset)}"
