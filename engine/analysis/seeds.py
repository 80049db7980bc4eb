"""Runs that repeat one experiment, and how much they vary."""

from collections import defaultdict
from collections.abc import Sequence

from engine.analysis.run_data import Metrics, RunData
from engine.analysis.statistics import mean_and_spread
from engine.core.references import ADAPTER_OPTIONS

_PER_EPISODE = ("critic_calls", "tokens", "computed_tokens", "seconds")


def grouped(runs: Sequence[RunData]) -> list[list[RunData]]:
    """Every run, among those that are the same experiment under other seeds. The first runs' groups come first."""
    groups = [group for alike in with_same_settings(runs) for group in experiments(alike)]
    groups += [[played] for played in runs if not played.episodes]
    places = {played.run.id: place for place, played in enumerate(runs)}
    return sorted(groups, key=lambda group: places[group[0].run.id])


def repeats(runs: Sequence[RunData]) -> list[list[RunData]]:
    return [group for group in grouped(runs) if len(group) > 1]


def with_same_settings(runs: Sequence[RunData]) -> list[list[RunData]]:
    groups = defaultdict(list)
    for played in runs:
        if played.episodes:
            groups[played.recipe].append(played)
    return list(groups.values())


def experiments(alike: Sequence[RunData]) -> list[list[RunData]]:
    """Runs with the same settings, parted by what those settings stood for when each was played."""
    groups: list[list[RunData]] = []
    for played in alike:
        if group := next((group for group in groups if all(_is_repeat(played, one) for one in group)), None):
            group.append(played)
        else:
            groups.append([played])
    return groups


def _is_repeat(played: RunData, other: RunData) -> bool:
    # A world that draws from the run's seed is meant to begin otherwise under another.
    seeded = (played.run.provenance.get("world") or {}).get("seeded")
    may_vary = seeded and played.run.settings.seed != other.run.settings.seed
    # Each seed may start from the adapter that a run of its own made.
    named_alike = [
        one for one in ADAPTER_OPTIONS if getattr(played.run.settings, one) == getattr(other.run.settings, one)
    ]
    if any(played.adapters[option] != other.adapters[option] for option in named_alike):
        return False
    return _made_of(played) == _made_of(other) and (may_vary or not played.began_otherwise(other))


def _made_of(played: RunData) -> list[object]:
    provenance = played.run.provenance
    revisions = [(provenance.get(role) or {}).get("revision") for role in ("actor", "critic", "embedder")]
    return [played.world, provenance.get("functions") or {}, revisions, played.summary["dataset"]]


def over_seeds(group: Sequence[RunData]) -> Metrics:
    """Each run weighs the same. Costs are for one episode, since the runs may have played different numbers."""
    summaries = [played.summary for played in group]
    return {
        "runs": [played.run.id for played in group],
        **{name: mean_and_spread(run[name] for run in summaries) for name in ("success_rate", "horizon")},
        **{name: mean_and_spread(run[name] / run["episodes"] for run in summaries) for name in _PER_EPISODE},
    }
