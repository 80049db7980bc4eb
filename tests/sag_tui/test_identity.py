"""Runs that were made of other code, values, prompts or tasks are not averaged, paired, resumed or called the same."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from threading import Lock

import numpy as np
import pytest

import sag_tui
from engine.agent.agent import load_agent
from engine.config.environment import open_environment
from engine.core.events import Driver
from engine.core.records import Origin
from engine.run.branch import play_fork
from engine.run.variant import fork_settings
from envs.fingerprint import fingerprint

from commands import COMMAND, sag

WORLD = """
import os
from pathlib import Path
from sag_tui import Advice, Briefing, Observation, Task
from walk_rules import length

PACE = int(os.environ.get("PACE", 1))
HERE = str(Path(__file__).parent)

class Walk:
    def tasks(self): return [Task(str(number), "walk") for number in range(4)]
    def reset(self, task):
        self.task, self.at = task, 0
        if task == os.environ.get("BROKEN"): raise OSError("down")
        return self.see()
    def step(self, action):
        from walk_parts.deep.late import BONUS
        self.at += PACE + BONUS
        return self.see()
    def see(self):
        goal, place = os.environ.get("GOAL", "walk"), os.environ.get("PLACE", "road")
        return Observation(goal, f"On a {place}.", ("go", "run"), success=self.at >= length())
    def advice(self): return Advice("go", "On.")
    def briefing(self):
        with open(Path(HERE) / "log.txt", "a") as log: log.write("asked")
        return Briefing((Path(HERE) / "prompts" / "walk.txt").read_text())
"""
FILES = {
    "walk.py": WORLD,
    "walk_rules.py": "def length(): return 2\n",
    "walk_parts/deep/late.py": "BONUS = 0\n",
    "prompts/walk.txt": "Walk on.",
    "unrelated.py": "",
    "ask.py": "from walk_level import LEVEL\ndef gate(step, history): return LEVEL\n",
    "walk_level.py": "LEVEL = 0.0\n",
}
CHANGES = ["walk.py", "walk_rules.py", "walk_parts/deep/late.py", "prompts/walk.txt", "PACE", "GOAL", "PLACE"]
WALK = {"env": "walk.py", "method": "random", "task": "0,1,2,3"}


@pytest.fixture(autouse=True)
def change(tmp_path, monkeypatch):
    """Writes the project, and gives a way to edit one of its files or to set a variable."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)

    def edit(name):
        if name in FILES:
            Path(name).write_text(FILES[name] + "\n# edited\n")
        else:
            monkeypatch.setenv(name, "2")

    yield edit
    for name in [name for name in sys.modules if name.startswith("walk_")]:
        del sys.modules[name]


@pytest.fixture
def scored(tiny):
    flags = {"model": tiny(), "think": False, "device": "cpu", "sft_every": 0, "critic": "expert"}
    return WALK | flags | {"method": "sag"}


def stopped(**options):
    for decision in sag_tui.step_through(**options):
        if decision.record["episode"] == 2:
            break


def compared(*runs):
    """Whether they are averaged, how many tasks a report and a diff pair, and whether the diff finds nothing."""
    report = sag_tui.report(*runs)
    found = sag_tui.diff(*runs)
    nothing = not (found["versions"] or found["data"])
    return bool(report["seeds"]), report["pairs"][0]["tasks"], len(found["tasks"]), nothing


@pytest.mark.parametrize("what", [*CHANGES, "unrelated.py"])
def test_runs_of_a_changed_world_are_not_compared(change, what):
    sag_tui.evaluate(**WALK)
    change(what)
    sag_tui.evaluate(**WALK, seed=1)
    same = what == "unrelated.py"
    assert compared(1, 2) == (same, 4 * same, 4 * same, same)
    kinds = {warning["kind"] for warning in sag_tui.report(1, 2)["warnings"]}
    assert kinds >= {"different_sources", "different_tasks"} or (same and not kinds)
    parts = sag_tui.report(2, reference=1)["runs"][0]["by_difficulty"]
    assert parts["easy"]["episodes"] + parts["hard"]["episodes"] == 4 * same


@pytest.mark.parametrize("what", CHANGES)
def test_a_changed_world_is_not_resumed_until_it_is_put_back(change, what, monkeypatch):
    stopped(**WALK)
    change(what)
    said = " ".join(sag("eval --resume 1", status=2).stderr.split())
    assert (Path(what).name if what in FILES else "values" if what == "PACE" else "first observation") in said
    Path(what).write_text(FILES[what]) if what in FILES else monkeypatch.delenv(what)
    sag("eval --resume 1 --env walk.py --method random")
    assert sag_tui.runs()[0]["successes"] == 4


@pytest.mark.slow
def test_another_process_in_another_folder_finds_it_unchanged(tmp_path):
    stopped(**WALK)
    subprocess.run([COMMAND, "eval", "--resume", "1"], cwd=tmp_path / "prompts", check=True)


async def test_a_changed_world_is_neither_forked_nor_searched(change, store):
    sag_tui.evaluate(**WALK, max_steps=1)
    change("walk_rules.py")
    settings = fork_settings(store, 1)
    with pytest.raises(sag_tui.BadInputError, match="has changed"):
        await play_fork(Origin(1, 0, 0), load_agent(settings), open_environment(settings), store, Driver())
    with pytest.raises(sag_tui.BadInputError, match="has changed"):
        sag_tui.why(1)
    assert len(store.runs()) == 1


