"""Play on from the steps of a stored run, with nothing stored. `why` and `calibrate` both do this."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import ExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from engine.agent.agent import Agent, Trunks
from engine.agent.context import StepContext
from engine.agent.critics import consult_critic
from engine.config.environment import open_environment
from engine.core.cost import hosted_cost
from engine.core.daemon import DaemonThread
from engine.core.events import Driver
from engine.core.prompt import ContextOverflowError
from engine.core.records import Adapter, Critique, Ending, Episode, Run, Step
from engine.core.settings import Settings
from engine.run.loop import EpisodeLoop
from engine.run.restore import NotReproducedError, restore
from engine.run.starting import EpisodeStarter
from engine.run.threaded import EnvironmentFaultError, ThreadedEnvironment, closed_afterwards
from engine.store import Store
from envs.errors import BudgetSpentError
from envs.protocol import Observation


class _Unstored:
    def add_step(
        self, episode: Episode, step: Step, after: Observation, ending: Ending | None, billed: str | None = None
    ) -> None:
        pass

    def end_episode(self, episode: Episode) -> None:
        pass


@dataclass(frozen=True)
class Branch:
    """A stored episode, brought back to just before one step's action. The step's thought and scores are kept."""

    loop: EpisodeLoop
    context: StepContext
    observation: Observation

    async def ask_critic(self) -> Critique:
        self.context.step.critiques = []
        await consult_critic(self.context)
        return self.context.step.critiques[-1]

    async def play_on(self, action: str) -> Episode:
        """Run this action, and let the agent play to the end."""
        step, episode = self.context.step, self.context.episode
        step.action, step.chosen_by, step.steered = action, "search", True
        try:
            await self.loop.play(episode, await self.loop.act(self.context, self.observation))
        except (EnvironmentFaultError, ContextOverflowError) as fault:
            episode.ending, episode.error = "error", str(fault)
        return episode


class Brancher:
    """`critic_adapter` is that of the agent's critic, which need not be the run's."""

    def __init__(self, agent: Agent, root: Run, run: Run, store: Store, critic_adapter: Adapter | None) -> None:
        self._agent, self._run, self._store, self._critic_adapter = agent, run, store, critic_adapter
        self._starter = EpisodeStarter(agent, root, store)
        self._idle: list[ThreadedEnvironment] = []
        self._opened = ExitStack()
        self._batch, self._episodes_in_play = agent.batch(), 0
        self._room = asyncio.Semaphore(self._batch)
        self.warnings: list[str] = []
        if hosted := agent.hosted:
            hosted.spent = hosted_cost(agent.settings, *store.branch_bill(run.id))
            hosted.on_billed = partial(store.add_to_branch_bill, run.id)
            hosted.on_notice = self.warnings.append

    @property
    def branches_each(self) -> int:
        """How many branches each episode in play may have at once."""
        return max(1, int(min(self._batch, self._agent.max_episodes())) // self._episodes_in_play)

    async def for_each(self, numbers: Iterable[int], job: Callable[[Episode, Trunks], Awaitable[None]]) -> None:
        """Do the job on those episodes, several at once, each under the adapter that it had."""
        versions = {episode.number: episode.adapter_version for episode in self._store.episodes(self._run.id)}
        by_version: dict[int, list[int]] = defaultdict(list)
        for number in numbers:
            by_version[versions[number]].append(number)
        async with aclosing(self._agent):
            with self._opened:
                try:
                    for version, waiting in by_version.items():
                        await self._starter.activate(version)
                        await self._agent.activate_critic(self._critic_adapter)
                        await _all_or_none([self._work_through(waiting, job) for _ in range(self._batch)])
                except BudgetSpentError as stop:
                    self.warnings.append(f"{stop} To go on, give a higher one.")

    async def _work_through(self, waiting: list[int], job: Callable[[Episode, Trunks], Awaitable[None]]) -> None:
        while waiting and self._episodes_in_play < self._agent.max_episodes():
            episode = self._store.episode(self._run.id, waiting.pop(0))
            self._episodes_in_play += 1
            try:
                await job(episode, {})
            except (NotReproducedError, EnvironmentFaultError, ContextOverflowError) as fault:
                self.warnings.append(f"Episode {episode.number} was skipped. {fault}")
            finally:
                self._episodes_in_play -= 1

    @asynccontextmanager
    async def branch(self, source: Episode, number: int, trunks: Trunks) -> AsyncIterator[Branch]:
        async with self._room:
            world = self._idle.pop() if self._idle else await self._open_world()
            try:
                observation = await restore(source, number, world)
                episode = replace(source, steps=source.steps[:number], ending=None, error=None)
                step = replace(source.steps[number], usage=[], outcome=None, synthetic_observation=None, gives_up=False)
                settings = as_played(self._agent.settings, step)
                loop = await self._starter.loop(episode, world, settings, Driver(), _Unstored(), trunks)
                yield Branch(loop, loop.context(episode, step, await world.advice()), observation)
            finally:
                self._idle.append(world)

    async def _open_world(self) -> ThreadedEnvironment:
        environment = await DaemonThread("opening").call(open_environment, self._agent.settings)
        return ThreadedEnvironment(self._opened.enter_context(closed_afterwards(environment)))


def as_played(settings: Settings, step: Step) -> Settings:
    """The settings with the step's own tau: under a critic budget, each block of episodes had another."""
    return settings.model_copy(update={"tau": step.proposed_gate.tau}) if step.proposed_gate else settings


async def stop_all(tasks: Iterable[asyncio.Future[Any]]) -> None:
    await asyncio.gather(*(task for task in tasks if task.cancel() or task.done()), return_exceptions=True)


async def _all_or_none(jobs: list[Awaitable[None]]) -> None:
    """The first error stops the other jobs, and is raised as it is, not in a group."""
    tasks = list(map(asyncio.ensure_future, jobs))
    try:
        await asyncio.gather(*tasks)
    finally:
        await stop_all(tasks)
