"""What a method may read of other episodes: those of the run that --experience names, or its own run's earlier ones."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from engine.agent.briefing import demonstration_of
from engine.core.records import Episode, Preparation, Run
from engine.store import Store
from engine.store.summaries import EVERY_EPISODE
from envs.protocol import Demonstration

Loaded = TypeVar("Loaded")


@dataclass(frozen=True)
class Example:
    """A success, without its prompts and scores."""

    source: str
    type: str
    demonstration: Demonstration
    plan: str | None = None


class Experience:
    def __init__(self, run: Run, store: Store) -> None:
        self._run, self._store = run, store
        self._source = int(run.settings.experience or run.id)
        self._examples: list[Example] = []
        # Episodes before this number are over, and their successes are among the examples.
        self._read_up_to = 0
        self._prepared: Any = None
        self._preparing = asyncio.Lock()

    def successes(self, before: int) -> list[Example]:
        """All of another run's, or those of this run that come before an episode."""
        settings = self._run.settings
        stop = EVERY_EPISODE.stop if settings.experience else before
        assert stop >= self._read_up_to, "a run that learns from itself plays its episodes in order"
        if unread := range(self._read_up_to, stop):
            with_steered = settings.train_on_steered and not settings.experience
            won = self._store.success_numbers(self._source, unread, with_steered=with_steered)
            self._examples += map(self._example, won)
            self._read_up_to = stop
        return list(self._examples)

    async def prepared(self, make: Callable[[list[Episode]], Preparation], load: Callable[[bytes], Loaded]) -> Loaded:
        """What `make` learns from the other run. It is made once and stored, so a resume or a fork has the same."""
        async with self._preparing:
            if self._prepared is None:
                weights = self._store.prepared_weights(self._run.id)
                if weights is None:
                    played = [
                        self._store.episode(self._source, n) for n in self._store.unsteered_episodes(self._source)
                    ]
                    preparation = await asyncio.to_thread(make, played)
                    self._store.add_preparation(self._run.id, preparation)
                    weights = preparation.weights
                self._prepared = load(weights)
        loaded: Loaded = self._prepared
        return loaded

    def _example(self, number: int) -> Example:
        episode = self._store.episode(self._source, number)
        plan = next((note.text for note in episode.steps[0].deliberation if note.kind == "plan"), None)
        return Example(f"run {episode.run}, episode {number}", episode.task.type, demonstration_of(episode), plan)
