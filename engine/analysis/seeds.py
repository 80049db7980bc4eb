"""Runs that repeat one experiment, and how much they vary."""

from collections import defaultdict
from collections.abc import Sequence

from engine.analysis.run_data import Metrics, RunData
from engine.analysis.statistics import mean_and_spread

_FREE_TO_DIFFER = {"seed", "order_seed", "name", "batch", "speculate"}
_PER_EPISODE = ("critic_calls", "tokens", "computed_tokens", "seconds")


def repeats(runs: Sequence[RunData]) -> list[list[RunData]]:
    groups = defaultdict(list)
    for played in runs:
        if played.episodes:
            run = played.run
            groups[run.settings.model_dump_json(exclude=_FREE_TO_DIFFER), repr(run.unknown_settings)].append(played)
    return [group for group in groups.values() if len(group) > 1]


def over_seeds(group: Sequence[RunData]) -> Metrics:
    """Each run weighs the same. Costs are for one episode, since the runs may have played different numbers."""
    summaries = [played.summary for played in group]
    return {
        "runs": [played.run.id for played in group],
        **{name: mean_and_spread(run[name] for run in summaries) for name in ("success_rate", "horizon")},
        **{name: mean_and_spread(run[name] / run["episodes"] for run in summaries) for name in _PER_EPISODE},
    }
