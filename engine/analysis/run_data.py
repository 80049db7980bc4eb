"""A run with the episodes that count, read once for all the analyses."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from engine.analysis.metrics import counted, judged, summarise, totals
from engine.analysis.sameness import Start, adapters_of, began_alike, recipe_of, starts_of, world_of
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
    world: str
    starts: dict[int, Start]
    adapters: dict[str, str | None]
    recipe: str

    @classmethod
    def read(cls, store: Store, run: Run) -> "RunData":
        made_of = world_of(store, run), starts_of(store, run), adapters_of(store, run), recipe_of(store, run)
        return cls(run, summarise(store, run, judged_only=True), judged(counted(store.episodes(run.id))), *made_of)

    @property
    def seeds(self) -> tuple[int, int | None]:
        return self.run.settings.seed, self.run.settings.order_seed

    @cached_property
    def by_task(self) -> dict[TaskKey, EpisodeSummary]:
        """The first episode on each task. An id may mean another task in another world or split."""
        first: dict[TaskKey, EpisodeSummary] = {}
        for episode in self.episodes:
            first.setdefault((self.world, self.run.settings.split, episode.task.id), episode)
        return first

    def common_with(self, other: "RunData") -> list[tuple[EpisodeSummary, EpisodeSummary]]:
        """Each run's episode on the tasks that both played, in the same world and from the same start."""
        pairs = [(ours, other.by_task[task]) for task, ours in self.by_task.items() if task in other.by_task]
        return [
            pair for pair in pairs if began_alike(self.starts.get(pair[0].number), other.starts.get(pair[1].number))
        ]

    def began_otherwise(self, other: "RunData") -> int:
        """How many tasks have one id in both runs, but another goal or first observation."""
        return len(self.by_task.keys() & other.by_task.keys()) - len(self.common_with(other))


def won(episode: EpisodeSummary) -> bool:
    return episode.ending == "success"


def with_success_interval(figures: Metrics) -> Metrics:
    return figures | {"success_interval": wilson_interval(figures["successes"], figures["episodes"])}


def metrics_of(episodes: Sequence[EpisodeSummary]) -> Metrics:
    return with_success_interval(asdict(totals(episodes)))
