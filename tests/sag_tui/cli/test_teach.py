import asyncio
import errno
import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
import safetensors.torch
import torch

import sag_tui
from engine.agent.actor import attach_prompts
from engine.config.environment import open_environment
from engine.config.options import build_settings
from engine.core.segments import Pack, Segment
from engine.store.adapters import read_folder
from engine.teaching import rounds as teaching
from engine.teaching.options import build_lesson
from engine.teaching.progress import LessonFile
from engine.training.trainer import Trainer
from envs.babyai.briefing import briefing_for
from envs.protocol import Briefing

from commands import objects, sag
from helpers import ALWAYS_RIGHT, full_pass_logprob, reference_model, run_with, worst_error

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
        assert worst_error(reference_model(tiny(), taught[0]), store.episode(run, 0).steps) < 1e-4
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
    assert worst_error(reference_model(agent.settings.model, taught[0]), second.steps) < 1e-4


@pytest.mark.slow
async def test_the_experts_play_is_retold_in_the_actors_own_prompts(store, tiny):
    flags = {"think": False, "task": "test/unlock/1", "max_context": 1000}
    (played,), agent = await run_with(store, model=tiny(), **ALWAYS_RIGHT | flags)
    (expert,), _ = await run_with(store, method="expert", task="test/unlock/1")
    retold = attach_prompts(
        expert, Briefing(briefing_for("unlock").instruction), agent.settings, agent.episode_models().actor
    )
    assert [step.prompt for step in retold.steps] == [step.prompt for step in played.steps]


@pytest.mark.slow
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
        "Only --role critic": ["teach --tau 0.5 --output", tmp_path / "new"],
        "should be 'actor' or 'critic'": ["teach --role judge --output", tmp_path / "new"],
        "a probability": ["teach --role critic --on-policy 1 --critic expert:2 --output", tmp_path / "new"],
        "more rounds than": ["teach --on-policy 3 --episodes 2 --output", tmp_path / "new"],
        "to go on from": ["teach --resume --output", tmp_path / "new"],
        "is damaged": ["eval --adapter", damaged],
        "neither a folder": ["eval --adapter nowhere"],
        "has no adapter": ["eval --adapter 1"],
        "starter critics for": ["eval --env textworld --critic-adapter starter"],
        "does not fit": [f"eval --episodes 1 --model {tiny('gpt2')} --adapter", taught[0]],
    }
    for words, arguments in refusals.items():
        assert words in sag(*arguments, status=2).stderr


SMALL = {"task_type": "goto", "episodes": 4, "max_steps": 4, "held_out": 0, "sft_pairs": 3, "learning_rate": 0.02}


async def test_a_taught_critic_shares_the_backbone_and_stays_fixed_while_the_actor_learns(store, taught, tmp_path):
    options = SMALL | {"adapter": taught[0], "role": "critic", "on_policy": 2, "held_out": 1, "rationale_tokens": 5}
    lesson = await asyncio.to_thread(sag_tui.teach, output=tmp_path / "critic", critic_recall="actions", **options)
    assert (lesson["role"], lesson["episodes"]) == ("critic", 3)
    flags = {"adapter": taught[0], "critic_adapter": tmp_path / "critic", "gate": "always", "max_steps": 2}
    (episode,), agent = await run_with(store, **flags)
    assert agent.critic is agent.actor
    brought = build_settings(flags)
    assert (brought.critic_recall, brought.rationale_tokens) == ("actions", 5)
    assert worst_error(reference_model(agent.settings.model, taught[0]), episode.steps) < 1e-4

    step, model = episode.steps[0], agent.actor
    trainer = Trainer(model, agent.settings, read_folder(taught[0]), 0)
    await trainer.learn([Pack.of([Segment(step.prompt.tokens, (20, 30), 1)])], 0.1)
    (scored,) = await model.session("critic", 9999).call(step).score(step.critique.prompt, ["drop"])
    of_critic, of_actor = (
        full_pass_logprob(reference_model(model.name, folder), step.critique.prompt.tokens, scored.token_ids)
        for folder in (tmp_path / "critic", taught[0])
    )
    assert scored.logprob == pytest.approx(of_critic, abs=1e-4)
    assert abs(of_critic - of_actor) > 0.01

    # A later run on the same loaded model must not inherit the critic's adapter.
    await agent.activate("critic", None)
    (scored,) = await model.session("critic", 9999).call(step).score(step.critique.prompt, ["drop"])
    plain = full_pass_logprob(reference_model(model.name), step.critique.prompt.tokens, scored.token_ids)
    assert scored.logprob == pytest.approx(plain, abs=1e-4)


