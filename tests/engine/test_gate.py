import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.core.gate import Gate, normalised_entropy, softmax, top_two_margin

from made_up import add_run, step, won

scores = st.lists(st.floats(-60, 0), min_size=2, max_size=40)


def test_the_papers_worked_example():
    gate = Gate(entropy=0.20, margin=0.06, tau=0.3, delta=0.4)
    assert (gate.score, gate.open) == (pytest.approx(1.20), True)


def test_both_inequalities_are_strict():
    gate = Gate(entropy=0.3, margin=0.4, tau=0.3, delta=0.4)
    assert (gate.score, gate.open) == (0.3, False)


def test_known_distributions():
    assert (normalised_entropy([-3.0]), top_two_margin([-3.0])) == (0, math.inf)
    assert normalised_entropy([-5.0] * 7) == pytest.approx(1)
    assert normalised_entropy([math.log(0.5), math.log(0.25), math.log(0.25)]) == pytest.approx(1.5 / math.log2(3))
    assert (normalised_entropy([0.0, -5000.0]), top_two_margin([0.0, -5000.0])) == (0, 5000)


@given(scores)
def test_the_risk_within_the_top_two_follows_from_the_margin(scores):
    first, second = sorted(softmax(scores), reverse=True)[:2]
    assert second / (first + second) == pytest.approx(1 / (1 + math.exp(top_two_margin(scores))))


@given(scores, st.floats(-100, 100))
def test_entropy_is_bounded_and_ignores_a_shift(scores, shift):
    assert 0 <= normalised_entropy(scores) <= 1
    assert normalised_entropy([score + shift for score in scores]) == pytest.approx(
        normalised_entropy(scores), abs=1e-9
    )


@pytest.mark.parametrize(
    ("rule", "opens"),
    [("sag", "yyn"), ("entropy", "ynn"), ("margin", "nyn"), ("always", "yyy"), ("never", "nnn")],
)
def test_each_rule(rule, opens):
    spread, close, certain = (0.8, 2.0), (0.1, 0.1), (0.1, 2.0)
    assert "".join("ny"[Gate(*signals, 0.3, 0.4, rule).open] for signals in (spread, close, certain)) == opens


def test_a_person_beats_the_cooldown_and_the_cooldown_beats_the_rule():
    assert not Gate(1, 0, 0.3, 0.4, "always", cooling=True).open
    assert Gate(0, 9, 0.3, 0.4, cooling=True, forced=True).open
    assert not Gate(1, 0, 0.3, 0.4, forced=False).open


@pytest.mark.parametrize("rule", ["sag", "entropy", "margin"])
def test_the_stores_what_if_agrees_with_the_rules(store, rule):
    signals = [(0.8, 2.0), (0.1, 0.1), (0.1, 2.0), (0.5, 0.7), (0.0, math.inf), (0.9, 0.2)]
    run = add_run(store, [won(*(step(entropy=entropy, margin=margin) for entropy, margin in signals))])
    for tau, delta in [(0.3, 0.4), (0.5, 0.7), (1.2, 1.0)]:
        would = [Gate(*pair, tau, delta, rule).open for pair in signals]
        assert store.gate_rates(run, rule, tau, delta)[1] == pytest.approx(sum(would) / len(would))
