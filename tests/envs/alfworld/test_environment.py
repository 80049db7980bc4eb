import json

import pytest

from envs.errors import BadInputError

BOOK_ON_SOFA = "pick_and_place_simple-Book-None-Sofa-202"


@pytest.fixture
def start(train_env):
    return train_env.reset(next(task.id for task in train_env.tasks() if BOOK_ON_SOFA in task.id))


@pytest.mark.slow
def test_the_first_observation_is_the_room_without_banner_or_goal(start):
    assert start.goal == "put some book on sofa."
    assert start.text.startswith("You are in the middle of a room.")
    assert start.text.endswith("a sofa 1, and a tvstand 1.")
    assert list(start.actions) == sorted(set(start.actions))
    assert "go to sofa 1" in start.actions


def test_only_the_winning_step_is_done_and_rewarded(train_env, start):
    actions = ["go to sidetable 1", "take book 1 from sidetable 1", "go to sofa 1", "move book 1 to sofa 1"]
    outcomes = [(seen.reward, seen.done, seen.success) for seen in map(train_env.step, actions)]
    assert outcomes == [(0, False, False)] * 3 + [(1, True, True)]
    assert train_env.advice() is None


def test_any_text_may_be_stepped_and_there_is_no_step_limit(train_env, start):
    for text in ["", "Go To Sofa 1", "look\nlook", "{r} #intro# [/", "é\ud800\0", "x" * 200_000] * 10:
        seen = train_env.step(text)
        assert (seen.text, seen.actions, seen.world, seen.done) == (
            "Nothing happens.",
            start.actions,
            start.world,
            False,
        )


def test_the_world_holds_what_was_seen(train_env, start):
    train_env.step("go to sidetable 1")
    world = train_env.step("take book 1 from sidetable 1").world
    assert json.loads(json.dumps(world)) == {
        "kind": "house",
        "place": "sidetable 1",
        "holding": "book 1",
        "searched": {"sidetable 1": ["box 1", "creditcard 1"]},
        "unsearched": ["armchair 1", "coffeetable 1", "garbagecan 1", "sofa 1", "tvstand 1"],
    }
    assert (start.world["place"], start.world["holding"], start.world["searched"]) == (None, None, {})


def test_a_closed_receptacle_is_unsearched_until_opened(made_env, make_game):
    made_env.reset(make_game("pick_heat_then_place_in_recep"))
    assert "fridge 1" in made_env.step("go to fridge 1").world["unsearched"]
    assert "fridge 1" in made_env.step("open fridge 1").world["searched"]
    assert "fridge 1" in made_env.step("close fridge 1").world["searched"]


def test_a_reset_forgets_the_last_episode(made_env, make_game, follow_advice):
    task_id = make_game()
    first = made_env.reset(task_id)
    played = follow_advice(made_env, first)
    assert made_env.reset(task_id) == first
    assert follow_advice(made_env, first) == played


@pytest.mark.parametrize("field", ["pddl_domain", "grammar", "pddl_problem"])
def test_a_game_the_engine_rejects_is_bad_input_and_spoils_no_other(made_env, make_game, field):
    broken = make_game(seed=1, **{field: "(define (cut"})
    with pytest.raises(BadInputError, match=f"{broken}.*alfworld-download"):
        made_env.reset(broken)
    assert made_env.reset(make_game()).actions
