"""Play on from the steps of a stored run, with nothing stored. `why` and `calibrate` both do this."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, aclosing, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from engine.agent.agent import Agent, Trunks
from engine.agent.context import StepContext
from engine.agent.critics import consult_critic
from engine.config.environment import open_environment
from engine.core.daemon import DaemonThread, all_or_none
from engine.core.events import Driver
from engine.core.method_table import find_method
from engine.core.prompt import ContextOverflowError
from engine.core.records import Adapter, Critique, Episode, Run, Step
from engine.core.settings import Settings
from engine.core.specs import Function
from engine.run.branch import NotReproducedError, branch_off
from engine.run.loop import EpisodeLoop
from engine.run.starting import EpisodeStarter
from engine.run.threaded import EnvironmentFaultError, ThreadedEnvironment, closed_afterwards
from engine.store import Store
from envs.errors import BudgetSpentError, RunError
from envs.protocol import Observation
from envs.registry import BENCHMARKS

_TRIES = 2
Job = Callable[[Episode, Trunks], Awaitable[None]]
# How often both the control and the changed branch must end as they did. Where the change makes no difference and
# either wins with chance p, that happens with chance (p (1 - p)) ** 5, which is at most 1 in 1,024.
REPEATS = 5


class NoOutcomeError(RunError):
    """A branch ended in an error, which is neither a win nor a loss."""


class Branch(NamedTuple):
    """A step, as stored or changed, and the episode that playing on from it gave."""

    step: Step
    episode: Episode

    @property
    def won(self) -> bool:
        return self.episode.ending == "success"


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

    @contextmanager
    def on_own_bill(self) -> Iterator[None]:
        """Keep the cost apart from the run's. At its limit, the enclosed work ends with a warning."""
        on_billed = partial(self._store.add_to_bill, self._run.id, "branches")
        self._agent.charge_to(self._store.bills(self._run.id, "branches"), on_billed, self.warnings.append)
        try:
            yield
        except BudgetSpentError as stop:
            self.warnings.append(f"{stop} To go on, give a higher one.")

    @property
    def branches_each(self) -> int:
        """How many branches each episode in play may have at once."""
        return max(1, int(min(self._batch, self._agent.max_episodes())) // self._episodes_in_play)

    async def for_each(self, search: str, numbers: Iterable[int], job: Job) -> None:
        """Do the job on those episodes, several at once, each under the adapter that it had.

        One that turns out not to repeat is stored as such for this `search`, until a later job gets through it.
        """
        versions = {episode.number: episode.adapter_version for episode in self._store.episodes(self._run.id)}
        unrepeated = self._store.unrepeated(self._run.id, search)
        by_version: dict[int, list[int]] = defaultdict(list)
        # Those are likely to fail again, so they get what is left of a budget.
        for number in sorted(numbers, key=unrepeated.__contains__):
            by_version[versions[number]].append(number)
        async with aclosing(self._agent):
            with self._opened:
                for version, waiting in by_version.items():
                    await self._starter.activate(version)
                    await self._agent.activate("critic", self._critic_adapter)
                    await all_or_none([self._work_through(search, waiting, job) for _ in range(self._batch)])

    async def _work_through(self, search: str, waiting: list[int], job: Job) -> None:
        while waiting and self._episodes_in_play < self._agent.max_episodes():
            episode, trunks = self._store.episode(self._run.id, waiting.pop(0)), Trunks()
            self._episodes_in_play += 1
            try:
                # A control at the last step costs no model call, and shows a world that has changed since the run.
                await self._repeat(episode, Branch(episode.steps[-1], episode), trunks)
                await job(episode, trunks)
                self._store.set_unrepeated(self._run.id, episode.number, search, None)
            except NotReproducedError as reason:
                self._store.set_unrepeated(self._run.id, episode.number, search, str(reason))
                self.warnings.append(f"Episode {episode.number} was skipped, since it does not repeat. {reason}")
            except (NoOutcomeError, EnvironmentFaultError, ContextOverflowError) as fault:
                self.warn_of_error(episode, fault)
            finally:
                self._episodes_in_play -= 1

    def warn_of_error(self, source: Episode, fault: Exception) -> None:
        self.warnings.append(
            f"A branch of episode {source.number} ended in an error, so it is not counted, and the same command "
            f"tries it again: {fault}"
        )

    async def ask_critic(self, source: Episode, number: int, trunks: Trunks) -> Critique:
        async with self._restored(source, replace(source.steps[number], critiques=[]), trunks) as (_, context, _):
            await consult_critic(context)
            return context.step.critiques[-1]

    async def play_on(self, source: Episode, step: Step, trunks: Trunks) -> Branch:
        """Run the step's action in place of the stored one, and let the agent play to the end."""
        for _ in range(_TRIES):
            try:
                async with self._restored(source, step, trunks) as (loop, context, observation):
                    await loop.play(context.episode, await loop.act(context, observation))
            except (EnvironmentFaultError, ContextOverflowError) as error:
                fault = str(error)
                continue
            # When a call fails the actor's action runs, which is not what this agent would have done.
            if not (fault := critic_error(context.episode.steps[step.number + 1 :])):
                return Branch(step, context.episode)
        raise NoOutcomeError(fault)

    async def confirm(self, source: Episode, branches: Sequence[Branch], trunks: Trunks) -> list[Branch]:
        """Raise `NotReproducedError` unless each of these ends the same way every time. Returns what that played."""
        steered = any(step.steered for step in source.steps)
        repeats = repeats_needed(self._run.settings, self._agent.settings, steered=steered)
        # Another release may brief the agent in other words.
        if len({step.prompt.prefix for one in branches for step in one.episode.steps if step.prompt}) > 1:
            repeats = REPEATS
        return [await self._repeat(source, branch, trunks) for branch in branches for _ in range(repeats)]

    async def _repeat(self, source: Episode, first: Branch, trunks: Trunks) -> Branch:
        again = await self.play_on(source, first.step, trunks)
        if again.episode.ending != first.episode.ending:
            change = "unchanged" if first.episode is source else f'with "{first.step.action}"'
            raise NotReproducedError(
                f"Played on from step {first.step.number} {change}, it ends in {again.episode.ending} and not in "
                f"{first.episode.ending}. The world or the agent is random, or has changed since the run."
            )
        return again

    @asynccontextmanager
    async def _restored(
        self, source: Episode, step: Step, trunks: Trunks
    ) -> AsyncIterator[tuple[EpisodeLoop, StepContext, Observation]]:
        """The episode, brought back to just before this step's action. The step's thought and scores are kept."""
        async with self._room:
            world = self._idle.pop() if self._idle else await self._open_world()
            try:
                loop, observation = await branch_off(self._starter, source, step.number, world, Driver(), None, trunks)
                episode = replace(source, steps=source.steps[: step.number], ending=None, error=None)
                # The loop answers an inadmissible action itself.
                answer = None if step.invalid else step.synthetic_observation
                seen = replace(step.observation, tools=observation.tools, blank=observation.blank)
                step = replace(step, observation=seen, usage=[], outcome=None, synthetic_observation=answer)
                yield loop, loop.context(episode, step, await world.advice()), observation
            finally:
                self._idle.append(world)

    async def _open_world(self) -> ThreadedEnvironment:
        environment = await DaemonThread("opening").call(open_environment, self._agent.settings)
        return ThreadedEnvironment(self._opened.enter_context(closed_afterwards(environment)))


def with_action(step: Step, action: str, **changes: Any) -> Step:
    return replace(step, action=action, synthetic_observation=None, gives_up=False, **changes)


def critic_error(steps: Iterable[Step]) -> str:
    """Why a critic's call failed at one of these steps, or else empty."""
    return next((critique.error for step in steps for critique in step.critiques if critique.error), "")


def repeats_exactly(settings: Settings) -> bool:
    """Whether the settings alone fix an episode: a built-in world, no code of the user's, and local float32 models."""
    method = find_method(settings.method)
    if settings.env not in BENCHMARKS or not method.uses_model:
        return settings.env in BENCHMARKS
    calls_function = any(isinstance(spec, Function) for spec in (settings.gate_spec, settings.critic_spec))
    # Those may have been added to, or played again, since.
    reads_other_episodes = settings.recent_demos or "experience" in method.options
    return settings.dtype == "float32" and not (
        settings.quantize == "4bit" or settings.hosted_roles or calls_function or reads_other_episodes
    )


def repeats_needed(*played_with: Settings, steered: bool) -> int:
    """The agent need not do again what a person did, so a steered episode always needs its control."""
    return REPEATS if steered or not all(map(repeats_exactly, played_with)) else 0
