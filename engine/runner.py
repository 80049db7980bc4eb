"""A run: tasks played in order, with updates between them."""

from collections.abc import Iterator
from contextlib import contextmanager

from engine.agent import Agent
from engine.briefing import brief
from engine.events import Driver
from engine.loop import EpisodeLoop
from engine.provenance import provenance_of
from engine.records import Episode, RunStatus
from engine.store import Store
from engine.threaded import ThreadedEnvironment
from envs.errors import RunHaltedError
from envs.protocol import Environment, Task


class Runner:
    """Creating one stores a new run."""

    def __init__(self, agent: Agent, environment: Environment, tasks: list[Task], store: Store) -> None:
        self._agent, self._environment, self._store = agent, ThreadedEnvironment(environment), store
        self.run = store.add_run(agent.settings, provenance_of(agent, environment), tasks)
        self.learner = None
        if agent.actor:
            from engine.learning import Learner

            self.learner = Learner(self.run, store, agent.actor)

    async def play_all(self, driver: Driver) -> None:
        with recording_status(self._store, self.run.id):
            for task in self.run.tasks:
                await self.play(task, driver)
                await self.learn_if_due(driver)

    async def play(self, task: Task, driver: Driver) -> Episode:
        """Play one task as the run's next episode, under the latest adapter."""
        run, store, version = self.run, self._store, 0
        if self.learner:
            version = self.learner.latest_version()
            await self.learner.activate(version)
        observation = await self._environment.reset(task.id)
        offered = await self._environment.briefing()
        episode = store.add_episode(run.id, task, observation, version)
        briefing = brief(offered, episode, run, store)
        loop = EpisodeLoop(run.settings, self._environment, briefing, self._agent.cast(), store, driver)
        await loop.play(episode, observation)
        return episode

    async def learn_if_due(self, driver: Driver) -> None:
        if self.learner and self.learner.is_due():
            await self.learner.update(driver)


@contextmanager
def recording_status(store: Store, run: int) -> Iterator[None]:
    """Store how the enclosed work ends as the run's status."""
    status: RunStatus = "interrupted"
    try:
        yield
        status = "finished"
    except RunHaltedError:
        raise
    except Exception:
        status = "failed"
        raise
    finally:
        store.set_status(run, status)
