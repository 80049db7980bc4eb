import asyncio
import json
import shutil

import pytest

from engine.agent.actor import attach_prompts
from engine.config.options import build_settings
from engine.store.adapters import read_folder
from envs.babyai.briefing import briefing_for
from envs.protocol import Briefing

from commands import objects, sag
from helpers import ALWAYS_RIGHT, reference_model, run_with, worst_error

TINY = "--demos 0 --no-think --device cpu"


@pytest.fixture(scope="module")
def taught(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught") / "my adapter"
    line = (
        f"teach --json --task-type goto --episodes 8 --held-out 2 --epochs 3 --sft-pairs 4 --learning-rate 0.02 {TINY}"
    )
    return folder, objects(sag(line, "--model", tiny(), "--output", folder, "--db", folder.with_name("none.db")))[0]


def test_teaching_improves_held_out_steps(taught):
    _, lesson = taught
    assert lesson["episodes"] == 6
    assert lesson["after"]["steps"] == lesson["before"]["steps"] > 0
    assert lesson["after"]["loss"] < 0.8 * lesson["before"]["loss"]


def test_an_adapter_brings_its_model_and_prompt_settings_and_is_kept_with_the_run(store, tiny, taught, tmp_path):
    folder = shutil.copytree(taught[0], tmp_path / "copy")
    line = "eval --json --episodes 1 --max-steps 2 --sft-every 0 --gate never --device cpu --adapter"
    assert objects(sag(line, folder))[0]["adapter"] == str(folder)
    shutil.rmtree(folder)
    settings = store.run(1).settings
    assert (settings.model, settings.think, settings.demos) == (tiny(), False, 0)
    assert objects(sag(line, "last"))[0]["adapter"] == "1"
    for run in (1, 2):
        assert worst_error(reference_model(tiny(), taught[0]), store.episode(run, 0).steps) < 1e-3
    assert worst_error(reference_model(tiny()), store.episode(1, 0).steps) > 0.1
    assert build_settings({"adapter": taught[0], "demos": 1}).demos == 1


async def test_online_training_goes_on_from_the_starting_adapter(store, taught):
    flags = ALWAYS_RIGHT | {
        "adapter": taught[0],
        "sft_every": 1,
        "sft_steps": 1,
        "sft_pairs": 99,
        "learning_rate": 1e-9,
    }
    (_, second), agent = await run_with(store, **flags | {"episodes": 2})
    assert second.adapter_version == 1
    assert worst_error(reference_model(agent.settings.model, taught[0]), second.steps) < 1e-3


async def test_the_experts_play_is_retold_in_the_actors_own_prompts(store, tiny):
    flags = {"think": False, "task": "test/unlock/1", "max_context": 1000}
    (played,), agent = await run_with(store, model=tiny(), **ALWAYS_RIGHT | flags)
    (expert,), _ = await run_with(store, method="expert", task="test/unlock/1")
    retold = attach_prompts(
        expert, Briefing(briefing_for("unlock").instruction), agent.settings, agent.episode_models().actor
    )
    assert [step.prompt for step in retold.steps] == [step.prompt for step in played.steps]


def test_a_stored_runs_successes_can_be_taught_in_one_go(store, tiny, tmp_path):
    tasks = {"task": ["test/unlock/1", "test/goto/3", "test/goto/5"], "episodes": 3, "max_steps": 3}
    episodes, _ = asyncio.run(run_with(store, model=tiny(), **ALWAYS_RIGHT | tasks))
    won = [episode for episode in episodes if episode.ending == "success"]
    assert 0 < len(won) < 3
    result = sag(f"teach --json --from last --held-out 0 --output {tmp_path}/a")
    assert objects(result)[0]["pairs"] == sum(len(episode.steps) for episode in won)
    assert json.loads(read_folder(tmp_path / "a").config)["base_model_name_or_path"] == tiny()


def test_mistakes_are_refused_with_their_fix(tiny, taught, tmp_path):
    damaged = shutil.copytree(taught[0], tmp_path / "damaged")
    (damaged / "adapter_model.safetensors").write_bytes(b"oops")
    sag("eval --method random --episodes 1")
    refusals = {
        "already exists": ["teach --output", taught[0]],
        "is for testing": ["teach --split test --output", tmp_path / "new"],
        "Leave out --model": ["teach --from 1 --model x --output", tmp_path / "new"],
        "is damaged": ["eval --adapter", damaged],
        "neither a folder": ["eval --adapter nowhere"],
        "has no adapter": ["eval --adapter 1"],
        "starter adapters for": ["eval --env webshop --split starter --adapter starter"],
        "does not fit": [f"eval --episodes 1 --model {tiny('gpt2')} --adapter", taught[0]],
    }
    for words, arguments in refusals.items():
        assert words in sag(*arguments, status=2).stderr
