import json
from random import Random

import pytest

from envs.babyai.environment import BabyAI
from envs.babyai.scenario import Scenario, Thing
from envs.babyai.sentences import observation_text
from envs.babyai.view import read_view
from envs.errors import BadInputError, RunError
from envs.protocol import EnvOptions

SIX = ("turn left", "turn right", "go forward", "pick up", "drop", "toggle")
RED_KEY, BLUE_KEY, RED_DOOR = Thing("red", "key"), Thing("blue", "key"), Thing("red", "door")
AT_THE_DOOR = Scenario("unlock", (RED_DOOR,), 2, {(7, 2): RED_DOOR, (6, 1): RED_KEY, (6, 3): BLUE_KEY}, (6, 2), 0)


def play(env, *actions):
    return [env.step(action) for action in actions][-1]


@pytest.mark.slow
def test_an_action_changes_the_world_exactly_when_it_is_admissible(env):
    random, outcomes = Random(0), set()
    for task in env.tasks()[:30]:
        before = env.reset(task.id)
        while not before.done:
            assert list(before.actions) == [action for action in SIX if action in before.actions]
            advice = env.advice()
            action = advice.action if advice and random.random() < 0.3 else random.choice(SIX)
            after = env.step(action)
            admissible = action in before.actions
            assert (after.world != before.world) == admissible
            assert admissible or not after.success
            outcomes.add((action, admissible))
            before = after
    assert len(outcomes) == 10, "every action ran, and all but the turns also failed"


def test_a_locked_door_can_be_toggled_only_with_its_own_key(env):
    assert env.start(AT_THE_DOOR).actions == SIX[:2]
    assert play(env, "turn right", "pick up", "turn left").actions == SIX[:2]
    env.start(AT_THE_DOOR)
    assert play(env, "turn left", "pick up", "turn right").actions == (*SIX[:2], "toggle")
    assert env.step("toggle").success


def test_all_actions_offers_all_six():
    assert BabyAI(EnvOptions("test", all_actions=True)).start(AT_THE_DOOR).actions == SIX


def test_other_text_is_refused_and_costs_nothing(env):
    winning = ("turn left", "pick up", "turn right", "toggle")
    env.start(AT_THE_DOOR)
    undisturbed = play(env, *winning)
    env.start(AT_THE_DOOR)
    with pytest.raises(BadInputError, match=", ".join(SIX)):
        env.step("done")
    assert play(env, *winning) == undisturbed


def test_the_levels_limit_ends_the_episode_without_success(env):
    env.reset("test/pickup/1")
    assert not play(env, *["turn left"] * 63).done
    last = env.step("turn left")
    assert (last.done, last.success, last.reward, env.advice()) == (True, False, 0, None)
    with pytest.raises(RunError, match="episode is over"):
        env.step("turn left")


@pytest.mark.parametrize(("filler", "wins"), [("pick up", True), ("drop", False)])
def test_a_destroyed_target_counts_until_a_drop_even_one_that_fails(env, filler, wins):
    box = Thing("yellow", "box")
    env.start(Scenario("pickup_then_goto", (RED_KEY, box), 1, {(4, 3): box, (3, 2): RED_KEY}, (3, 3), 0))
    assert play(env, "toggle", filler, "turn left", "pick up", "turn right").success == wins


def test_a_view_with_no_sentences_still_has_text():
    assert observation_text(read_view([[[1, 0, 0]] * 7] * 7)) == "You see nothing nearby"


def test_the_world_snapshot(env):
    env.start(AT_THE_DOOR)
    world = play(env, "turn left", "pick up", "turn right").world
    assert json.loads(json.dumps(world)) == world
    assert world == {
        "kind": "grid",
        "width": 15,
        "height": 8,
        "walls": ["#" * 15, "#......#......#", "#.............#", *["#......#......#"] * 4, "#" * 15],
        "objects": [[7, 2, "door", "red", "locked"], [6, 3, "key", "blue", None]],
        "agent": [6, 2],
        "direction": 0,
        "carrying": ["key", "red"],
        "visible": [*["000000110000000"] * 6, *["0" * 15] * 2],
    }
