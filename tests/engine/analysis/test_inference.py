"""Seeded simulations of studies whose truth is known."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom

from engine.analysis.inference import Cell, holm, paired_p, power_of, success_interval
from engine.analysis.statistics import mcnemar_p, wilson_interval
from engine.core.sequential import SequentialTest

STUDIES = 400
# Of so many studies, a rule that errs 5% of the time errs more often than this once in a hundred.
MOST_ERRORS = binom.isf(0.01, STUDIES, 0.05)


def study(dice, seeds, seed_spread, shares_tasks, tasks=60, gain=0.0):
    """Two methods' wins. Half of all tasks are won, and each method has its own easy tasks and its own lucky seeds."""
    shape = (1 if shares_tasks else seeds, tasks)
    hardness = dice.normal(0, 1.5, shape)
    odds = (hardness + dice.normal(lead, 0.7, shape) + dice.normal(0, seed_spread, (seeds, 1)) for lead in (gain, 0))
    return [(dice.random((seeds, tasks)) < expit(one)).astype(int) for one in odds]


def cells(values, shares_tasks=True):
    return [Cell(task if shares_tasks else (seed, task), seed, value) for (seed, task), value in np.ndenumerate(values)]


@pytest.mark.parametrize("shares_tasks", [True, False])
@pytest.mark.parametrize(("seeds", "seed_spread"), [(2, 0.5), (3, 0), (3, 1), (5, 0.5)])
def test_equal_methods_seldom_differ_and_the_interval_covers(seeds, seed_spread, shares_tasks):
    dice, errors, misses = np.random.default_rng(0), 0, 0
    for _ in range(STUDIES):
        ours, theirs = study(dice, seeds, seed_spread, shares_tasks)
        errors += paired_p(cells(ours - theirs, shares_tasks)) < 0.05
        low, high = success_interval(cells(ours, shares_tasks))
        misses += not low <= 0.5 <= high
    print(f"{errors / STUDIES:.1%} differ, and {1 - misses / STUDIES:.1%} are covered")
    assert errors <= MOST_ERRORS and misses <= MOST_ERRORS


@pytest.mark.parametrize(("seeds", "fewer"), [(3, 1), (5, 1), (5, 2)])
def test_a_side_with_fewer_seeds_is_allowed_its_luck(seeds, fewer):
    dice, errors = np.random.default_rng(0), 0
    for _ in range(STUDIES):
        ours, theirs = study(dice, seeds, 0.5, True, tasks=100)
        errors += paired_p(cells(ours - theirs[np.arange(seeds) % fewer]), seeds / fewer) < 0.05
    print(f"{errors / STUDIES:.1%} differ")
    assert errors <= MOST_ERRORS


def test_a_real_difference_is_found():
    dice = np.random.default_rng(0)
    studies = (study(dice, 3, 0.1, True, tasks=134, gain=1.5) for _ in range(50))
    assert sum(paired_p(cells(ours - theirs)) < 0.05 for ours, theirs in studies) >= 45


def test_seeds_that_repeat_one_another_add_nothing():
    wins, flips = np.array([[1] * 30 + [0] * 10]), np.array([[1] * 9 + [-1] * 2 + [0] * 29])
    assert paired_p(cells(flips)) == paired_p(cells(flips.repeat(3, 0))) == pytest.approx(mcnemar_p(9, 2))
    assert success_interval(cells(wins)) == wilson_interval(30, 40)
    assert success_interval(cells(wins.repeat(3, 0))) == pytest.approx(wilson_interval(30, 40), abs=0.01)
    assert success_interval(cells(np.ones((3, 40), int))) == pytest.approx(wilson_interval(40, 40))


def test_holms_correction():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_the_tasks_that_are_called_for_do_find_the_difference():
    dice, seen = np.random.default_rng(0), np.array([[1] * 13 + [-1] * 7 + [0] * 80])
    smallest, more = power_of(cells(seen), 0.05)

    def found(tasks, difference):
        flips = dice.multinomial(tasks, [0.1 + difference / 2, 0.1 - difference / 2, 0.8], 300)
        return np.mean([mcnemar_p(gained, lost) < 0.05 for gained, lost, _ in flips])

    assert 0.7 < found(100, smallest) < 0.9 and 0.7 < found(100 + more, 0.06) < 0.9
    assert power_of(cells(np.zeros((1, 100), int)), 0.05) == (pytest.approx(0.079, abs=0.001), None)


def test_stopping_when_it_is_clear_seldom_parts_equal_agents():
    dice = np.random.default_rng(0)

    def decided(rates):
        return sum(SequentialTest.of((dice.random((400, 2)) < rates).tolist()).is_decided for _ in range(STUDIES))

    print(f"{(errors := decided([0.5, 0.5])) / STUDIES:.1%} are decided")
    assert errors <= MOST_ERRORS and decided([0.7, 0.5]) > 0.95 * STUDIES
