import re
from collections import Counter
from random import Random

import pytest

from envs.babyai.environment import BabyAI
from envs.babyai.scenario import Scenario, Thing
from envs.protocol import EnvOptions

KEY, BOX, BALL = Thing("red", "key"), Thing("yellow", "box"), Thing("green", "ball")


@pytest.fixture
def taught():
    return BabyAI(EnvOptions(split="starter_train"))


def room(task_type, targets, things):
    """The agent stands at (3, 3) and faces east."""
    return Scenario(task_type, targets, 1, things, (3, 3), 0)


def follow(env, observation):
    said = []
    while not observation.done and len(said) < 30:
        said.append(env.advice())
        observation = env.step(said[-1].action)
    return observation.success, said


@pytest.mark.slow
def test_it_wins_most_tasks_of_every_type(taught):
    won = Counter(task.type for task in taught.tasks() if follow(taught, taught.reset(task.id))[0])
    print(f"{won.total()} of {len(taught.tasks())} solved: {dict(won)}")
    assert len(won) == 6 and min(won.values()) >= 35


def test_after_any_play_its_action_is_offered_and_its_sentence_is_true(taught):
    for task in taught.tasks()[:18]:
        observation, random = taught.reset(task.id), Random(task.id)
        for _ in range(25):
            if observation.done:
                break
            advice, seen = taught.advice(), observation.text + ","
            assert advice.action in observation.actions
            assert not any(action in advice.review for action in observation.actions)
            assert advice.reason.startswith("I carry") == seen.startswith("You carry")
            if claim := re.search(r"The ([\w ]+) is (\d[\w ]+)", advice.reason):
                assert f"{claim[1]} {claim[2]}," in seen
            if claim := re.search(r"I see no ([\w ]+)\.|The ([\w ]+) is out of view", advice.reason):
                assert not re.search(rf"{claim[1] or claim[2]} \d", seen)
            if claim := re.search(r"The ([\w ]+) is in my way", advice.review):
                assert f"{claim[1]} 1 step forward," in seen
            observation = taught.step(advice.action if random.random() < 0.6 else random.choice(observation.actions))


def test_it_steps_aside_and_remembers_the_side_that_the_target_is_on(taught):
    won, said = follow(taught, taught.start(room("goto", (KEY,), {(4, 3): BALL, (6, 3): KEY})))
    assert won
    assert [(advice.reason, advice.action) for advice in said[:3]] == [
        ("The red key is 3 steps forward.", "turn left"),
        ("The red key is 3 steps right, but I must step aside.", "go forward"),
        ("The red key is out of view to my right.", "turn right"),
    ]


@pytest.mark.parametrize(("second", "action"), [(BALL, "toggle"), (BOX, "turn left")])
def test_it_destroys_a_box_in_its_way_unless_the_mission_names_it(taught, second, action):
    taught.start(room("pickup_then_goto", (KEY, second), {(4, 3): BOX, (6, 3): KEY, (1, 1): BALL}))
    assert taught.advice().action == action


def test_it_drops_beside_a_target_that_it_has_come_too_close_to(taught):
    taught.start(room("putnext", (KEY, BALL), {(4, 3): KEY, (3, 2): BALL}))
    won, said = follow(taught, taught.step("pick up"))
    assert won and [advice.action for advice in said] == ["go forward", "turn left", "drop"]


def test_it_names_no_key_until_it_has_seen_a_door_whose_colour_is_not_given(taught):
    things = {(7, 3): Thing("red", "door"), (2, 3): KEY}
    won, said = follow(taught, taught.start(Scenario("unlock", (Thing(None, "door"),), 2, things, (3, 3), 2)))
    assert won and said[0].reason == "I see no door."
