"""What a run learnt as it played."""

from collections import defaultdict
from collections.abc import Sequence

from engine.analysis.run_data import Metrics, RunData, metrics_of
from engine.core.method_table import find_method
from engine.core.records import EpisodeSummary, Update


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