@pytest.mark.parametrize("on_policy", [0, 1])
def test_a_critic_goes_on_from_its_own_adapter_and_not_from_the_actors(taught, tmp_path, on_policy):
    options = SMALL | {"adapter": taught[0], "role": "critic", "rationale_tokens": 5}
    sag_tui.teach(output=tmp_path / "first", **options)
    barely = {"critic_adapter": tmp_path / "first", "learning_rate": 1e-7, "on_policy": on_policy}
    sag_tui.teach(output=tmp_path / "second", **options | barely)
    actor, first, second = (
        safetensors.torch.load(read_folder(folder).weights)
        for folder in (taught[0], tmp_path / "first", tmp_path / "second")
    )
    assert max((second[name] - first[name]).abs().max() for name in first) < 1e-3
    assert max((second[name] - actor[name]).abs().max() for name in first) > 0.01


@pytest.mark.parametrize("gate", ["sag", "always"])
def test_a_critic_that_is_being_taught_is_never_outvoted(taught, tmp_path, gate):
    options = {"adapter": taught[0], "role": "critic", "on_policy": 2, "gate": gate}
    assert build_lesson(options, tmp_path / "runs.db")[1].critic_weight == 1


def interrupt(monkeypatch, owner, method, call):
    real, calls = getattr(owner, method), []

    def counted(*given):
        calls.append(1)
        if len(calls) == call:
            raise KeyboardInterrupt
        return real(*given)

    monkeypatch.setattr(owner, method, counted)


@pytest.mark.slow
@pytest.mark.parametrize("role", ["actor", "critic"])
def test_on_policy_examples_are_the_actors_states_with_the_experts_answers(store, tiny, tmp_path, monkeypatch, role):
    common = f"--task-type goto --split train --episodes 1 --max-steps 4 --demos 0 --thought-tokens 3 --model {tiny()}"
    interrupt(monkeypatch, Trainer, "learn", 1)
    sag(f"teach {common} --role {role} --on-policy 1 --output {tmp_path}/a", status=130)
    sag(f"eval {common} --critic expert --gate never")
    played = store.episode(1, 0).steps
    with closing(LessonFile(tmp_path / "a.unfinished.db")) as file:
        (taught,) = file.examples(range(1))
    assert any(step.action != step.expert_action for step in played)
    answers = []
    with closing(open_environment(store.run(1).settings)) as world:
        world.reset(store.episode(1, 0).task.id)
        for step in played:
            answers.append(world.advice().review_action if role == "critic" else step.expert_action)
            world.step(step.action)
    assert [step.action for step in taught.steps] == answers
    last = taught.steps[-1].prompt
    assert all(f"Action: {step.action}" in last.text for step in played[:-1])
    assert last.fragments[-2].text.endswith("Rationale:") if role == "critic" else "Thought:" in last.fragments[-1].text
    assert ("is in my way" in last.fragments[-1].text) == (role == "critic")


@pytest.mark.slow
def test_a_critics_adapter_is_taught_further_while_a_simulated_critic_plays(store, taught, tmp_path, monkeypatch):
    common = "--task-type goto --split train --episodes 1 --max-steps 4 --gate always --critic expert:0.5 --adapter"
    interrupt(monkeypatch, Trainer, "learn", 1)
    lesson = f"teach --role critic --on-policy 1 --held-out 0 --critic-recall turns --output {tmp_path}/a {common}"
    sag(lesson, taught[0], "--critic-adapter", taught[0], status=130)
    sag(f"eval --sft-every 0 {common}", taught[0])
    with closing(LessonFile(tmp_path / "a.unfinished.db")) as file:
        assert file.starting_adapters()["critic"].weights == read_folder(taught[0]).weights
        (examples,) = file.examples(range(1))
    played = store.episode(1, 0).steps
    assert len(played) > 1
    assert [step.observation.text for step in examples.steps] == [step.observation.text for step in played]


