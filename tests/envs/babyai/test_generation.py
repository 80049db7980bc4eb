import re
from functools import cache

import pytest

from envs.babyai.generation import generate
from envs.babyai.level import Level
from envs.babyai.tasks import TASK_TYPES, TaskId

HELD_OUT = {"yellow box", "red key", "green ball", "red door", "grey door"}
NAME = r"(the|a) ((?:\w+ )?(?:key|ball|box|door))"
RULES = {  # wording, loose objects, step limit
    "goto": (f"go to {NAME}", 9, 64),
    "pickup": (f"pick up {NAME}", 9, 64),
    "putnext": (f"put {NAME} next to {NAME}", 10, 128),
    "unlock": (f"open {NAME}", 9, 128),
    "pickup_then_goto": (f"pick up {NAME}, then go to {NAME}", 10, 128),
    "goto_after_pickup": (f"go to {NAME} after you pick up {NAME}", 10, 128),
}

each_split = pytest.mark.parametrize("split", ["test", "train"])
each_type = pytest.mark.parametrize("task_type", TASK_TYPES)


@cache
def levels(split, task_type):
    return [Level(generate(TaskId(split, task_type, number))) for number in range(50)]


def names(level):
    return [name for _, name in re.findall(NAME, level.mission)]


@pytest.mark.slow
@each_split
@each_type
def test_wording_object_count_and_step_limit(split, task_type):
    wording, objects, limit = RULES[task_type]
    for level in levels(split, task_type):
        assert re.fullmatch(wording, level.mission)
        assert sum(cell is not None and cell.can_pickup() for cell in level.grid.grid) == objects
        assert level.max_steps == limit
        assert (level.width, level.height) == (15 if task_type == "unlock" else 8, 8)
        assert level.check_objs_reachable(raise_exc=False)


@each_split
@each_type
def test_only_test_missions_name_held_out_things(split, task_type):
    assert {name in HELD_OUT for level in levels(split, task_type) for name in names(level)} == {split == "test"}


@each_split
@each_type
def test_the_article_tells_whether_one_thing_fits(split, task_type):
    for level in levels(split, task_type):
        for article, name in re.findall(NAME, level.mission):
            fitting = sum(f"{cell.color} {cell.type}".endswith(name) for cell in level.grid.grid if cell)
            assert fitting == 1 if article == "the" else fitting > 1


@each_split
@pytest.mark.parametrize("task_type", [name for name in TASK_TYPES if name != "unlock"])
def test_no_object_starts_beside_the_agent(split, task_type):
    for level in levels(split, task_type):
        x, y = level.agent_pos
        assert min(abs(x - other_x) + abs(y - other_y) for other_x, other_y in level.scenario.things) > 1


@each_split
def test_put_next_never_starts_solved(split):
    for level in levels(split, "putnext"):
        assert len(set(names(level))) == 2
        assert not level.instrs.objs_next()


def test_a_sequence_repeats_a_name_only_when_two_things_fit():
    repeats = [level.mission for level in levels("test", "pickup_then_goto") if len(set(names(level))) == 1]
    assert 10 < len(repeats) < 35
    assert not any(" the " in mission for mission in repeats)


@pytest.mark.parametrize(
    ("split", "wordings"),
    [("test", {"red door", "grey door"}), ("train", {"door", "yellow door", "green door", "blue door", "purple door"})],
)
def test_unlock_has_a_key_on_the_agents_side_and_an_empty_locked_room(split, wordings):
    for level in levels(split, "unlock"):
        things = level.scenario.things
        [(door_at, door)] = [(at, thing) for at, thing in things.items() if thing.kind == "door"]
        assert door_at[0] == 7 and level.grid.get(*door_at).is_locked
        assert (f"{door.colour} door" in HELD_OUT) == (split == "test")
        assert (door.colour, "key") in things.values()
        assert {x < 7 for x, y in things if (x, y) != door_at} == {level.agent_pos[0] < 7}
        assert tuple(level.front_pos) not in things
    assert {level.agent_pos[0] < 7 for level in levels(split, "unlock")} == {True, False}
    assert {names(level)[0] for level in levels(split, "unlock")} == wordings
