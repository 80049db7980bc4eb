"""One run's episodes in parts: as time goes on, and by how hard their tasks are."""

import math
from statistics import median_low

from engine.analysis.played import Figures, Played, figures_of, won
from engine.analysis.statistics import mean


def thirds(played: Played) -> Figures:
    count, parts = len(played.episodes), {}
    for index, name in enumerate(("early", "middle", "late")):
        episodes = played.episodes[math.ceil(index * count / 3) : math.ceil((index + 1) * count / 3)]
        parts[name] = figures_of(episodes) | {"gate_score": mean(episode.mean_gate_score for episode in episodes)}
    return parts


def easy_steps(reference: Played) -> int:
    """The length of the reference's longest easy episode: a win in at most its median length.

    A loss is longer than any win, even if it ended early.
    """
    lengths = [episode.steps if won(episode) else math.inf for episode in reference.by_task.values()]
    limit = median_low(lengths) if lengths else 0
    return max((int(length) for length in lengths if length <= limit and math.isfinite(length)), default=0)


def by_difficulty(played: Played, reference: Played) -> Figures:
    """Tasks that the reference did not play are in neither part."""
    limit = easy_steps(reference)
    is_easy = {task: won(episode) and episode.steps <= limit for task, episode in reference.by_task.items()}
    return {
        name: figures_of([episode for task, episode in played.by_task.items() if is_easy.get(task) is easy])
        for name, easy in (("easy", True), ("hard", False))
    }
