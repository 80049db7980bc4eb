import shutil
from pathlib import Path

import pytest

import engine
from engine.config.options import build_settings
from sag_tui.first_run import settings_to_play

from helpers import run_with


@pytest.mark.parametrize("env", ["babyai", "alfworld", "webshop"])
def test_on_a_cpu_sag_starts_with_the_starter_and_says_so(env):
    settings, notice = settings_to_play({"env": env, "device": "cpu"}, None)
    assert settings.task_type == ()
    assert (settings.adapter, settings.model, settings.demos) == ("starter", "HuggingFaceTB/SmolLM2-135M-Instruct", 0)
    assert "starter adapter" in notice
    assert build_settings({"env": env}).adapter is None
    assert settings.critic_adapter == "starter"


def test_the_starters_keep_the_package_under_40_mb():
    files = (Path(engine.__file__).parent / "starters").glob("*/*")
    assert 1e6 < sum(file.stat().st_size for file in files) < 36e6


@pytest.mark.parametrize(
    "given",
    [
        {"adapter": "none"},
        {"model": "HuggingFaceTB/SmolLM2-135M-Instruct"},
        {"method": "cer"},
        {"device": "cuda:1"},
        {"env": "textworld"},
        {},
    ],
)
def test_it_gives_way_to_the_users_choices_and_to_a_card(given, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda program: None if given else f"/usr/bin/{program}")
    assert settings_to_play(given, None) == (build_settings(given), None)


async def test_the_starter_plays_by_itself(store, smol):
    tasks = {"split": "train", "task": ["train/goto/158349", "train/goto/380495"], "episodes": 2, "max_steps": 4}
    episodes, _ = await run_with(store, adapter="starter", gate="never", thought_tokens=48, **tasks)
    # Seven moves, of all three kinds: guessing would match them less than once in 2,000 tries.
    assert [[step.action for step in episode.steps] for episode in episodes] == [
        ["go forward", "turn left", "go forward"],
        ["go forward", "turn left", "go forward", "turn right"],
    ]
    assert [episode.ending for episode in episodes] == ["success"] * 2
    assert all(episode.goal.split()[-1] in episode.steps[0].thought for episode in episodes)


async def test_the_shops_starter_buys_what_it_was_never_taught_to(store, smol):
    goal = {"env": "webshop", "split": "starter_train", "task": "starter_train/105", "max_steps": 5}
    (episode,), _ = await run_with(store, adapter="starter", gate="never", **goal)
    actions = [step.action for step in episode.steps]
    assert (episode.ending, actions[-1]) == ("success", "click[buy now]")
    assert {"click[grey]", "click[7]"} < set(actions)
