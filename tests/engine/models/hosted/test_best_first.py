"""The search over a tree whose every node costs a request, and the bounds that it leaves."""

import asyncio
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.core.gate import entropy_range, normalised_entropy
from engine.models.hosted.exact.best_first import NextTokens, best_first

END, LISTED = 9, 3
TREES = st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=4), min_size=1, max_size=20, unique_by=tuple)


def distribution(seed, path):
    draw = random.Random(f"{seed} {path}")
    weights = [draw.expovariate(1) ** 4 for _ in range(END + 1)]
    return [math.log(weight / sum(weights)) for weight in weights]


def searched(seed, tree, enough):
    actions, asked = [(*path, END) for path in tree], []

    async def ask(path, wanted):
        asked.append(path)
        row = distribution(seed, path)
        top = sorted(range(len(row)), key=lambda token: -row[token])[:LISTED]
        return NextTokens({token: row[token] for token in [*top, wanted[0]]}, row[top[-1]])

    truth = [sum(distribution(seed, one[:at])[token] for at, token in enumerate(one)) for one in actions]
    return asyncio.run(best_first(actions, ask, enough)), truth, asked


@given(st.integers(0, 999), TREES)
def test_with_no_reason_to_stop_every_score_is_exact(seed, tree):
    scores, truth, _ = searched(seed, tree, None)
    assert (list(map(sum, scores.logprobs)), scores.groups) == (pytest.approx(truth), {})


@given(st.integers(0, 999), TREES)
def test_the_top_two_are_exact_and_the_bounds_hold(seed, tree):
    scores, truth, asked = searched(seed, tree, lambda scores: True)
    sums = list(map(sum, scores.logprobs))
    known = [total for number, total in enumerate(sums) if number not in scores.groups]
    assert sorted(known)[-2:] == pytest.approx(sorted(truth)[-2:])
    assert all(true <= bound + 1e-9 for true, bound in zip(truth, sums, strict=True))
    least, most = entropy_range(known, [sums[number] - math.log(shared) for number, shared in scores.groups.items()])
    assert least - 1e-9 <= normalised_entropy(truth) <= most + 1e-9
    assert len(asked) <= len(searched(seed, tree, None)[2])
