"""One run's episodes in parts: as time goes on, by adapter version, and by how hard their tasks are."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import median_low

from engine.analysis.run_data import Metrics, RunData, metrics_of, won
from engine.analysis.statistics import mean
from engine.core.method_table import find_method
from engine.core.records import EpisodeSummary, Update


def third_parts(played: RunData) -> dict[str, list[EpisodeSummary]]:
    ends = [math.ceil(index * len(played.episodes) / 3) for index in range(4)]
    return {name: played.episodes[ends[at] : ends[at + 1]] for at, name in enumerate(("early", "middle", "late"))}


def thirds(played: RunData) -> Metrics:
    return {
        name: metrics_of(episodes) | {"gate_score": mean(episode.mean_gate_score for episode in episodes)}
        for name, episodes in third_parts(played).items()
    }


def easy_steps(reference: RunData) -> int:
    """The length of the reference's longest easy episode: a win in at most its median length.

    A loss is longer than any win, even if it ended early.
    """
    lengths = [episode.steps if won(episode) else math.inf for episode in reference.by_task.values()]
    limit = median_low(lengths) if lengths else 0
    return max((int(length) for length in lengths if length <= limit and math.isfinite(length)), default=0)


def difficulty_parts(played: RunData, reference: RunData) -> dict[str, list[EpisodeSummary]]:
    """Tasks that the reference did not play are in neither part."""
    limit = easy_steps(reference)
    is_easy = [(ours, won(theirs) and theirs.steps <= limit) for ours, theirs in played.common_with(reference)]
    return {name: [episode for episode, kind in is_easy if kind is (name == "easy")] for name in ("easy", "hard")}


def by_difficulty(played: RunData, reference: RunData) -> Metrics:
    return {name: metrics_of(episodes) for name, episodes in difficulty_parts(played, reference).items()}


def learns(played: RunData) -> bool:
    """Whether its later episodes could gain from its earlier ones, through weights or through examples."""
    settings = played.run.settings
    collects_examples = "experience" in find_method(settings.method).options and not settings.experience
    return bool(played.summary["updates"] or settings.recent_demos or collects_examples)


def by_adapter(episodes: Sequence[EpisodeSummary], updates: Sequence[Update]) -> list[Metrics]:
    """For each adapter version, the update that made it and the episodes that it played. Empty without updates."""
    played = defaultdict(list)
    for episode in episodes:
        played[episode.adapter_version].append(episode)
    made_by: dict[int, Update | None] = {0: None} | {update.version: update for update in updates} if updates else {}
    return [
        {"version": version} | _training(update) | metrics_of(played[version]) for version, update in made_by.items()
    ]


def _training(update: Update | None) -> Metrics:
    losses = update.losses if update and not update.diverged else ()
    return {
        "pairs": update.pairs if update else None,
        "first_loss": losses[0] if losses else None,
        "last_loss": losses[-1] if losses else None,
        "diverged": bool(update and update.diverged),
    }
