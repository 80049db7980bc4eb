import asyncio
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import sag_tui
from engine.agent.agent import load_agent
from engine.config.environment import open_environment
from engine.core.events import Acted, Choose, Driver
from engine.core.records import Origin
from engine.run.branch import play_fork
from engine.run.variant import fork_settings
from engine.store.liveness import run_lock
from envs.babyai.environment import BabyAI
from envs.errors import BadInputError, RunError, RunHaltedError

from commands import objects, sag
from helpers import result_of, run_with
from inspecting import inspecting, live

KILLER = Path(__file__).parents[2] / "support/killed_again_and_again.py"


def episodes_of(store, run):
    return [store.episode(run, summary.number) for summary in store.episodes(run)]


class StopAfter(Driver):
    def __init__(self, steps):
        self.steps = steps

    async def notice(self, event):
        self.steps -= isinstance(event, Acted)
        if not self.steps:
            raise RunHaltedError("Stop.")


@pytest.fixture
def stopped(store):
    with pytest.raises(RunHaltedError):
        asyncio.run(run_with(store, StopAfter(7), method="random", episodes=4, max_steps=5, name="stopped"))


@pytest.mark.slow
def test_a_run_killed_twenty_times_ends_as_if_it_never_was(store, tiny):
    import safetensors.torch
    import torch

    options = "--task-type goto --episodes 18 --max-steps 7 --demos 0 --thought-tokens 2 --device cpu --gate random:0.9"
    options += f" --critic expert:0.9 --sft-every 2 --sft-steps 3 --sft-pairs 2 --learning-rate 0.01 --model {tiny()}"
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    lives = subprocess.run(
        [sys.executable, KILLER, "20", *options.split()], capture_output=True, text=True, env=one_thread
    )
    assert lives.returncode == 0, lives.stderr
    assert lives.stdout.count("Training") >= 4

    sag(f"eval {options} --batch 1")
    assert result_of(episodes_of(store, 1)) == result_of(episodes_of(store, 2))
    assert (store.run(1).status, len(store.updates(1))) == ("finished", len(store.updates(2)))
    torch.testing.assert_close(
        *(safetensors.torch.load(store.last_adapter(run).weights) for run in (1, 2)), atol=1e-4, rtol=0
    )
    assert store.query("PRAGMA integrity_check") == [{"integrity_check": "ok"}]


@pytest.mark.slow
def test_resuming_keeps_the_stored_steps_and_totals_cover_the_whole_run(store, stopped):
    before = episodes_of(store, 1)
    assert before[-1].ending == "interrupted" and before[-1].steps
    (resumed,) = objects(sag("eval --json --resume stopped --method RANDOM --max-steps 5 --batch 2"))
    (whole,) = objects(sag("eval --json --method random --episodes 4 --max-steps 5"))
    assert (resumed["run"], resumed["status"], resumed["steps"]) == (1, "finished", whole["steps"])
    assert result_of(episodes_of(store, 1)) == result_of(episodes_of(store, 2))
    assert objects(sag("eval --json --resume stopped")) == [resumed]


@pytest.mark.slow
@pytest.mark.parametrize("change", ["--seed 1", "--order-seed 0", "--tau 0.5", "--episodes 5", "--model other"])
def test_a_setting_that_would_change_the_experiment_is_refused_by_name(store, stopped, change):
    assert f"{change.split()[0]} is " in sag(f"eval --resume 1 {change}", status=2).stderr
    assert store.run(1).status == "interrupted"


def test_two_processes_cannot_play_one_run(store, stopped):
    with run_lock(store.path, 1):
        assert "another process" in sag("eval --resume 1", status=2).stderr
    sag("eval --resume 1")


def test_another_name_is_refused(stopped):
    assert "runs rename" in sag("eval --resume 1 --name other", status=2).stderr


