"""One run's episodes in parts: as time goes on, and by how hard their tasks are."""

import math
from statistics import median_low

from engine.analysis.run_data import Metrics, RunData, metrics_of, won
from engine.analysis.statistics import mean


def thirds(played: RunData) -> Metrics:
    count, parts = len(played.episodes), {}
    for index, name in enumerate(("early", "middle", "late")):
        episodes = played.episodes[math.ceil(index * count / 3) : math.ceil((index + 1) * count / 3)]
        parts[name] = metrics_of(episodes) | {"gate_score": mean(episode.mean_gate_score for episode in episodes)}
    return parts


def easy_steps(reference: RunData) -> int:
    """The length of the reference's longest easy episode: a win in at most its median length.

    A loss is longer than any win, even if it ended early.
    """
    lengths = [episode.steps if won(episode) else math.inf for episode in reference.by_task.values()]
    limit = median_low(lengths) if lengths else 0
    return max((int(length) for length in lengths if length <= limit and math.isfinite(length)), default=0)


def by_difficulty(played: RunData, reference: RunData) -> Metrics:
    """Tasks that the reference did not play are in neither part."""
    limit = easy_steps(reference)
    is_easy = [(ours, won(theirs) and theirs.steps <= limit) for ours, theirs in played.common_with(reference)]
    return {
        name: metrics_of([episode for episode, kind in is_easy if kind is easy])
        for name, easy in (("easy", True), ("hard", False))
    }
