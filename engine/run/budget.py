"""A critic budget: the threshold that asks on a given share of the steps, set block by block from stored scores."""

import math
from collections.abc import Sequence

from engine.core.gate import HIGHEST_SCORE
from engine.core.records import Run
from engine.store import Store

_LARGEST_BLOCK = 16
# Training moves the scores, so old episodes stop counting.
_EPISODES_REMEMBERED = 48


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
    window = [run.id, start - _EPISODES_REMEMBERED, start]
    if not (recent := store.query(f"SELECT gate_score, gate_stuck {scored}", window)):
        return math.inf if run.settings.has_own_gate else HIGHEST_SCORE
    (earlier,) = store.query(f"SELECT count(*) AS steps, sum(gate_open) AS asked {scored}", [run.id, 0, start])
    unspent = budget * earlier["steps"] - earlier["asked"]
    expected_steps = earlier["steps"] / start * min(start, _LARGEST_BLOCK)
    wanted = min(max(budget + unspent / expected_steps, budget / 2), budget * 1.5) * len(recent)
    # A stuck step asks whatever its score, so the others share what is left.
    free = [step["gate_score"] for step in recent if not step["gate_stuck"]]
    return threshold_above(free, max(0, wanted - len(recent) + len(free)) / max(1, len(free)))


def threshold_above(scores: Sequence[float], share: float) -> float:
    """What that share of the scores exceed. It lies midway between two of them, so that rounding flips neither."""
    lowest = min(scores, default=0)
    edges = [max([HIGHEST_SCORE, *scores]), *sorted(scores, reverse=True), 0.0 if lowest >= 0 else lowest - 1]
    above = min(round(share * len(scores)), len(scores))
    return (edges[above] + edges[above + 1]) / 2
