import re
from random import Random

import pytest
from minigrid.utils.baby_ai_bot import ExploreSubgoal, GoNextToSubgoal

from envs.babyai.actions import ACTIONS
from envs.babyai.scenario import Scenario, Thing
from envs.protocol import Advice

KEY, BOX, BALL = Thing("red", "key"), Thing("yellow", "box"), Thing("green", "ball")
PLACE = r"\d steps? \w+(?: and \d steps? forward)?"


def room(task_type, targets, things):
    """The agent stands at (3, 3) and faces east."""
    return Scenario(task_type, targets, 1, things, (3, 3), 0)


def check_reason(reason, observation):
    assert len(reason.split()) <= 20 and "\n" not in reason
    assert not any(action in reason for action in observation.actions)
    if claim := re.search(rf"(\w+ \w+)(?:, which)? is ({PLACE})", reason):
        assert f"{claim[1]} {claim[2]}," in observation.text + ","
    if claim := re.search(r"I see no ([\w ]+),", reason):
        assert not re.search(rf"{claim[1]} \d", observation.text)
    if claim := re.search(r"avoid the (\w+ \w+)", reason):
        assert f"{claim[1]} 1 step forward" in observation.text


def follow_advice(env, observation, max_steps=30):
    taken = []
    while not observation.done and len(taken) < max_steps and (advice := env.advice()):
        assert advice.action in observation.actions
        check_reason(advice.reason, observation)
        taken.append(advice.action)
        observation = env.step(advice.action)
    return observation.success, taken


@pytest.mark.slow
def test_it_solves_the_test_tasks_within_thirty_steps(env, capfd):
    results = [follow_advice(env, env.reset(task.id)) for task in env.tasks()]
    assert capfd.readouterr().out == ""
    lengths = [len(taken) for won, taken in results if won]
    print(f"{len(lengths)} of {len(results)} solved; mean {sum(lengths) / len(lengths):.1f}, most {max(lengths)} steps")
    assert len(results) == 300 and len(lengths) >= 294


@pytest.mark.slow
def test_it_takes_over_after_random_play_that_it_was_not_asked_about(env):
    random = Random(0)
    for task in env.tasks()[:60]:
        observation = env.reset(task.id)
        for _ in range(15):
            if not observation.done:
                observation = env.step(random.choice([action for action in ACTIONS if action != "toggle"]))
        assert follow_advice(env, observation, max_steps=45)[0], task.id


def test_asking_changes_nothing(env):
    for task in env.tasks()[:6]:
        observation, actions, random = env.reset(task.id), [], Random(task.id)
        while len(actions) < 6 and not observation.done:
            assert env.advice() == env.advice()
            actions.append(env.advice().action if random.random() < 0.6 else "turn left")
            observation = env.step(actions[-1])
        after_asking = env.advice()
        env.reset(task.id)
        for action in actions:
            env.step(action)
        assert env.advice() == after_asking


def test_it_carries_on_after_a_box_is_destroyed(env):
    env.start(room("pickup", (BOX,), {(4, 3): BOX, (6, 3): BOX}))
    assert follow_advice(env, env.step("toggle")) == (True, ["go forward", "go forward", "pick up"])


def test_it_has_no_advice_once_the_only_target_is_destroyed(env):
    env.start(room("pickup", (BOX,), {(4, 3): BOX}))
    for action in ("toggle", "turn left", "go forward"):
        env.step(action)
        assert env.advice() is None


@pytest.mark.parametrize("task_type", ["pickup_then_goto", "goto_after_pickup"])
def test_it_does_not_repeat_a_finished_clause(env, task_type):
    env.start(room(task_type, (KEY, BALL), {(4, 3): KEY, (6, 3): BALL}))
    env.step("pick up")
    won, taken = follow_advice(env, env.step("drop"))
    assert won and "pick up" not in taken


def test_it_puts_down_a_wrong_object(env):
    env.start(room("pickup", (KEY,), {(4, 3): BALL, (3, 1): KEY}))
    observation = env.step("pick up")
    review = "I carry the green ball. I need my hands free for the red key."
    assert env.advice() == Advice("drop", "I need my hands free of the green ball.", review, "drop")
    assert follow_advice(env, observation)[0]


def test_it_keeps_a_key_that_was_taken_before_the_door_was_seen(env):
    door = Thing("red", "door")
    env.start(Scenario("unlock", (door,), 2, {(7, 3): door, (2, 3): KEY}, (3, 3), 2))
    won, taken = follow_advice(env, env.step("pick up"))
    assert won and "drop" not in taken


def test_it_moves_an_object_that_blocks_the_only_way(env):
    env.start(room("pickup", (KEY,), {(6, 1): KEY, (5, 1): BALL, (6, 2): BALL}))
    while (advice := env.advice()).action != "pick up":
        observation = env.step(advice.action)
    assert advice.reason == "The green ball is in my way."
    assert follow_advice(env, observation)[0]


def test_a_plan_that_never_settles_gives_no_advice_instead_of_hanging(env, monkeypatch):
    monkeypatch.setattr(
        GoNextToSubgoal, "replan_before_action", lambda goal: goal.bot.stack.append(ExploreSubgoal(goal.bot))
    )
    env.reset("test/goto/1")
    assert env.advice() is None
    monkeypatch.undo()
    assert follow_advice(env, env.step("turn left"))[0]


def test_a_critic_is_taught_the_rule_of_thumb_and_not_the_bots_route(env):
    env.start(room("goto", (KEY,), {(4, 3): BALL, (3, 2): BALL, (6, 3): KEY}))
    advice = env.advice()
    assert advice.action != advice.review_action == "turn left"
    assert advice.review == "The red key is 3 steps forward. The green ball is in my way."
