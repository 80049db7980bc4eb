"""A run with the episodes that count, read once for all the analyses."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from engine.analysis.metrics import counted, summarise, totals
from engine.analysis.statistics import wilson_interval
from engine.core.records import EpisodeSummary, Run
from engine.store import Store

Metrics = dict[str, Any]
TaskKey = tuple[str, str, str]


@dataclass(frozen=True)
class RunData:
    run: Run
    summary: Metrics
    episodes: list[EpisodeSummary]

    @classmethod
    def read(cls, store: Store, run: Run) -> "RunData":
        return cls(run, summarise(store, run), counted(store.episodes(run.id)))

    @cached_property
    def by_task(self) -> dict[TaskKey, EpisodeSummary]:
        """The first episode on each task. An id may mean another task in another environment or split."""
        first: dict[TaskKey, EpisodeSummary] = {}
        for episode in self.episodes:
            first.setdefault((self.run.settings.env, self.run.settings.split, episode.task.id), episode)
        return first


def won(episode: EpisodeSummary) -> bool:
    return episode.ending == "success"


def with_success_interval(figures: Metrics) -> Metrics:
    return figures | {"success_interval": wilson_interval(figures["successes"], figures["episodes"])}


def metrics_of(episodes: Sequence[EpisodeSummary]) -> Metrics:
    return with_success_interval(asdict(totals(episodes)))
