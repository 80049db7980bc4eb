import json
import shutil
import subprocess
from pathlib import Path

import pytest

from commands import COMMAND, objects, sag
from inspecting import inspecting, live

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "guess.py"


@pytest.mark.parametrize("name", ["doors.py", "guess.py", "noisy.py"])
def test_the_docs_show_the_example_as_it_is(name):
    assert EXAMPLE.with_name(name).read_text() in (ROOT / "docs" / "worlds.md").read_text()


@pytest.mark.slow
def test_the_example_runs_through_eval_and_learns(tiny):
    flags = "--gate always --critic expert --no-think --sft-every 5 --sft-steps 1 --device cpu --json"
    (summary,) = objects(sag(f"eval {flags} --env", EXAMPLE, "--model", tiny()))
    assert (summary["successes"], summary["updates"]) == (9, 1)


@pytest.mark.slow
async def test_the_example_runs_in_the_inspector_and_replays_once_its_file_is_gone(tiny, tmp_path):
    world = shutil.copy(EXAMPLE, tmp_path / "My World.py")
    async with inspecting(live(env=f"{world}:Guess", task="7", model=tiny(), gate="always", critic="expert")) as person:
        await person.sees("Task: find the number", "lowest left: 1", "guess 9")
        await person.press("r")
        await person.sees("Success in 2 steps")
    world.unlink()
    async with inspecting(lambda app: app.browse("last")) as person:
        await person.press("enter")
        await person.sees("0 ▸ guess 5")


@pytest.mark.slow
def test_a_module_in_the_users_own_envs_package_that_prints(tmp_path):
    (tmp_path / "envs").mkdir()
    (tmp_path / "envs" / "mine.py").write_text(EXAMPLE.read_text() + "\nprint('hello')\n")
    line = [COMMAND, "eval", "--env", "envs.mine:Guess", "--method", "expert", "--json"]
    assert json.loads(subprocess.check_output(line, cwd=tmp_path))["successes"] == 9


def test_a_class_that_the_file_only_imports_is_not_taken_for_its_environment(tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "plain_guess.py")
    (tmp_path / "short.py").write_text(
        "from plain_guess import Guess\nclass Short(Guess):\n    def tasks(self): return super().tasks()[:2]\n"
    )
    assert objects(sag("eval --method expert --json --env", tmp_path / "short.py"))[0]["successes"] == 2


def test_advice_may_fill_a_blank(tmp_path):
    offers_little = EXAMPLE.read_text().replace("text, actions,", "text, actions[:1], blank=('guess ', ''),")
    (tmp_path / "world.py").write_text(offers_little)
    assert objects(sag("eval --method expert --json --env", tmp_path / "world.py"))[0]["successes"] == 9


UNDECODABLE = """
import os
from sag_tui import Advice, Briefing, Observation, Task
NAME = os.fsdecode(b"caf\\xe9")
class Files:
    def tasks(self): return [Task(NAME, NAME)]
    def reset(self, task): return self.see(won=False) if task == NAME else None
    def step(self, action): return self.see(won=action == NAME)
    def see(self, won): return Observation(NAME, NAME, ("wait", NAME), success=won, world={NAME: [NAME]})
    def advice(self): return Advice(NAME, NAME)
    def briefing(self): return Briefing(NAME)
"""


def test_lone_surrogates_are_spelled_out_and_the_environment_gets_its_own_back(store, tiny, tmp_path):
    (tmp_path / "files.py").write_text(UNDECODABLE)
    sag("eval --gate always --critic expert --no-think --device cpu --env", tmp_path / "files.py", "--model", tiny())
    episode, name = store.episode(1, 0), r"caf\udce9"
    (step,) = episode.steps
    assert (episode.ending, episode.task.id, episode.goal, step.action) == ("success", name, name, name)
    assert step.observation.world == {name: [name]}


@pytest.mark.slow
async def test_a_large_world_with_a_built_in_kind_and_its_own_shape_is_shown_as_facts(tmp_path):
    world = "world={'kind': 'grid', 'cells': [[0] * 100] * 100}"
    (tmp_path / "world.py").write_text(EXAMPLE.read_text().replace("world=world", world))
    async with inspecting(live(env=str(tmp_path / "world.py"), method="expert")) as person:
        await person.sees("kind: grid", "cells: [[0, 0")


def test_an_entry_point(tmp_path, monkeypatch):
    shutil.copy(EXAMPLE, tmp_path / "guess_plugin.py")
    (record := tmp_path / "plugin-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[sag_tui.environments]\nguess = guess_plugin:Guess\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert objects(sag("eval --env Guess --method expert --json"))[0]["successes"] == 9
    assert "Did you mean 'guess'" in sag("eval --env gues", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("good", "bad", "status", "message"),
    [
        ("def reset(", "def restart(", 2, "Guess has no reset method"),
        ("def step(", "def move(", 2, "0 classes with a step method"),
        ("id=str(secret)", "id=secret", 2, "Guess.tasks() must return a list of at least one Task"),
        ("id=str(secret)", "id='1'", 2, "ids all differ"),
        ('self.observe("I have a number in mind.")', '"Hello"', 2, "Guess.reset() must return Observation, not str"),
        ("goal, text, actions,", "goal, text, (),", 2, "at least one action"),
        ("goal, text, actions,", "goal, text, 'guess 1',", 2, "actions as a list"),
        ("goal, text, actions,", "goal, text, actions * 2,", 2, "without repeats"),
        ("goal, text, actions,", "goal, text, tuple(map(str, range(2001))),", 2, "at most 2,000 actions"),
        ("goal, text, actions,", "goal, text * 10**5, actions,", 2, "at most 1,000,000 characters"),
        ("world=world", "world={'self': self}", 2, "JSON object"),
        ("world=world", "world={'distance': float('inf')}", 2, "JSON object"),
        ("world=world", "world={'map': 'x' * 10**6}", 2, "a world of at most 1,000,000 characters"),
        ("world=world", "world={'cells': [[[[0] * 1000] * 1000] * 1000] * 1000}", 2, "a world of at most"),
        ("world=world", "world=[1, 2]", 2, "JSON object"),
        ("reward=float(won)", "reward=float('nan')", 2, "a finite reward, not nan"),
        ("world=world", "blank='say[]'", 2, "a blank of two strings"),
        ('Advice(f"guess ', 'Advice(f"Guess ', 2, "Guess.advice() must return an offered action, not 'Guess 5'"),
        ('f"It is from {self.low} to {self.high}."', "self", 2, "Advice(action, reason), both strings"),
        ("def advice(self)", "def advice(self, level)", 1, "Guess.advice() raised TypeError"),
        ('int(action.removeprefix("guess "))', "int(action)", 1, "Guess.step() raised ValueError at world.py:17"),
        ("HIGHEST = 9", "import no_such_package", 2, "No module named 'no_such_package'"),
    ],
)
def test_a_faulty_environment_is_told_which_part_is_broken(tmp_path, good, bad, status, message):
    (tmp_path / "world.py").write_text(EXAMPLE.read_text().replace(good, bad))
    assert message in sag("eval --method random --env", tmp_path / "world.py", status=status).stderr
