"""A user's gate, critic and instruction, and asking when stuck."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

import sag_tui
from engine.agent.agent import load_agent
from engine.config.environment import open_environment
from engine.core.events import Driver
from engine.core.records import Origin
from engine.run.branch import play_fork
from engine.run.variant import fork_settings

from commands import objects, sag
from scripted import GUESS

IDEAS = Path(GUESS).with_name("ideas.py")
OWN = """\
def even(step, history):
    assert "expert_action" not in step and all("expert_action" not in past for past in history)
    assert [past["step"] for past in history] == list(range(step["step"])) and step["action"] is None
    return step["step"] % 2 == 0

def lateness(step, history):
    return 10 * len(history) - 25 + int(step["task"]) / 10

def count(step, history):
    return f"guess {sum(bool(past['critic']) for past in history) + 1}", "[b]counting[/b]"

def broken(step, history):
    return helper(step)

def helper(step):
    return 1 / (step["step"] - 1) > 0

def level(step, history):
    return 1

def shouting(step, history):
    return "GUESS 1"

def wordy(step, history):
    return ["yes"]
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "Mine.py").write_text(OWN)
    return path


@pytest.fixture
def guess(tiny):
    def play(flags, status=0):
        return sag(
            f"eval --env {GUESS} --no-think --device cpu --sft-every 0 --json {flags} --model", tiny(), status=status
        )

    play.options = {"env": GUESS, "model": tiny(), "think": False, "device": "cpu", "sft_every": 0, "max_steps": 4}
    return play


@pytest.mark.slow
@pytest.mark.parametrize("batch", [1, 8])
def test_they_decide_and_the_run_is_read_without_their_file(own, guess, store, batch):
    (run,) = objects(guess(f"--gate Mine.py:even --critic Mine.py:count --max-steps 5 --batch {batch}"))
    assert store.run(1).provenance["functions"]["gate"]["sha256"] == hashlib.sha256(own.read_bytes()).hexdigest()
    own.unlink()
    steps = objects(sag("export 1"))
    asked = [step for step in steps if step["step"] % 2 == 0]
    assert [step for step in steps if step["critic"]] == asked and run["critic_calls"] == len(asked) > 9
    assert all(step["action"] == f"guess {step['step'] // 2 + 1}" and step["gate_reason"] == "rule" for step in asked)
    assert run["episodes"] == 9 and "Mine.py:even" in sag("report 1").stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "kind", "words"),
    [
        ("--gate Mine.py:level --critic expert --tau 1 --max-steps 4", "gate_never_opens", "a lower --tau"),
        ("--gate Mine.py:level --critic expert --critic-budget 0.9 --cooldown 9 --max-steps 4", "budget_missed", "90%"),
        ("--gate always --critic Mine.py:shouting", "critic_unanswered", "'GUESS 1'"),
    ],
)
def test_a_gate_or_a_critic_that_does_nothing_is_warned_of(own, guess, flags, kind, words):
    assert words in guess(f"--max-steps 2 {flags}").stderr
    assert kind in [warning["kind"] for warning in sag_tui.report("last")["warnings"]]


@pytest.mark.slow
def test_a_score_of_any_size_is_cut_by_tau_or_by_a_budget(own, guess):
    flags = "--gate Mine.py:lateness --critic expert:0 --max-steps 8"
    guess(f"{flags} --tau -10")
    assert all(step["gate_open"] == (step["step"] >= 2) for step in sag_tui.steps())
    (run,) = objects(guess(f"{flags} --critic-budget 0.25"))
    assert run["critic_calls"] / run["steps"] == pytest.approx(0.25, abs=0.1)
    assert "Infinity" not in sag("export last").stdout + sag("report last --json").stdout


@pytest.mark.slow
async def test_a_run_forks_and_resumes_only_with_the_source_that_made_it(own, guess, store):
    sag_tui.evaluate(**guess.options, gate="Mine.py:even", critic="Mine.py:count", task="9")
    settings = fork_settings(store, 1)
    await play_fork(Origin(1, 0, 1), load_agent(settings), open_environment(settings), store, Driver())
    assert sag_tui.diff(1, 2)["tasks"][0]["first_difference"] is None
    own.write_text(OWN + "# changed\n")
    with pytest.raises(sag_tui.BadInputError, match="has changed"):
        await play_fork(Origin(1, 0, 1), load_agent(settings), open_environment(settings), store, Driver())