def test_other_tasks_are_refused(stopped, monkeypatch):
    tasks = BabyAI.tasks
    monkeypatch.setattr(BabyAI, "tasks", lambda self: [replace(task, type="other") for task in tasks(self)])
    assert "other tasks than run 1" in sag("eval --resume 1", status=2).stderr


@pytest.mark.slow
def test_a_changed_world_is_refused_until_its_episode_may_begin_again(store, stopped, monkeypatch):
    step = BabyAI.step
    monkeypatch.setattr(BabyAI, "step", lambda *arguments: replace(step(*arguments), text="Fog."))
    assert "no longer reproduces step 1" in sag("eval --resume 1", status=1).stderr
    assert objects(sag("eval --resume 1 --retry-errors --json"))[0]["episodes"] == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        "UPDATE runs SET fork_run = 1, fork_episode = 0, fork_step = 0",
        "UPDATE episodes SET task = 'test/goto/999' WHERE episode = 0",
        "UPDATE episodes SET adapter_version = 1",
    ],
    ids=["a fork", "tasks out of order", "an episode left under another adapter"],
)
def test_what_only_the_inspector_makes_is_refused(store, stopped, change):
    with store._db.conn as db:
        db.execute(change)
    assert "no benchmark run" in sag("eval --resume 1", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("role", ["actor", "critic"])
async def test_another_revision_of_a_model_is_neither_resumed_nor_forked(store, tiny, role):
    with pytest.raises(RunHaltedError):
        await run_with(store, StopAfter(1), model=tiny(), think=False)
    with store._db.conn as db:
        db.execute(f"UPDATE runs SET provenance = json_set(provenance, '$.{role}.revision', 'abc')")
    with pytest.raises(BadInputError, match="used revision abc"):
        sag_tui.evaluate(resume=1)
    settings = fork_settings(store, 1)
    with pytest.raises(BadInputError, match="used revision abc"):
        await play_fork(Origin(1, 0, 0), load_agent(settings), open_environment(settings), store, Driver())
    assert len(store.runs()) == 1


@pytest.mark.slow
async def test_a_run_that_is_open_in_the_inspector_is_refused(store):
    async with inspecting(live(method="random")):
        with pytest.raises(BadInputError, match="another process"):
            sag_tui.evaluate(resume=1)
    assert sag_tui.evaluate(resume=1)["status"] == "finished"


def test_a_steered_run_is_not_resumed(store):
    class Steering(StopAfter):
        async def steer_action(self, step):
            return Choose("turn left")

    with pytest.raises(RunHaltedError):
        asyncio.run(run_with(store, Steering(9), method="random"))
    assert "steered" in sag("eval --resume 1", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("faults", "errors"), [({3}, 0), ({3, 4}, 1)])
def test_an_environment_that_breaks_gets_a_second_try_and_then_counts_as_a_failure(store, monkeypatch, faults, errors):
    line, step, calls = "eval --json --method random --episodes 3 --max-steps 4 --task-type unlock", BabyAI.step, []

    def flaky(self, action):
        calls.append(action)
        if len(calls) in faults:
            raise RunError("The worker died.")
        return step(self, action)

    sag(line)
    monkeypatch.setattr(BabyAI, "step", flaky)
    result = sag(line)
    assert (objects(result)[0]["episodes"], objects(result)[0]["errors"]) == (3, errors)
    assert ("The worker died." in result.stderr) == bool(errors)
    assert result_of(episodes_of(store, 2))[errors:] == result_of(episodes_of(store, 1))[errors:]


@pytest.mark.slow
def test_a_full_disk_stops_the_run_with_a_sound_database_that_can_be_resumed(store, monkeypatch):
    connect, line = sqlite3.connect, "eval --json --method random --episodes 12"

    def on_a_small_disk(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 60")
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", on_a_small_disk)
        assert "disk is full" in sag(line, status=1).stderr
    with closing(connect(store.path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    sag("eval --resume 1")
    sag(line)
    assert result_of(episodes_of(store, 1)) == result_of(episodes_of(store, 2))
