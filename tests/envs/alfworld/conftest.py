import json
from contextlib import ExitStack, closing

import pytest

from envs.alfworld import generator
from envs.alfworld.environment import Alfworld
from envs.alfworld.wording import Wording
from envs.protocol import EnvOptions


@pytest.fixture
def open_env(alfworld_installed):
    with ExitStack() as stack:
        yield lambda data, split="train", **options: stack.enter_context(
            closing(Alfworld(EnvOptions(split, data=data, **options)))
        )


@pytest.fixture(scope="session")
def train_env(alfworld_games):
    with closing(Alfworld(EnvOptions("train", data=alfworld_games))) as env:
        yield env


@pytest.fixture(scope="session")
def made_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("made")
    (root / "train").mkdir()
    return root


@pytest.fixture(scope="session")
def made_env(alfworld_installed, made_root):
    """Plays generated games, which load several times faster than real ones."""
    with closing(Alfworld(EnvOptions("train", data=made_root))) as env:
        yield env


@pytest.fixture
def make_game(alfworld_installed, made_root, tmp_path):
    """Writes a generated game for `made_env`, with any of its file's fields replaced, and returns the task id."""

    def make(task_type="pick_and_place_simple", seed=0, wording=Wording.NEW, **fields):
        task_id = generator.write_game(made_root / tmp_path.name, task_type, seed, wording)
        path = made_root / task_id / "game.tw-pddl"
        path.write_text(json.dumps(json.loads(path.read_text()) | fields))
        return task_id

    return make


@pytest.fixture
def follow_advice():
    def follow(env, observation, max_steps=50):
        """The last observation and the advice that led to it, each piece checked on the way."""
        given = []
        while not observation.done and len(given) < max_steps:
            advice = env.advice()
            assert advice is not None
            assert advice == env.advice()
            assert advice.action in observation.actions
            assert len(advice.reason.split()) < 20
            given.append(advice)
            observation = env.step(advice.action)
        return observation, given

    return follow
