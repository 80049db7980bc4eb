"""A critic budget: the thresholds that ask on a given share of the steps, set block by block from stored scores."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from engine.core.gate import HIGHEST_SCORE
from engine.core.records import Run
from engine.core.settings import Settings
from engine.run import earlier_budget
from engine.store import Store
from engine.store.steps import Row

_LARGEST_BLOCK = 16
# Training moves the scores, so old episodes stop counting.
_EPISODES_REMEMBERED = 48
# Scores this close may swap places in another batch, so no threshold goes between them.
_TIE = 1e-4
_SCORED = "FROM steps WHERE run = ? AND episode >= ? AND episode < ? AND gate_score IS NOT NULL"


class _Cut(NamedTuple):
    share: float
    """Of the recent steps, those that would have asked."""
    tau: float


def block_of(episode: int, run: Run) -> range:
    """The episodes that may be played together with this one, since their thresholds rest on earlier blocks only.

    A block is small while little is known, and again while few episodes are left to make up for it.
    """
    if not run.settings.paced_budget:
        return earlier_budget.block_of(episode)
    block = range(0)
    while episode >= (start := block.stop):
        block = range(start, start + max(1, min(start // 2, (len(run.tasks) - start) // 3, _LARGEST_BLOCK)))
    return block


def thresholds_for(block: range, run: Run, store: Store) -> list[float]:
    """One for each episode. The first block never asks, and each later one makes up for all before it."""
    settings, budget = run.settings, run.settings.critic_budget
    assert budget is not None
    window = [run.id, block.start - _EPISODES_REMEMBERED, block.start]
    if not (recent := store.query(f"SELECT gate_score, gate_stuck {_SCORED}", window)):
        return [settings.highest_tau] * len(block)
    (earlier,) = store.query(f"SELECT count(*) AS steps, sum(gate_open) AS asked {_SCORED}", [run.id, 0, block.start])
    expected_steps = earlier["steps"] / block.start * len(block)
    share = budget + (budget * earlier["steps"] - earlier["asked"]) / expected_steps
    if not settings.paced_budget:
        return [earlier_budget.threshold_for(recent, share, budget)] * len(block)
    # Where ties or stuck steps leave no threshold with that share, the episodes take turns above it and below.
    cuts, owed, taus = _cuts(recent, settings), 0.0, []
    for _ in block:
        owed += share
        cut = _nearest(cuts, owed)
        owed -= cut.share
        taus.append(cut.tau)
    return taus


def _cuts(steps: Sequence[Row], settings: Settings) -> list[_Cut]:
    """The thresholds that ask on different shares of the steps. Each lies midway between two scores."""
    # A stuck step asks whatever its score, except at the highest tau.
    scores = sorted((step["gate_score"] for step in steps if not step["gate_stuck"]), reverse=True)
    ends = (max(scores) + 1, min(scores) - 1) if settings.has_own_gate and scores else (HIGHEST_SCORE, 0.0)
    gaps = enumerate(pairwise([ends[0], *scores, ends[1]]), start=len(steps) - len(scores))
    between = [_Cut(above / len(steps), sum(gap) / 2) for above, gap in gaps if not math.isclose(*gap, rel_tol=_TIE)]
    return [_Cut(0.0, settings.highest_tau), *between]


def _nearest(cuts: Sequence[_Cut], share: float) -> _Cut:
    return min(cuts, key=lambda cut: abs(cut.share - share))
