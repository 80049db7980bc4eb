"""Draws the scenario of a task id, by the rules of BabyAI-Text's mixed train and test levels."""

from envs.babyai.dice import Dice
from envs.babyai.scenario import ROOM_SIZE, Position, Scenario, Thing
from envs.babyai.tasks import TaskId
from envs.babyai.view import COLOURS, PORTABLE_KINDS

HELD_OUT = frozenset(
    {Thing("yellow", "box"), Thing("red", "key"), Thing("green", "ball"), Thing("red", "door"), Thing("grey", "door")}
)

_SHARED_WALL_X = ROOM_SIZE - 1
_INSIDE = range(1, ROOM_SIZE - 1)


def generate(task: TaskId) -> Scenario:
    dice = Dice(str(task))
    draw = _draw_two_rooms if task.type == "unlock" else _draw_one_room
    while True:
        if scenario := draw(dice, task):
            return scenario


def _draw_one_room(dice: Dice, task: TaskId) -> Scenario | None:
    """One attempt, or None if it breaks a rule."""
    has_two_targets = task.type not in ("goto", "pickup")
    objects = [_random_object(dice) for _ in range(10 if has_two_targets else 9)]
    targets = [dice.pick(objects)]
    if has_two_targets:
        targets.append(dice.pick([thing for thing in objects if thing != targets[0] or objects.count(thing) > 1]))
    # Most attempts fail here, so the room is laid out only afterwards; places do not depend on the objects.
    if not all(_suits_split(target, task.split) for target in targets):
        return None

    floor = _floor(room=0)
    agent, direction = dice.pick(floor), dice.pick(range(4))
    things = _scatter(dice, objects, [cell for cell in floor if cell != agent and cell not in _neighbours(agent)])
    if not _all_reachable(things, floor, agent):
        return None
    if task.type == "putnext" and (targets[0] == targets[1] or _touching(things, targets[0], targets[1])):
        return None
    return Scenario(task.type, tuple(targets), 1, things, agent, direction)


def _draw_two_rooms(dice: Dice, task: TaskId) -> Scenario | None:
    """One attempt, or None if it breaks a rule."""
    door = Thing(dice.pick([colour for colour in COLOURS if _suits_split(Thing(colour, "door"), task.split)]), "door")
    floor = _floor(room=dice.pick((0, 1)))
    things = _scatter(dice, [Thing(door.colour, "key"), *(_random_object(dice) for _ in range(8))], floor)
    things[_SHARED_WALL_X, dice.pick(_INSIDE)] = door
    agent, direction = dice.pick(
        [
            (cell, direction)
            for cell in floor
            for direction, faced in enumerate(_neighbours(cell))
            if cell not in things and faced not in things
        ]
    )
    if not _all_reachable(things, floor, agent):
        return None
    target = door if task.split == "test" else dice.pick((door, Thing(None, "door")))
    return Scenario(task.type, (target,), 2, things, agent, direction)


def _suits_split(target: Thing, split: str) -> bool:
    return (target in HELD_OUT) == (split == "test")


def _random_object(dice: Dice) -> Thing:
    return Thing(dice.pick(COLOURS), dice.pick(PORTABLE_KINDS))


def _floor(room: int) -> list[Position]:
    return [(room * _SHARED_WALL_X + x, y) for x in _INSIDE for y in _INSIDE]


def _neighbours(cell: Position) -> tuple[Position, ...]:
    """In the order of minigrid's directions: east, south, west, north."""
    x, y = cell
    return (x + 1, y), (x, y + 1), (x - 1, y), (x, y - 1)


def _scatter(dice: Dice, objects: list[Thing], cells: list[Position]) -> dict[Position, Thing]:
    things: dict[Position, Thing] = {}
    for thing in objects:
        things[dice.pick([cell for cell in cells if cell not in things])] = thing
    return things


def _all_reachable(things: dict[Position, Thing], floor: list[Position], agent: Position) -> bool:
    walkable = set(floor) - things.keys()
    reached, frontier = {agent}, [agent]
    while frontier:
        found = set(_neighbours(frontier.pop())) - reached
        reached |= found
        frontier.extend(found & walkable)
    return things.keys() <= reached


def _touching(things: dict[Position, Thing], first: Thing, second: Thing) -> bool:
    return any(things.get(beside) == second for cell in things if things[cell] == first for beside in _neighbours(cell))