@pytest.mark.slow
def test_teaching_goes_on_after_interruptions_to_the_same_adapter(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(teaching, "_CHECKPOINT_SECONDS", 0)
    line = f"teach --json --task-type goto --episodes 4 --max-steps 3 --on-policy 2 --epochs 2 --sft-pairs 2 {TINY}"
    (whole,) = objects(sag(line, "--held-out", 0, "--model", tiny(), "--output", tmp_path / "whole"))
    first = [line, "--held-out", 0, "--model", tiny(), "--output", tmp_path / "cut"]
    again = ["teach --json --resume --output", tmp_path / "cut"]
    for arguments, cut in [
        (first, (LessonFile, "add_examples", 2)),
        (again, (Trainer, "learn", 3)),
        (first, (Trainer, "learn", 4)),
    ]:
        with monkeypatch.context() as patch:
            interrupt(patch, *cut)
            assert "teach --resume --output" in sag(*arguments, status=130).stderr
    assert "no device" in sag(*first, "--device", "cdua", status=2).stderr
    assert "--epochs is not as it was" in sag(*again, "--epochs", 5, status=2).stderr
    with monkeypatch.context() as patch:
        interrupt(patch, Trainer, "learn", 4)
        (resumed,) = objects(sag(*again))
    assert resumed["losses"] == pytest.approx(whole["losses"], abs=1e-5)
    assert resumed["training_tokens"] == whole["training_tokens"]
    torch.testing.assert_close(
        *(safetensors.torch.load(read_folder(tmp_path / name).weights) for name in ("whole", "cut"))
    )
    assert not list(tmp_path.glob("*.unfinished*"))


@pytest.mark.slow
def test_a_full_disk_leaves_no_half_adapter_and_loses_no_training(tiny, tmp_path, monkeypatch):
    def full(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        failed = sag(f"teach --task-type goto --episodes 1 {TINY} --model {tiny()} --output {tmp_path}/a", status=1)
    assert "No space left" in failed.stderr
    assert not list((tmp_path / "a").iterdir())
    interrupt(monkeypatch, Trainer, "learn", 1)
    sag(f"teach --resume --output {tmp_path}/a")
    assert read_folder(tmp_path / "a").weights


WORLD = """
import threading
from sag_tui import Advice, Observation, Task

class World:
    def tasks(self): return [Task(str(number), "walk") for number in range(3)]
    def reset(self, task):
        self.task, self.thread = task, threading.get_ident()
        return Observation("walk", "a room", ("go", "wait"))
    def step(self, action):
        assert self.task != "1", "a broken task"
        return Observation("walk", "outside", (), done=True, success=True)
    def advice(self):
        assert self.thread == threading.get_ident()
        return Advice("go", "On.")
"""


@pytest.mark.slow
def test_a_broken_task_is_skipped_and_named(tiny, tmp_path):
    (tmp_path / "world.py").write_text(WORLD)
    result = sag(f"teach --json --held-out 0 {TINY} --env {tmp_path}/world.py --model {tiny()} --output {tmp_path}/a")
    assert objects(result)[0]["episodes"] == 2
    assert "Skipped 1: World.step() raised AssertionError" in result.stderr


@pytest.mark.slow
def test_resuming_keeps_the_run_and_database_that_were_named_at_the_start(store, tiny, tmp_path, monkeypatch):
    (episode,), _ = asyncio.run(run_with(store, model=tiny(), **ALWAYS_RIGHT))
    with monkeypatch.context() as patch:
        interrupt(patch, Trainer, "learn", 1)
        sag(f"teach --from last --output {tmp_path}/a", status=130)
    sag("eval --method random --episodes 1")
    (lesson,) = objects(sag(f"teach --json --resume --output {tmp_path}/a --db {tmp_path}/other.db"))
    assert lesson["pairs"] == len(episode.steps)
