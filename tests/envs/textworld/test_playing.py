from contextlib import closing
from random import Random

import pytest

from sag_tui import EnvOptions, make_environment

from commands import objects, sag


@pytest.fixture
def world(made):
    with closing(make_environment("textworld", EnvOptions("test", data=made))) as world:
        yield world


def test_the_expert_wins_and_the_text_is_only_the_story(made, store):
    (summary,) = objects(sag("eval --env textworld --method expert --json --data", made))
    assert summary["successes"] == 2
    for episode in (store.episode(1, 0), store.episode(1, 1)):
        first, *later = [*(step.observation.text for step in episode.steps), episode.last_observation.text]
        assert (len(later), first[:2], later[-1].splitlines()[-1]) == (3, "-=", "*** The End ***")
        assert episode.goal not in first
        assert not any(litter in text for text in (first, *later) for litter in ("$$", ">", "\n\n", "=-0/"))


@pytest.mark.parametrize("task", ["1", "2"])
def test_the_expert_takes_over_from_a_wanderer(world, task):
    for seed in range(5):
        seen, draw = world.reset(task), Random(seed)
        for _ in range(6):
            # To eat what the quest needs would leave no way to win.
            detours = [action for action in seen.actions if action != world.advice().action and action[:3] != "eat"]
            seen = world.step(draw.choice(detours))
        for _ in range(10):
            seen = seen if seen.done else world.step(world.advice().action)
        assert seen.success
        assert world.advice() is None


def test_games_side_by_side_play_as_they_do_alone(lay_out, store):
    folder = lay_out({f"copy{number}": 1 + number % 2 for number in range(9)})
    for batch in (1, 8):
        sag(f"eval --env textworld --method random --max-steps 8 --batch {batch} --data", folder)
    alone, together = (
        [[(step.observation, step.action) for step in store.episode(run, number).steps] for number in range(9)]
        for run in (1, 2)
    )
    assert alone == together
    assert all(alone)


def test_the_interpreters_own_commands_do_not_reach_it(made):
    assert "Unknown action 'save'" in sag("play --env textworld --data", made, typed="save\n", status=2).stderr


def test_an_actor_is_taught_on_policy_in_a_flat_folder(made, tiny, tmp_path):
    flags = "--env textworld --on-policy 1 --max-steps 3 --held-out 0 --no-think --device cpu --json"
    (lesson,) = objects(sag(f"teach {flags} --data", made, "--model", tiny(), "--output", tmp_path / "taught"))
    assert (lesson["episodes"], lesson["pairs"]) == (2, 6)


def test_why_finds_a_step_at_which_the_expert_rescues_a_lost_game(made, world):
    sag("eval --env textworld --method random --max-steps 6 --data", made)
    (found,) = objects(sag("why 1 --json"))
    rescued = [episode for episode in found["episodes"] if episode["rescue"]]
    assert rescued
    for episode in rescued:
        world.reset(episode["task"])
        assert [world.step(action) for action in episode["rescue"]["actions"]][-1].success
