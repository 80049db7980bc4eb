import pytest

from envs.babyai.actions import ACTIONS
from envs.babyai.briefing import DEMONSTRATIONS_FILE
from envs.babyai.record import TASK_NUMBERS, demonstration_task_ids, record_all
from envs.babyai.tasks import LISTED_NUMBERS, TASK_TYPES
from envs.demonstrations import record_demonstration, save_demonstrations
from envs.errors import RunError


@pytest.mark.parametrize("task_type", TASK_TYPES)
def test_two_demonstrations_of_the_current_type_replay_to_a_win(env, task_type):
    env.reset(f"test/{task_type}/1")
    demonstrations = env.briefing().demonstrations
    assert len(demonstrations) == 2
    for demonstration, task_id in zip(demonstrations, demonstration_task_ids(task_type), strict=True):
        observation = env.reset(task_id)
        assert observation.goal == demonstration.goal
        for turn in demonstration.turns:
            assert observation.text == turn.observation
            observation = env.step(turn.action)
        assert observation.success


def test_the_shipped_file_is_what_the_command_writes(tmp_path):
    save_demonstrations(tmp_path / "fresh.json", record_all())
    assert (tmp_path / "fresh.json").read_text() == DEMONSTRATIONS_FILE.read_text()


def test_no_listed_task_can_be_a_demonstration():
    assert max(max(numbers) for numbers in TASK_NUMBERS.values()) < LISTED_NUMBERS.start


def test_the_instruction_names_every_action(env):
    env.reset("test/goto/1")
    assert all(action in env.briefing().instruction for action in ACTIONS)


def test_an_unfinished_episode_is_not_recorded(env):
    with pytest.raises(RunError, match="did not win test/unlock/1"):
        record_demonstration(env, "test/unlock/1", max_steps=1)
