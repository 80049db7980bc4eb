import math

import pytest

from engine.analysis.findings import analyse
from envs.protocol import Dataset

from made_up import add_run, lost, step, won


def kinds(findings):
    return [warning["kind"] for warning in findings["warnings"]]


def test_runs_are_paired_by_task_whatever_the_order(store):
    base = add_run(store, {"a": won(), "b": won(), "c": lost(), "d": lost(), "e": lost(), "only here": won()})
    dear = step(tokens=40)
    other = add_run(store, {"e": lost(dear), "d": won(dear), "c": won(dear), "b": lost(dear), "a": won(dear)}, tau=1)
    findings = analyse(store, [other], baseline=base)
    (pair,) = findings["pairs"]
    assert [pair[name] for name in ("tasks", "both_won", "both_lost", "gained", "lost")] == [5, 1, 1, 2, 1]
    flips = [(flip["task"], flip["gained"], flip["episode"], flip["against_episode"]) for flip in pair["flipped"]]
    assert flips == [("d", True, 1, 3), ("c", True, 2, 2), ("b", False, 3, 1)]
    assert [run["efficiency"] for run in findings["runs"]] == pytest.approx([1, (3 / 40) / (2 / 10)])
    assert kinds(findings) == ["different_tasks"]
    assert analyse(store, [base, other, base])["pairs"] == [pair]


@pytest.mark.parametrize(
    ("change", "warned"),
    [
        ({}, []),
        ({"max_steps": 7}, ["different_step_caps"]),
        ({"data": "/elsewhere"}, ["different_data"]),
        ({"all_actions": True}, ["different_data"]),
        ({"dataset": Dataset({"catalogue_size": 1000})}, ["different_data"]),
        ({"split": "train"}, ["different_tasks", "different_data"]),
    ],
)
def test_unlike_runs_are_never_compared_silently(store, change, warned):
    first, second = add_run(store, [won()]), add_run(store, [won()], tau=1, **change)
    assert kinds(analyse(store, [first, second])) == kinds(analyse(store, [first], reference=second)) == warned


def test_easy_tasks_are_the_references_quick_wins(store):
    reference = add_run(store, [won(), won(*[step()] * 2), won(*[step()] * 3), won(*[step()] * 4), lost()])
    findings = analyse(store, [add_run(store, [won(), lost(), won(), lost(), won(), won()])], reference=reference)
    parts = findings["runs"][0]["by_difficulty"]
    assert findings["reference"] == {"run": reference, "easy_steps": 3}
    assert {name: (part["successes"], part["episodes"]) for name, part in parts.items()} == {
        "easy": (2, 3),
        "hard": (1, 2),
    }
    mostly_lost = add_run(store, [won(*[step()] * 4), lost(), lost()])
    parts = analyse(store, [reference], reference=mostly_lost)["runs"][0]["by_difficulty"]
    assert (parts["easy"]["episodes"], parts["hard"]["episodes"]) == (1, 2)


def test_thirds_follow_the_order_of_play(store):
    run = add_run(store, [lost(), lost(), lost(), won(), lost(), won(), won()])
    thirds = analyse(store, [run])["runs"][0]["thirds"].values()
    assert [(part["successes"], part["episodes"]) for part in thirds] == [(0, 3), (1, 2), (2, 2)]


def test_only_repeats_of_one_setting_are_averaged(store):
    runs = [
        add_run(store, [won(), won()], name="first"),
        add_run(store, [won(step(tokens=30)), lost(step(tokens=30))], seed=1, order_seed=4),
        add_run(store, [lost(), lost()], seed=2, tau=1),
    ]
    findings = analyse(store, runs)
    (group,) = findings["seeds"]
    assert (group["runs"], kinds(findings)) == ([1, 2], [])
    assert group["success_rate"] == pytest.approx({"mean": 0.75, "sd": 0.5 / math.sqrt(2)})
    assert group["tokens"]["mean"] == 20
    assert kinds(analyse(store, [1, add_run(store, [won(), won()])])) == ["same_seed"]


def test_the_gate_and_the_critic_are_judged_against_the_expert(store):
    episodes = [
        won(step(entropy=0.0, margin=math.inf), step(entropy=0.2), step(entropy=0.5, critic="left")),
        lost(
            step("up", entropy=0.1),
            step("up", entropy=0.4),
            step(entropy=0.6, critic="up"),
            step("up", entropy=0.7, margin=0.5, critic="left"),
            step("up", entropy=0.8, margin=0.2, critic="right"),
            step(expert=None, entropy=0.9, critic="up"),
            step(expert=None, entropy=0.9, critic=None),
        ),
        won(step("up", entropy=0.0, critic="right", steered=True)),
        ("interrupted", [step("up", entropy=0.0)]),
    ]
    (run,) = analyse(store, [add_run(store, episodes)])["runs"]
    gate, critic = run["gate_quality"], run["critic_quality"]
    assert [gate[name] for name in ("steps", "mistakes", "missed", "confident")] == [8, 4, 2, 1]
    assert [(it["episode"], it["step"]) for it in gate["most_confident"]] == [(1, 0)]
    assert [part["disagreement"] for part in gate["quartiles"].values()] == [0.5, 0.5, 0, 1]
    assert gate["auroc"] == {"gate_score": 11 / 16, "entropy": 11 / 16, "margin": 13 / 16}
    assert (*map(critic.pop, ["calls", "changed", "outweighed"]), set(critic.values())) == (6, 4, 0, {1})
    assert run["ambiguity"]["successes"]["entropy"] == pytest.approx(0.7 / 3)
    assert run["ambiguity"]["failures"]["open_rate"] == pytest.approx(5 / 7)


def test_equal_scores_share_a_quartile(store):
    (run,) = analyse(store, [add_run(store, [won(*[step()] * 6, step("up", entropy=0.2))])])["runs"]
    assert [part["steps"] for part in run["gate_quality"]["quartiles"].values()] == [6, 0, 0, 1]
