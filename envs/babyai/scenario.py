"""The start of an episode, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

ROOM_SIZE = 8
"""With its walls. Rooms side by side share one."""

Position = tuple[int, int]


class Thing(NamedTuple):
    """An object or a locked door, or a mission's name for one. Only a name may leave out the colour."""

    colour: str | None
    kind: str


@dataclass(frozen=True)
class Scenario:
    task_type: str
    targets: tuple[Thing, ...]
    """What the mission names. The thing to pick up comes first, whatever the wording."""
    rooms: int
    things: Mapping[Position, Thing]
    agent: Position
    direction: int
