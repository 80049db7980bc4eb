"""Read and write runs. Each write is one transaction, committed before it returns."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

from engine.core.records import Adapter, Episode, Run
from engine.core.settings import Settings
from engine.store.annotations import AnnotationRows
from engine.store.branches import BranchRows
from engine.store.connection import writing
from engine.store.damage import explaining_damage
from engine.store.episodes import episode_row
from engine.store.learning import LearningRows
from engine.store.runs import run_row
from engine.store.search import SearchRows
from engine.store.steps import insert


@explaining_damage
class Store(LearningRows, BranchRows, AnnotationRows, SearchRows):
    """One database. Its methods are in its bases, one a job; only what spans runs and episodes is here."""

    def add_fork(
        self,
        settings: Settings,
        provenance: dict[str, Any],
        source: Episode,
        step: int,
        adapter: Adapter | None = None,
        critic_adapter: Adapter | None = None,
    ) -> Run:
        """A run of one steered episode, which has the source's number and a copy of its steps before `step`."""
        origin = {"fork_run": source.run, "fork_episode": source.number, "fork_step": step}
        with writing(self._db):
            copies = {"starting_adapter": self._keep(adapter), "critic_adapter": self._keep(critic_adapter)}
            insert(self._db, "runs", [run_row(settings, provenance, [source.task]) | origin | copies])
            run = self.run("last")
            branch = replace(source, run=run.id, last_observation=source.steps[0].observation)
            insert(self._db, "episodes", [episode_row(branch) | {"steered": True}])
            for shared, following in pairwise(source.steps[: step + 1]):
                self._write_step(branch, shared, following.observation, None)
        return run
