"""Faults that must cost one episode at most, and never pass for a finished run."""

import signal
import subprocess
import sys

import pytest

import sag_tui
from engine.core.cost import Bill
from engine.core.records import Origin

from commands import objects, sag
from made_up import add_run, step, won

WORLD = """
import asyncio, sys, time
from sag_tui import Observation, Task
class World:
    def __init__(self): {init}
    def tasks(self): return [Task(str(number), "walk") for number in range(4)]
    def reset(self, task):
        self.task, self.steps = task, 0
        return self.see()
    def step(self, action):
        self.steps += 1
        if self.task == "1" and self.steps == 2: {fault}
        return self.see()
    def see(self): return Observation("walk", {text}, ("go", "wait"), success=self.steps == 3)
    def close(self): {close}
"""
ALL = "--task 0,1,2,3 --json --env"


@pytest.fixture
def world(tmp_path):
    def write(fault="pass", text="'A room.'", init="pass", close="pass"):
        path = tmp_path / "world.py"
        path.write_text(WORLD.format(fault=fault, text=text, init=init, close=close))
        return path

    return write


def endings(store):
    return [episode.ending for episode in store.episodes(1)]


@pytest.mark.slow
@pytest.mark.parametrize("text", ["'A room.'", "str(time.time_ns())"], ids=["steady", "varying"])
@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ("raise TimeoutError('once')", "TimeoutError"),
        ("sys.exit(0)", "tried to end the process"),
        ("raise asyncio.CancelledError", "CancelledError"),
        ("raise OSError('caf\\udce9')", "caf"),
    ],
)
def test_a_fault_costs_its_own_episode(store, world, text, fault, told):
    result = sag(f"eval --method random {ALL}", world(fault, text))
    assert endings(store) == ["success", "error", "success", "success"]
    assert told in store.episode(1, 1).error and "--retry-errors" in result.stderr


@pytest.mark.parametrize("where", ["init", "close"])
def test_an_exit_outside_an_episode_is_a_failure(world, where):
    assert "exit(0)" in sag(f"eval --method random {ALL}", world(**{where: "sys.exit(0)"}), status=1).stderr


def test_an_interrupted_episode_of_a_varying_world_begins_again(store, world):
    path = world(text="str(time.time_ns())")
    decisions = sag_tui.step_through(env=str(path), method="random", task="0,1,2,3")
    next(decisions), next(decisions), decisions.close()
    assert endings(store) == ["interrupted"]
    assert sag_tui.evaluate(resume=1)["successes"] == 4


@pytest.mark.slow
def test_failed_episodes_are_played_again_once_the_cause_is_mended(store, world, tmp_path):
    path = world(f"open({str(tmp_path / 'mended')!r}).close()")
    sag(f"eval --method random {ALL}", path)
    assert sag_tui.evaluate(resume=1, retry_errors=True)["errors"] == 1
    (tmp_path / "mended").touch()
    assert objects(sag("eval --resume 1 --json"))[0]["errors"] == 1
    sag("eval --resume 1 --retry-errors")
    sag(f"eval --method random {ALL}", path)
    assert [step | {"run": 2} for step in sag_tui.steps(1)] == list(sag_tui.steps(2))
    assert "Add --resume" in sag("eval --retry-errors", status=2).stderr


def notes():
    return [(note["episode"], note["step"], note["text"]) for note in objects(sag("note 1 --json"))[0]["notes"]]


def test_a_note_goes_back_on_its_step_after_each_retry(store, world, tmp_path):
    sag(f"eval --method random {ALL}", world(f"open({str(tmp_path / 'mended')!r}).close()"))
    sag("note 1 --episode 1 --step 0", "An hour of analysis.")
    written = store.annotation_rows(1)
    assert sag_tui.evaluate(resume=1, retry_errors=True)["errors"] == 1
    assert store.annotations(1, 1) == {0: "An hour of analysis."}
    (tmp_path / "mended").touch()
    assert sag_tui.evaluate(resume=1, retry_errors=True)["errors"] == 0
    assert (store.annotations(1, 1), store.annotation_rows(1)) == ({0: "An hour of analysis."}, written)


