from random import Random

import pytest

from envs.alfworld.catalogue import TASK_TYPES
from envs.alfworld.expert import advise
from envs.alfworld.house import House


def stumble(env, observation, random, steps):
    """Random play that picks a verb first, since otherwise it would do little but walk."""
    for _ in range(steps):
        if observation.done:
            break
        verbs = sorted({action.split()[0] for action in observation.actions} - {"help", "inventory", "look"})
        verb = random.choice(verbs)
        observation = env.step(random.choice([action for action in observation.actions if action.startswith(verb)]))
    return observation


def house_after(*moments):
    house = House()
    for text, actions in moments:
        house.observe(text, tuple(actions.split(", ")))
    return house


@pytest.mark.parametrize("task_type", TASK_TYPES)
def test_wins_real_games_from_the_start_and_after_random_play(train_env, follow_advice, task_type):
    task_id = [task.id for task in train_env.tasks() if task.type == task_type][10]
    for random_steps in (0, 30):
        observation = stumble(train_env, train_env.reset(task_id), Random(task_id), random_steps)
        assert follow_advice(train_env, observation)[0].success


@pytest.mark.parametrize("task_type", TASK_TYPES)
def test_wins_generated_games_while_being_overruled(made_env, make_game, follow_advice, task_type):
    for seed in range(20, 22):
        random = Random(seed)
        observation = made_env.reset(make_game(task_type, seed))
        assert not observation.done
        for _ in range(6):
            observation, _ = follow_advice(made_env, observation, max_steps=2)
            observation = stumble(made_env, observation, random, 4)
        assert follow_advice(made_env, observation)[0].success, seed


def test_wins_in_the_old_wording(open_env, alfworld_old_games, follow_advice):
    env = open_env(alfworld_old_games, "valid_unseen")
    for task in env.tasks()[::5]:
        last, _ = follow_advice(env, env.reset(task.id))
        assert last.success, task.id
        assert "in/on <receptacle>" in env.briefing().instruction


def test_heats_again_what_was_cooled_since(made_env, make_game, follow_advice):
    observation = made_env.reset(make_game("pick_heat_then_place_in_recep", 0))
    while not observation.text.startswith("You heat"):
        observation, _ = follow_advice(made_env, observation, max_steps=1)
    made_env.step("go to fridge 1")
    last, given = follow_advice(made_env, made_env.step("cool mug 1 with fridge 1"))
    assert given[1].action == "heat mug 1 with microwave 1"
    assert last.success


def test_looks_at_a_receptacle_that_shares_its_spot():
    house = house_after(
        ("", "go to desk 1, go to shelf 1"),
        ("You arrive at desk 1. On the desk 1, you see nothing.", "examine desk 1, examine shelf 1"),
    )
    assert advise("put a pen in desk.", house).action == "examine shelf 1"


def test_gathers_two_objects_in_one_receptacle():
    house = house_after(
        ("", "go to shelf 1, go to shelf 2"),
        ("On the shelf 1, you see a pen 1.", "examine shelf 1, go to shelf 2, take pen 1 from shelf 1"),
        ("On the shelf 2, you see a pen 2.", "examine shelf 2, go to shelf 1, take pen 2 from shelf 2"),
    )
    assert advise("put two pen in shelf.", house).action == "take pen 2 from shelf 2"
    house.observe(
        "You pick up the pen 2 from the shelf 2.", ("examine shelf 2", "go to shelf 1", "move pen 2 to shelf 2")
    )
    assert advise("put two pen in shelf.", house).action == "go to shelf 1"


def test_carries_a_wrong_object_on_when_it_does_not_fit_where_it_was():
    house = house_after(
        ("", "go to countertop 1, go to toaster 1"),
        ("On the toaster 1, you see a pot 1.", "examine toaster 1, go to countertop 1, take pot 1 from toaster 1"),
        ("You pick up the pot 1 from the toaster 1.", "examine toaster 1, go to countertop 1"),
    )
    assert advise("put a mug in countertop.", house).action == "go to countertop 1"


def test_has_no_advice_for_an_unknown_goal_or_a_room_without_the_object():
    house = house_after(("", "go to desk 1"))
    assert advise("put a pen in desk.", house).action == "go to desk 1"
    assert advise("Tidy up a bit.", house) is None
    house.observe("On the desk 1, you see a pencil 1.", ("examine desk 1", "take pencil 1 from desk 1"))
    assert advise("put a pen in desk.", house) is None
