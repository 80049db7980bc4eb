import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from engine.analysis.statistics import auroc, efficiency, mcnemar_p, mean_and_spread, wilson_interval

# The paper's main table, as success %, tokens in thousands and efficiency. ReAct comes first.
PAPER = {
    "alfworld": "24.6 55 1.00, 40.3 150 0.60, 31.3 389 0.18, 60.5 210 0.64, "
    "56.0 272 0.46, 70.2 94 1.67, 61.2 339 0.40, 78.3 56 3.10",
    "babyai": "36.0 55 1.00, 41.0 162 0.39, 52.0 441 0.18, 45.0 239 0.29, "
    "44.0 85 0.80, 42.0 50 1.30, 47.0 436 0.17, 70.0 78 1.38",
    "webshop": "11.0 12 1.00, 11.5 15 0.81, 20.0 90 0.24, 16.0 11 1.50, "
    "24.5 12 2.19, 20.0 6 3.58, 25.0 82 0.32, 37.0 9 4.55",
}
counts = st.integers(0, 600)
signals = st.lists(st.sampled_from([-math.inf, 0.0, 1.0]) | st.floats(-3, 3), min_size=1, max_size=30)


@pytest.mark.slow
@given(counts, counts)
def test_wilson_and_mcnemar_agree_with_scipy(first, second):
    if not first + second:
        assert (wilson_interval(0, 0), mcnemar_p(0, 0)) == ((0, 1), 1)
        return
    expected = stats.binomtest(first, first + second)
    assert wilson_interval(first, first + second) == pytest.approx(tuple(expected.proportion_ci(method="wilson")))
    assert mcnemar_p(first, second) == pytest.approx(expected.pvalue, rel=1e-9, abs=0)


def test_mcnemar_holds_where_floats_would_overflow():
    assert mcnemar_p(2400, 2600) == pytest.approx(stats.binomtest(2400, 5000).pvalue)


@pytest.mark.slow
@given(signals, signals)
def test_auroc_agrees_with_scipy_through_ties_and_infinities(positives, negatives):
    expected = stats.mannwhitneyu(positives, negatives, method="asymptotic").statistic
    labels = [True] * len(positives) + [False] * len(negatives)
    assert auroc(positives + negatives, labels) == pytest.approx(expected / len(positives) / len(negatives))


@given(st.lists(st.integers(0, 100), min_size=2, max_size=9, unique=True))
def test_spread_agrees_with_scipy(values):
    assert mean_and_spread([*values, None]) == pytest.approx({"mean": stats.tmean(values), "sd": stats.tstd(values)})


def test_what_the_data_does_not_define_is_none():
    assert auroc([1, 2], [True, True]) is auroc([], []) is None
    assert efficiency(1, 1, 0, 1) is efficiency(1, 0, 1, 1) is efficiency(1, 1, 1, 0) is None
    assert mean_and_spread([3, None]) == {"mean": 3, "sd": None}


@pytest.mark.parametrize("benchmark", PAPER)
def test_the_papers_efficiency_column_follows_within_the_rounding_of_its_cells(benchmark):
    rows = [tuple(map(float, row.split())) for row in PAPER[benchmark].split(",")]
    react_success, react_tokens, _ = rows[0]
    for success, tokens, printed in rows:
        least, most = (
            efficiency(success + way * 0.05, tokens - way * 0.5, react_success - way * 0.05, react_tokens + way * 0.5)
            for way in (-1, 1)
        )
        assert least - 0.005 <= printed <= most + 0.005
