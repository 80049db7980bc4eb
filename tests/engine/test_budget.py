import math
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from engine.run.budget import budget_block_start, threshold_above

from helpers import run_with


@given(st.sets(st.integers(1, 1999), min_size=1), st.floats(0, 1.5))
def test_the_threshold_lets_through_the_share_asked_for(thousandths, share):
    scores = [score / 1000 for score in thousandths]
    tau = threshold_above(scores, share)
    assert 0 <= tau <= 2
    assert sum(score > tau for score in scores) == pytest.approx(min(share, 1) * len(scores), abs=0.5)


@pytest.mark.slow
async def test_a_budget_is_met_on_the_most_ambiguous_steps_of_each_block(store, tiny):
    flags = {"episodes": 32, "max_steps": 5, "think": False, "length_norm": True, "critic": "expert", "sft_every": 0}
    episodes, _ = await run_with(store, model=tiny(), critic_budget=0.2, **flags)
    steps = [step for episode in episodes for step in episode.steps]
    assert 0.15 <= sum(len(step.critiques) for step in steps) / len(steps) <= 0.25
    blocks = [list(block) for _, block in groupby(episodes, lambda episode: budget_block_start(episode.number))]
    assert list(map(len, blocks)) == [1, 1, 2, 4, 8, 16]

    # Worked out from the actions' scores alone: each block's tau must cut the earlier steps at the share still owed.
    earlier, asked, played = [], 0, 0
    for block in blocks:
        steps = [step for episode in block for step in episode.steps]
        (tau,) = {step.gate.tau for step in steps}
        if earlier:
            owed = 0.2 + (0.2 * len(earlier) - asked) / (len(earlier) / played * len(block))
            assert sum(score > tau for score in earlier) == round(min(max(owed, 0.1), 0.3) * len(earlier))
        else:
            assert tau == 2
        assert [bool(step.critiques) for step in steps] == [ambiguity(step) > tau for step in steps]
        earlier += map(ambiguity, steps)
        asked, played = asked + sum(len(step.critiques) for step in steps), played + len(block)


def ambiguity(step):
    probs = sorted((action.prob for action in step.scores), reverse=True)
    return entropy(probs, base=len(probs)) + (probs[0] < probs[1] * math.e)
