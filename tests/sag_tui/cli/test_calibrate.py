"""`calibrate` measures calls, and the gate that it fits is a gate like any other."""

import json
import random
from pathlib import Path

import pytest

import sag_tui
from engine.counterfactuals.gate_fitting import Sample, fit_terms, judge_fit

import planted
from commands import objects, sag

CRITIC = f"{planted.__file__}:contrary"
TINY = {"env": planted.__file__, "device": "cpu", "demos": 0, "sft_every": 0, "think": False}


@pytest.fixture
def corridor(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda **flags: sag_tui.evaluate(model=tiny(), **TINY | flags)


@pytest.mark.slow
def test_it_finds_the_planted_feature_and_the_gate_wins_with_one_call(corridor):
    alone = corridor(gate="never", split="train")
    (fit,) = objects(sag(f"calibrate 1 --critic {CRITIC} --samples 999 --json"))
    assert (fit["steps"], fit["helped"], fit["hurt"]) == (48 * planted.LENGTH, 48 - alone["successes"], 0)
    assert next(iter(fit["weights"])) in ("action:jump", "action:walk")
    assert fit["verdict"] == "better" and fit["warnings"] == []

    gated = corridor(gate="gate.json", critic=CRITIC, split="train", episodes=12)
    Path("gate.json").unlink()
    assert (gated["successes"], gated["critic_calls"]) == (12, 12)
    for step in sag_tui.steps():
        assert step["gate_open"] == step["action"].startswith("jump")
        assert sum(step["gate_parts"].values()) == pytest.approx(step["gate_score"])
    findings = sag_tui.report(1, 2)
    assert (
        "fitted on 12 of these 12" in next(w for w in findings["warnings"] if w["kind"] == "fitted_on_these")["message"]
    )
    assert findings["runs"][0]["call_values"][0]["helped"] == fit["helped"]


@pytest.mark.slow
def test_a_run_that_asked_is_measured_against_not_asking_and_only_once(corridor, monkeypatch):
    alone, asked = corridor(gate="never", episodes=6), corridor(gate="always", critic=CRITIC, episodes=6)
    fit = sag_tui.calibrate(2)
    assert (fit["helped"], fit["hurt"]) == (asked["successes"] - alone["successes"], 0) and fit["helped"]
    assert fit["verdict"] == "thin" and "too thin" in fit["warnings"][0]
    other = corridor(gate="gate.json", critic=CRITIC, episodes=4, split="other", critic_budget=0.2)
    assert "fitted_on_these" not in str(sag_tui.report(other["run"]))
    monkeypatch.setattr("sag_tui.api.branching.load_agent", None)
    assert sag_tui.calibrate(2) == fit


def samples(gain_of):
    draw = random.Random(0)
    features = [{"entropy": draw.random(), "narrow": 0, "repeats": draw.random() < 0.2} for _ in range(400)]
    return [Sample(place // 8, one, gain_of(one, draw)) for place, one in enumerate(features)]


@pytest.mark.slow
def test_a_fit_that_only_finds_the_papers_signal_or_noise_is_no_better():
    assert judge_fit(samples(lambda step, draw: int(step["entropy"] > 0.8)))["verdict"] == "no better"
    assert judge_fit(samples(lambda step, draw: draw.choice([-1, 0, 0, 1])))["verdict"] == "no better"


def test_a_gate_that_leads_over_all_call_rates_but_trails_at_a_printed_one_is_no_better():
    """The paper's score finds the surest tenth, and the fit a wider band of steps that gain less."""

    def gain_of(step, draw):
        return int(step["entropy"] > 0.9 or (step["entropy"] < 0.5 and draw.random() < 0.7))

    check = judge_fit(samples(gain_of))
    lowest = check["gain_per_call"][0]
    assert check["p_value"] < 0.05 and lowest["fitted"] < lowest["paper"]
    assert check["verdict"] == "no better"


@pytest.mark.slow
def test_a_gate_that_trails_at_its_own_call_rate_or_never_asks_is_no_better():
    planted_gains = samples(lambda step, draw: int(step["entropy"] > 0.97 or (step["repeats"] and draw.random() < 0.8)))
    verdicts = [judge_fit(planted_gains, share)["verdict"] for share in (0.2, 0.02, 0)]
    assert verdicts == ["better", "no better", "no better"]


def test_a_fit_is_judged_on_other_episodes():
    """Here a feature names its episode, so it explains every gain that it was fitted on, and no other."""
    named = [Sample(e, {"entropy": 0, "narrow": 0, f"action:{e}": 1}, e % 2) for e in range(30) for _ in range(8)]
    assert judge_fit(named)["verdict"] == "no better"


@pytest.mark.slow
def test_a_weight_is_the_gain_for_a_unit_of_its_feature():
    planted_gains = samples(lambda step, draw: int(step["repeats"]))
    assert fit_terms(planted_gains)["repeats"].weight == pytest.approx(1, abs=0.02)
    assert judge_fit(planted_gains)["gain_per_call"][0]["fitted"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--output gate.txt", ".json"), ("--output no/gate.json", "Cannot write"), ("", "--method random")],
)
def test_what_cannot_work_is_refused_before_anything_is_played(corridor, flags, cause):
    corridor(episodes=1, gate="never") if flags else sag("eval --method random --episodes 1")
    assert cause in sag(f"calibrate 1 {flags}", status=2).stderr


def test_first_repeat_marks_the_start_of_a_loop_and_not_the_rest(corridor):
    fit = {"average": 0, "tau": 0.5, "delta": 1, "fitted_on": {"env": "", "split": "", "tasks": []}}
    Path("gate.json").write_text(json.dumps(fit | {"terms": {"first_repeat": {"weight": 1, "mean": 0}}}))
    Path("same.py").write_text("def agree(step, history):\n    return step['actor_action']\n")
    corridor(env="babyai", task="test/unlock/1", max_steps=15, gate="gate.json", critic="same.py:agree")
    assert {(min(step["repeats"], 2), step["gate_open"]) for step in sag_tui.steps()} == {(0, 0), (1, 1), (2, 0)}


def test_a_file_that_is_no_gate_is_not_written_over(corridor):
    corridor(episodes=1, gate="never")
    Path("gate.json").write_text('{"mine": 1}')
    assert "is not a fitted gate" in sag("calibrate 1", status=2).stderr
    assert Path("gate.json").read_text() == '{"mine": 1}'


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"terms": {"mood": {"weight": 1, "mean": 0}}}, "mood"), ({"tau": "high"}, "tau"), ({"format": 2}, "format")],
)
def test_a_file_that_is_no_fitted_gate_is_refused(tmp_path, change, cause):
    fit = {"average": 0, "terms": {}, "tau": 0, "delta": 1, "fitted_on": {"env": "", "split": "", "tasks": []}}
    (path := tmp_path / "Gate.JSON").write_text(json.dumps(fit | change))
    assert cause in sag("eval --gate", path, status=2).stderr
