"""How a run that was stored without `paced_budget` sets its thresholds, so that it goes on as it began."""

from collections.abc import Sequence

from engine.core.gate import HIGHEST_SCORE
from engine.store.steps import Row

_LARGEST_BLOCK = 16


def block_of(episode: int) -> range:
    """Blocks start at 0, 1, 2, 4, 8 and 16, and then every 16."""
    start = episode - episode % _LARGEST_BLOCK if episode >= _LARGEST_BLOCK else 1 << episode.bit_length() >> 1
    return range(start, start + max(1, min(start, _LARGEST_BLOCK)))


def threshold_for(recent: Sequence[Row], share: float, budget: float) -> float:
    """What that share of the steps exceed, within half the budget either way and with the stuck ones counted first."""
    wanted = min(max(share, budget / 2), budget * 1.5) * len(recent)
    free = [step["gate_score"] for step in recent if not step["gate_stuck"]]
    edges = [max([HIGHEST_SCORE, *free]), *sorted(free, reverse=True), 0.0 if min([0, *free]) >= 0 else min(free) - 1]
    above = min(round(max(0, wanted - len(recent) + len(free)) / max(1, len(free)) * len(free)), len(free))
    return (edges[above] + edges[above + 1]) / 2