def test_a_note_says_so_when_its_episode_begins_again_and_differs(store, world):
    decisions = sag_tui.step_through(env=str(world(text="str(time.time_ns())")), method="random", task="0")
    next(decisions), next(decisions), decisions.close()
    sag("note 1 --episode 0 --step 0", "Odd.")
    action = store.episode(1, 0).steps[0].action
    sag("eval --resume 1")
    assert notes() == [(0, 0, f'On step 0 of an earlier play ("{action}"): Odd.')]


def test_notes_wait_for_their_episode_and_those_past_its_new_end_go_on_its_last_step(store):
    run = store.run(add_run(store, [won(step(), step(), step())]))
    before = store.episode(1, 0)
    for number, text in enumerate("abc"):
        store.annotate(1, 0, number, text)
    store.forget_episodes(run, [0])
    assert notes() == [(0, 0, "a"), (0, 1, "b"), (0, 2, "c")]
    again = store.add_episode(1, before.task, before.steps[0].observation, 0)
    for one, ending in zip(before.steps, [None, "success"], strict=False):
        store.add_step(again, one, one.observation, ending)
    assert notes() == [(0, 0, "a"), (0, 1, f'b\nOn step 2 of an earlier play ("{before.steps[2].action}"): c')]


def test_an_episode_that_has_a_fork_is_not_played_again(store, world):
    sag(f"eval --method random {ALL}", world("1 / 0"))
    assert store.add_fork(store.run(1).settings, {}, store.episode(1, 1), 0).origin == Origin(1, 1, 0)
    assert "Run 2 rests on" in sag("eval --resume 1 --retry-errors", status=2).stderr
    assert store.run(1).status == "finished"


def test_money_spent_on_a_forgotten_episode_still_counts(store):
    run = store.run(add_run(store, [won(step(tokens=30)), won(step(tokens=5))], method="react", model="api:m"))
    store.add_to_bill(run.id, "episodes", "actor", Bill(35, 0))
    store.forget_episodes(run, [0])
    assert (len(store.episodes(run.id)), store.bills(run.id)["actor"].prompt_tokens) == (1, 35)


@pytest.mark.slow
def test_an_overlong_observation_costs_one_episode_until_there_is_room(store, world, tiny):
    path = world(text="'word ' * (300 if (self.task, self.steps) == ('1', 1) else 1)")
    sag(f"eval --method scored --no-think --device cpu --max-context 400 --model {tiny()} {ALL}", path)
    assert endings(store) == ["success", "error", "success", "success"]
    assert "--max-context is 400" in sag("eval --resume 1 --retry-errors --max-context 300", status=2).stderr
    sag("eval --resume 1 --retry-errors --max-context 2000")
    assert endings(store) == ["success"] * 4
    with store._db.conn as db:
        db.execute("UPDATE steps SET dropped_turns = 1")
    assert "--max-context is 2000" in sag("eval --resume 1 --max-context 3000", status=2).stderr


def test_a_context_that_no_task_fits_is_bad_input(store, world, tiny):
    path = world(text="'word ' * 300")
    told = sag(f"eval --method scored --device cpu --max-context 64 --model {tiny()} {ALL}", path, status=2).stderr
    assert "raise --max-context" in told and endings(store) == ["error"] * 3


@pytest.mark.slow
def test_a_signal_stops_a_run_whose_world_hangs_and_will_not_close(store, world):
    path = world("print('stuck', flush=True); time.sleep(999)", close="time.sleep(999)")
    line = [sys.executable, "-m", "sag_tui", *f"eval --method random {ALL}".split(), path]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "stuck\n" in process.stderr
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert endings(store) == ["success", "interrupted"]
