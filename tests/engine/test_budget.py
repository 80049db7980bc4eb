import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.run.budget import block_start, threshold_above

from helpers import run_with


@given(st.sets(st.integers(1, 1999), min_size=1), st.floats(0, 1.5))
def test_the_threshold_lets_through_the_share_asked_for(thousandths, share):
    scores = [score / 1000 for score in thousandths]
    tau = threshold_above(scores, share)
    assert 0 <= tau <= 2
    assert sum(score > tau for score in scores) == pytest.approx(min(share, 1) * len(scores), abs=0.5)


async def test_a_budget_is_met_on_the_most_ambiguous_steps_of_each_block(store, tiny):
    flags = {"episodes": 32, "max_steps": 5, "think": False, "length_norm": True, "critic": "expert", "sft_every": 0}
    episodes, _ = await run_with(store, model=tiny(), critic_budget=0.2, **flags)
    steps = [step for episode in episodes for step in episode.steps]
    assert 0.15 <= sum(len(step.critiques) for step in steps) / len(steps) <= 0.25
    assert all(bool(step.critiques) == (step.gate.score > step.gate.tau) for step in steps)
    taus = {(block_start(episode.number), step.gate.tau) for episode in episodes for step in episode.steps}
    assert sorted(start for start, _ in taus) == [0, 1, 2, 4, 8, 16]
