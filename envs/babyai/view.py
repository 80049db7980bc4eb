"""minigrid's 7x7 view, read into words."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple, SupportsInt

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
