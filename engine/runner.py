"""A run: tasks played in order, with updates between them."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from engine.agent import Agent
from engine.events import Driver
from engine.loop import EpisodeLoop
from engine.provenance import provenance_of
from engine.records import Episode, RunStatus
from engine.store import Store
from envs.protocol import Briefing, Demonstration, Environment, Task, Turn


class Runner:
    """Creating one stores a new run."""

    def __init__(self, agent: Agent, environment: Environment, tasks: list[Task], store: Store) -> None:
        self._agent, self._environment, self._store = agent, environment, store
        self.run = store.add_run(agent.settings, provenance_of(agent), tasks)
        self.learner = None
        if agent.actor:
            from engine.learning import Learner

            self.learner = Learner(self.run, store, agent.actor)

    async def play_all(self, driver: Driver) -> None:
        with self.recording_status():
            for task in self.run.tasks:
                await self.play(task, driver)
                await self.learn_if_due(driver)

    async def play(self, task: Task, driver: Driver) -> Episode:
        """Play one task as the run's next episode, under the latest adapter."""
        version = 0
        if self.learner:
            version = self.learner.latest_version()
            await self.learner.activate(version)
        observation = await asyncio.to_thread(self._environment.reset, task.id)
        briefing = self._briefing(task)
        episode = self._store.add_episode(self.run.id, task, observation, version)
        loop = EpisodeLoop(self.run.settings, self._environment, briefing, self._agent.cast(), self._store, driver)
        await loop.play(episode, observation)
        return episode

    async def learn_if_due(self, driver: Driver) -> None:
        if self.learner and self.learner.is_due():
            await self.learner.update(driver)

    @contextmanager
    def recording_status(self) -> Iterator[None]:
        """Store how the enclosed work ends as the run's status."""
        status: RunStatus = "interrupted"
        try:
            yield
            status = "finished"
        except Exception:
            status = "failed"
            raise
        finally:
            self._store.set_status(self.run.id, status)

    def _briefing(self, task: Task) -> Briefing:
        settings, briefing = self.run.settings, self._environment.briefing()
        demonstrations = list(briefing.demonstrations[: settings.demos])
        if settings.recent_demos:
            successes = self._store.successes(self.run.id, with_steered=settings.train_on_steered)
            recent = [past for past in successes if past.task.type == task.type][-settings.recent_demos :]
            demonstrations += [_as_demonstration(self._store.episode(self.run.id, past.number)) for past in recent]
        return replace(briefing, demonstrations=tuple(demonstrations))


def _as_demonstration(episode: Episode) -> Demonstration:
    turns = (Turn(step.observation.text, step.thought or "", step.action or "") for step in episode.steps)
    return Demonstration(episode.goal, tuple(turns))
