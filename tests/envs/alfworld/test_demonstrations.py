import json
import os
import subprocess
import sys

import pytest

from envs.alfworld.briefing import DEMONSTRATIONS_FILE, brief
from envs.alfworld.catalogue import TASK_TYPES
from envs.alfworld.generator import generate_game
from envs.alfworld.record import SEEDS, record_all
from envs.alfworld.wording import Wording
from envs.demonstrations import load_demonstrations


def assert_replays(env, task_id, demonstration):
    observation = env.reset(task_id)
    assert observation.goal == demonstration.goal
    for turn in demonstration.turns:
        assert observation.text == turn.observation
        assert turn.action in observation.actions
        observation = env.step(turn.action)
    assert observation.success


@pytest.mark.parametrize("wording", Wording)
@pytest.mark.parametrize("task_type", TASK_TYPES)
def test_a_games_briefing_replays_to_a_win(made_env, make_game, task_type, wording):
    made_env.reset(make_game(task_type, SEEDS[task_type][0], wording))
    briefing = made_env.briefing()
    assert ("in/on" in briefing.instruction) == (wording is Wording.OLD)
    assert ("move <object>" in briefing.instruction) == (wording is Wording.NEW)
    assert len(briefing.demonstrations) == 2
    for seed, demonstration in zip(SEEDS[task_type], briefing.demonstrations, strict=True):
        assert 6 <= len(demonstration.turns) <= 12
        assert_replays(made_env, make_game(task_type, seed, wording), demonstration)


@pytest.mark.parametrize("task_type", TASK_TYPES)
def test_old_demonstrations_read_the_same_under_a_real_old_games_rules(
    made_env, make_game, alfworld_old_games, task_type
):
    real = json.loads(next(alfworld_old_games.glob(f"*/*/{task_type}-*/*/game.tw-pddl")).read_text())
    seed, demonstration = SEEDS[task_type][0], brief(task_type, Wording.OLD).demonstrations[0]
    our_actions = made_env.reset(make_game(task_type, seed, Wording.OLD)).actions
    real_goal = real["grammar"].split("Your task is to: ")[1].split('"')[0]
    problem = json.loads(generate_game(task_type, seed, Wording.OLD))["pddl_problem"]
    task_id = make_game(
        task_type,
        seed,
        pddl_domain=real["pddl_domain"],
        grammar=real["grammar"].replace(real_goal, demonstration.goal),
        pddl_problem=problem.replace("(:objects", "(:objects SinkType - rtype"),
    )
    assert made_env.reset(task_id).actions == our_actions
    assert_replays(made_env, task_id, demonstration)


def test_the_shipped_demonstrations_are_current(alfworld_installed):
    recorded = {key: tuple(entries) for key, entries in record_all().items()}
    assert recorded == load_demonstrations(DEMONSTRATIONS_FILE), "run `python -m envs.alfworld.record`"


def test_a_seed_fixes_a_generated_game_in_any_process(alfworld_installed):
    program = (
        "from envs.alfworld.generator import Wording, generate_game\n"
        "for seed in range(5): print(generate_game('pick_two_obj_and_place', seed, Wording.NEW))"
    )
    games = [generate_game("pick_two_obj_and_place", seed, Wording.NEW) for seed in range(5)]
    assert len(set(games)) == 5
    for hash_seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        assert (
            subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).splitlines() == games
        )


@pytest.mark.parametrize("task_type", TASK_TYPES)
def test_the_gist_has_the_demonstrations_steps_in_their_order(task_type):
    briefing = brief(task_type, Wording.OLD)
    said = [step.split()[0] for step in briefing.gist.split("; ")]
    for shown in briefing.demonstrations:
        verbs = (turn.action.split()[0] for turn in shown.turns)
        done = [verb for verb in verbs if verb not in ("go", "open")]
        assert [verb for verb in said if verb in done] * (1 + ("a second" in briefing.gist)) == done