@pytest.mark.slow
def test_a_sweep_does_not_take_a_finished_run_of_another_world_for_its_own(change):
    Path("s.toml").write_text('env = "walk.py"\nmethod = "random"\n[grid]\nseed = [0, 1]\n')
    sag("sweep s.toml")
    sag("sweep s.toml")
    assert compared(1, 2) == (True, 4, 4, True)
    change("walk_rules.py")
    assert "walk_rules.py" in sag("sweep s.toml", status=2).stderr


def test_a_module_that_is_edited_is_played_as_it_is_now():
    sag_tui.evaluate(**WALK)
    Path("walk_rules.py").write_text("def length(): return 10\n")
    assert sag_tui.evaluate(**WALK)["steps"] == 40


@pytest.mark.slow
def test_a_file_that_is_edited_while_a_run_opens_its_copies_stops_it():
    Path("walk.py").write_text(WORLD + "\nPath(__file__).write_text(Path(__file__).read_text() + '#')\n")
    assert "has changed" in sag("eval --env walk.py --method random --batch 2", status=2).stderr


def test_an_episode_that_never_began_is_paired_as_a_loss(monkeypatch):
    sag_tui.evaluate(**WALK)
    monkeypatch.setenv("BROKEN", "1")
    sag_tui.evaluate(**WALK, seed=1)
    assert compared(1, 2) == (True, 4, 4, True)
    assert sag_tui.report(1, 2)["pairs"][0]["lost"] == 1


def test_a_world_that_draws_from_the_seed_is_averaged_over_seeds_but_not_paired():
    Path("walk.py").write_text("import random\n" + WORLD.replace("{place}", "{random.random()}"))
    for seed in (0, 1):
        sag_tui.evaluate(**WALK, seed=seed)
    assert compared(1, 2) == (True, 0, 0, False)


def test_a_gymnasium_id_counts_by_its_arguments_and_its_entry_point():
    import gymnasium

    doors = (Path(__file__).parents[2] / "examples/doors.py").read_text().partition("gymnasium.register")[0]
    Path("walk_doors.py").write_text(doors + "    def __init__(self, level): pass\n")
    sys.path.append(str(Path.cwd()))
    for level, edit in [(1, ""), (1, ""), (2, ""), (1, "# edited")]:
        Path("walk_doors.py").write_text(Path("walk_doors.py").read_text() + edit)
        gymnasium.registry.pop("Levels-v0", None)
        gymnasium.register("Levels-v0", "walk_doors:Doors", kwargs={"level": level})
        sag_tui.evaluate(env="gym:Levels-v0", method="random", episodes=3)
    assert [compared(1, run)[1] for run in (2, 3, 4)] == [3, 0, 0]


@pytest.mark.slow
def test_gates_that_import_other_code_are_paired_but_not_averaged_or_resumed(scored, change):
    stopped(**scored, gate="ask.py:gate")
    sag_tui.evaluate(**scored, gate="ask.py:gate", seed=1)
    change("walk_level.py")
    sag_tui.evaluate(**scored, gate="ask.py:gate", seed=2)
    assert compared(2, 3) == (False, 4, 4, False)
    assert "gate.walk_level.py" in sag("diff 2 3").stdout
    for line in ("eval --resume 1", "eval --resume 2 --gate ask.py:gate"):
        assert "walk_level.py" in sag(line, status=2).stderr


def at_level(step, history, level):
    return level


@pytest.mark.slow
def test_a_run_goes_on_only_with_the_arguments_that_were_bound(scored):
    stopped(**scored, gate=partial(at_level, level=0.0))
    with pytest.raises(sag_tui.BadInputError, match="bound"):
        sag_tui.evaluate(resume=1, gate=partial(at_level, level=1.0))
    assert sag_tui.evaluate(resume=1, gate=partial(at_level, level=0.0))["critic_calls"] == 0


def test_a_prompt_file_counts_by_its_text(scored):
    Path("say.txt").write_text("Walk.")
    stopped(**scored, instruction="say.txt")
    Path("say.txt").rename("moved.txt")
    Path("say.txt").write_text("Run.")
    assert "does not hold" in sag("eval --resume 1 --instruction say.txt", status=2).stderr
    assert "does not hold" in sag("eval --resume 1 --critic-prompt say.txt", status=2).stderr
    sag("eval --resume 1 --instruction moved.txt")


class Gate:
    def __init__(self, level):
        self.level, self.lock, self.seen = level, Lock(), []

    def __call__(self, step, history):
        self.seen.append(step)
        return self.level


def in_a_script(level):
    names = {"__name__": "__main__", "LEVELS": {"high": level}, "seed": object()}
    exec(
        "from random import random\n"
        "def part(): return LEVELS['high'] * random()\n"
        "def gate(step, history): return part()",
        names,
    )
    return names["gate"]


def with_weights(level):
    import torch

    layer = torch.nn.Linear(2, 1, bias=False, dtype=torch.bfloat16)
    torch.nn.init.constant_(layer.weight, level)
    return lambda step, history: layer is None


@pytest.mark.parametrize(
    "make",
    [
        lambda level: lambda step, history: level,
        lambda level: lambda step, history, level=level: level,
        lambda level: partial(at_level, level={"verbs": {"go", "run"}, "at": [level]}),
        lambda level: partial(at_level, level=np.full(5000, level)),
        lambda level: [lambda step, history: 10, lambda step, history: 20][level - 1],
        lambda level: Gate(level).__call__,
        Gate,
        in_a_script,
        with_weights,
    ],
    ids=["closure", "default", "nested", "array", "one line", "method", "instance", "script", "tensor"],
)
def test_a_function_counts_by_what_is_bound_to_it_and_not_by_what_it_logs(make):
    gate = make(1)
    before = fingerprint(gate)
    gate({}, [])
    assert before == fingerprint(gate) == fingerprint(make(1)) != fingerprint(make(2))
