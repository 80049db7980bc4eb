"""minigrid's 7x7 view read into words, and the whole grid as compact JSON for the inspector."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple, SupportsInt

from envs.babyai.level import Level

# In the order of minigrid's codes, which cannot be imported without loading pygame.
KINDS = ("unseen", "empty", "wall", "floor", "door", "key", "ball", "box", "goal", "lava")
COLOURS = ("red", "green", "blue", "purple", "yellow", "grey")
DOOR_STATES = ("open", "closed", "locked")
PORTABLE_KINDS = ("key", "ball", "box")

REACH_SIDEWAYS = 3
REACH_FORWARD = 6

EncodedView = Iterable[Iterable[Iterable[SupportsInt]]]
"""[column][row] -> (object, colour, state), as a numpy array or nested lists."""


class Offset(NamedTuple):
    """A place relative to the agent. Left and behind are negative."""

    right: int
    forward: int


class Cell(NamedTuple):
    kind: str
    colour: str
    door_state: str | None


View = dict[Offset, Cell]

HANDS = Offset(0, 0)
"""The agent's own cell shows what it carries."""
AHEAD = Offset(0, 1)


def read_cell(codes: Iterable[SupportsInt]) -> Cell:
    return _cell(*map(int, codes))


@cache
def _cell(kind: int, colour: int, state: int) -> Cell:
    return Cell(KINDS[kind], COLOURS[colour], DOOR_STATES[state] if KINDS[kind] == "door" else None)


def read_view(encoded: EncodedView) -> View:
    """Every cell, column by column from the left, and from far to near within a column."""
    return {
        Offset(column - REACH_SIDEWAYS, REACH_FORWARD - row): read_cell(codes)
        for column, cells in enumerate(encoded)
        for row, codes in enumerate(cells)
    }


def carried(view: View) -> Cell | None:
    return view[HANDS] if view[HANDS].kind in PORTABLE_KINDS else None


def snapshot(level: Level) -> dict[str, Any]:
    rows = [[(x, y) for x in range(level.width)] for y in range(level.height)]
    things = {position: thing for row in rows for position in row if (thing := level.grid.get(*position))}
    walls = {position for position, thing in things.items() if thing.type == "wall"}
    held = carried(level.view)
    return {
        "kind": "grid",
        "width": level.width,
        "height": level.height,
        "walls": ["".join("#" if position in walls else "." for position in row) for row in rows],
        "objects": [[*at, *read_cell(thing.encode())] for at, thing in things.items() if at not in walls],
        "agent": [int(coordinate) for coordinate in level.agent_pos],
        "direction": int(level.agent_dir),
        "carrying": [held.kind, held.colour] if held else None,
        "visible": ["".join("1" if position in level.visible else "0" for position in row) for row in rows],
    }
