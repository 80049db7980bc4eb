"""A critic budget: the threshold that asks on a given share of the steps, set block by block from stored scores."""

from collections.abc import Sequence

from engine.core.records import Run
from engine.store import Store

_LARGEST_BLOCK = 16
# Training moves the scores, so old episodes stop counting.
_EPISODES_REMEMBERED = 48
_HIGHEST_SCORE = 2.0


def budget_block_start(episode: int) -> int:
    """Blocks start at 0, 1, 2, 4, 8 and 16, and then every 16: the threshold settles early, and batches stay full."""
    if episode >= _LARGEST_BLOCK:
        return episode - episode % _LARGEST_BLOCK
    return 1 << episode.bit_length() >> 1


def threshold_for(episode: int, run: Run, store: Store) -> float:
    """The first episode never asks. Later blocks also make up for what earlier ones spent too much or too little."""
    budget, start = run.settings.critic_budget, budget_block_start(episode)
    assert budget is not None
    scored = "FROM steps WHERE run = ? AND episode >= ? AND episode < ? AND gate_score IS NOT NULL"
    recent = store.query(f"SELECT gate_score {scored}", [run.id, start - _EPISODES_REMEMBERED, start])
    if not (scores := [step["gate_score"] for step in recent]):
        return _HIGHEST_SCORE
    (earlier,) = store.query(f"SELECT count(*) AS steps, sum(gate_open) AS asked {scored}", [run.id, 0, start])
    unspent = budget * earlier["steps"] - earlier["asked"]
    expected_steps = earlier["steps"] / start * min(start, _LARGEST_BLOCK)
    return threshold_above(scores, min(max(budget + unspent / expected_steps, budget / 2), budget * 1.5))


def threshold_above(scores: Sequence[float], share: float) -> float:
    """What that share of the scores exceed. It lies midway between two of them, so that rounding flips neither."""
    edges = [_HIGHEST_SCORE, *sorted(scores, reverse=True), 0.0]
    above = min(round(share * len(scores)), len(scores))
    return (edges[above] + edges[above + 1]) / 2