@pytest.mark.slow
def test_a_sweep_plays_them(own, guess):
    base = "\n".join(f"{name} = {value!r}".replace("False", "false") for name, value in guess.options.items())
    Path("s.toml").write_text(
        f'{base}\nepisodes = 2\ncritic = "Mine.py:count"\n[grid]\ngate = ["Mine.py:even", "never"]\n'
    )
    for _ in range(2):
        sag("sweep s.toml")
    assert [bool(run["critic_calls"]) for run in sag_tui.runs()] == [True, False]


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        ("--gate Mine.py:broken", 1, "Mine.py, line 16: at step 1 of episode 0, the gate raised ZeroDivisionError"),
        ("--gate Mine.py:wordy", 1, "Mine.py, line 24: at step 0 of episode 0, the gate returned ['yes']"),
        ("--gate always --critic Mine.py:wordy", 1, "the critic returned ['yes']"),
        ("--gate Mine.py:even --critic-budget 0.2", 1, "a score for --critic-budget"),
        ("--gate Mine.py:odd", 2, "has no function odd"),
        ("--gate Mine.py", 2, "Mine.py:NAME"),
        ("--gate Mine.py:helper", 2, "two arguments"),
        ("--critic Yours.py:count", 2, "no such file"),
        ("--critic no_module:count", 2, "ModuleNotFoundError"),
    ],
)
def test_a_fault_is_named(own, guess, flags, status, said):
    assert said in guess(f"--task 9 --max-steps 3 --critic expert:0 {flags}", status=status).stderr


def test_a_file_that_does_not_parse_is_named_with_its_line(own, guess):
    own.write_text("import os\ndef even(step, history)\n")
    assert "Mine.py, line 2: SyntaxError" in guess("--gate Mine.py:even", status=2).stderr


def test_callables_serve_and_a_run_that_failed_resumes_when_given_them_again(guess, tmp_path):
    mended = tmp_path / "mended"

    def gate(step, history):
        if step["step"] == 2 and not mended.exists():
            raise SystemExit
        return np.bool_(True)

    with pytest.raises(sag_tui.RunError, match=r"test_own_gate_and_critic.py, line \d+.*SystemExit"):
        sag_tui.evaluate(**guess.options, task="9", gate=gate, critic=lambda step, history: "guess 1")
    mended.touch()
    assert sag_tui.evaluate(resume=1, gate=gate)["critic_calls"] == 4


def test_an_action_that_is_not_admissible_is_recorded_and_not_played(guess):
    sag_tui.evaluate(**guess.options, task="9", gate="always", critic=lambda step, history: "guess 99")
    assert all(step["chosen_by"] == "actor" and step["critic"]["parsed"] is False for step in sag_tui.steps())


@pytest.mark.slow
def test_the_examples_never_repeat_a_step(guess):
    guess(f"--gate {IDEAS}:doubt --critic {IDEAS}:novelty --max-steps 9")
    assert not any(episode["repeats"] for episode in sag_tui.episodes())


@pytest.mark.slow
def test_being_stuck_opens_a_shut_gate_and_is_given_as_the_reason(guess):
    guess("--gate never --ask-when-stuck --critic expert:0 --max-steps 12")
    steps, seen = list(sag_tui.steps()), set()
    for step in steps:
        stuck = (step["episode"], step["observation"], step["actor_action"]) in seen
        assert step["gate_reason"] == ("stuck" if stuck else None) and bool(step["critic"]) == stuck
        seen.add((step["episode"], step["observation"], step["action"]))
    assert sag_tui.report()["runs"][0]["thresholds"]["opened_when_stuck"] == sum(s["gate_open"] for s in steps) > 0


def test_an_instruction_replaces_the_environments_and_outlives_its_file(guess, tmp_path, store):
    (path := tmp_path / "say.txt").write_text("\ufeffCount upwards.\r\n")
    guess(f"--instruction {path} --task 9 --max-steps 1")
    path.unlink()
    (step,) = sag_tui.steps(prompts=True)
    assert "Count upwards.\nReply" in step["prompt"] and "Guess my number" not in step["prompt"]
    assert store.run(1).settings.instruction_text == "Count upwards."
