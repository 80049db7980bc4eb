"""A run: tasks started in order, several at a time, with updates between them."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from contextlib import ExitStack, aclosing
from dataclasses import replace

from engine.agent.agent import Agent
from engine.analysis.rescues import is_lost
from engine.config.environment import open_environment
from engine.config.sources import leaks, resolve_experience
from engine.config.unused import other_splits
from engine.core.daemon import DaemonThread, stop_all
from engine.core.events import Driver, EpisodeEnded
from engine.core.prompt import ContextOverflowError
from engine.core.records import Episode, Run
from engine.core.references import ADAPTER_OPTIONS
from engine.core.validation import changed
from engine.run.branch import NotReproducedError, restore, varies
from engine.run.budget import block_of, thresholds_for
from engine.run.identity import provenance_of
from engine.run.resume import NotReplayableError, check_same_tasks, episodes_to_retry
from engine.run.starting import EpisodeStarter, SeenTasks, recording_status
from engine.run.tally import Tally
from engine.run.threaded import EnvironmentFaultError, ThreadedEnvironment, closed_afterwards
from engine.store import Store
from envs.errors import BadInputError, RunError
from envs.protocol import Environment, Observation, Task

_TRIES = 2
_ERRORS_IN_A_ROW = 3
# An episode that was played, and the fault that ended it, if one did.
_Played = tuple[Episode, Exception | None]
_Playing = dict[asyncio.Task[_Played], tuple[int, ThreadedEnvironment]]
LossSearch = Callable[[Agent, Run, Store, Collection[int]], Awaitable[None]]


class Runner:
    """Creating one stores a new run, unless it is given one to resume."""

    def __init__(
        self, agent: Agent, environment: Environment, tasks: list[Task], store: Store, resumed: Run | None = None
    ) -> None:
        settings = changed(resolve_experience(agent.settings, store), batch=agent.batch())
        self._agent = agent = replace(agent, settings=settings)
        self._environment, self._store = ThreadedEnvironment(environment), store
        if resumed:
            check_same_tasks(resumed, tasks)
            self.run = replace(resumed, settings=settings)
        else:
            adapters = [
                store.named_adapter(name, settings.env, role)[1] if (name := getattr(settings, option)) else None
                for option, role in ADAPTER_OPTIONS.items()
            ]
            provenance = provenance_of(agent, environment, [*leaks(settings, tasks, store), *other_splits(settings)])
            self.run = store.add_run(settings, provenance, tasks, *adapters)
        self._starter = EpisodeStarter(agent, self.run, store)
        self.online_sft = self._starter.online_sft
        self._seen = SeenTasks(self.run, store)
        self._taus: dict[int, float] = {}
        self._searched: set[int] = set()
        self._starter.charge_to(self.run)

    def forget_errors(self) -> None:
        """Put the episodes that an error ended or stopped back among those to play."""
        with self._store.claim(self.run):
            self._store.forget_episodes(self.run, episodes_to_retry(self._store, self.run))

    async def play_all(self, driver: Driver, search: LossSearch | None = None) -> None:
        """Play whatever is left of the run. --rescue needs the `search` that `play_run` gives."""
        with self._store.claim(self.run), recording_status(self._store, self.run.id), ExitStack() as opened:
            playing: _Playing = {}
            try:
                await self._keep_busy(playing, opened, driver, search)
            finally:
                await stop_all(playing)
                await self._agent.aclose()

    async def play(self, task: Task, driver: Driver) -> Episode:
        """Play one task under the latest adapter, as the run's next episode."""
        await self._activate_latest()
        self._store.abandon_unfinished(self.run.id)
        number = len(self._store.episodes(self.run.id))
        async with aclosing(self._agent):
            episode, fault = await self._play(number, task, self._environment, driver, tries=1)
        if fault:
            raise fault
        return episode

    async def learn_if_due(self, driver: Driver) -> None:
        if self.online_sft and self.run.settings.sft_every and self.online_sft.successes_wanted() <= 0:
            await self.online_sft.update(driver)

    async def _keep_busy(self, playing: _Playing, opened: ExitStack, driver: Driver, search: LossSearch | None) -> None:
        tasks, settings = self.run.tasks, self.run.settings
        finished = {episode.number for episode in self._store.episodes(self.run.id) if episode.complete}
        waiting = deque(number for number in range(len(tasks)) if number not in finished)
        idle = [self._environment]
        failed: set[int] = set()
        tally = Tally(self.run, self._store)
        while not tally.is_decided:
            if not playing:
                if losses := {number for number in self._losses_to_search() if not waiting or number < waiting[0]}:
                    assert search is not None
                    await search(self._agent, self.run, self._store, losses)
                    self._searched |= losses
                await self.learn_if_due(driver)
                await self._activate_latest()
            in_play, starting = [number for number, _ in playing.values()], list[int]()
            while waiting and self._may_start(waiting[0], in_play + starting):
                starting.append(waiting.popleft())
            # Every world is opened first, so that these episodes start together and share their passes.
            while len(idle) < len(starting):
                another = await DaemonThread("opening").call(open_environment, settings)
                idle.append(ThreadedEnvironment(opened.enter_context(closed_afterwards(another))))
            for number in starting:
                world = idle.pop()
                playing[asyncio.create_task(self._play(number, tasks[number], world, driver, _TRIES))] = number, world
            if not playing:
                return
            done, _ = await asyncio.wait(playing, return_when=asyncio.FIRST_COMPLETED)
            for job in done:
                (_, fault), (number, world) = job.result(), playing.pop(job)
                idle.append(world)
                if fault:
                    failed.add(number)
                    _stop_after_a_row(failed, number, min(_ERRORS_IN_A_ROW, len(tasks)), fault)
            await tally.catch_up(driver)
        # At --batch 1 the later episodes would never have begun.
        await stop_all(playing)
        later = [episode.number for episode in self._store.episodes(self.run.id) if episode.number >= tally.count]
        self._store.forget_episodes(self.run, later)

    def _may_start(self, number: int, in_play: list[int]) -> bool:
        """Whether an episode started now would be the one that it is at --batch 1."""
        settings = self.run.settings
        if not in_play:
            return True
        if len(in_play) >= min(settings.batch or 1, self._agent.max_episodes()):
            return False
        if settings.critic_budget and min(in_play) < block_of(number, self.run).start:
            return False
        if not (self.online_sft and settings.sft_every):
            return True
        # If all that may yet be won or rescued could bring on an update, this episode might have to follow it.
        return len({*in_play, *self._losses_to_search()}) < self.online_sft.successes_wanted()

    def _losses_to_search(self) -> set[int]:
        if not self.run.settings.rescue:
            return set()
        episodes, version = self._store.episodes(self.run.id), self._starter.latest_version()
        return {one.number for one in episodes if is_lost(one) and one.adapter_version == version} - self._searched

    async def _activate_latest(self) -> None:
        await self._starter.activate(self._starter.latest_version())

    async def _play(self, number: int, task: Task, world: ThreadedEnvironment, driver: Driver, tries: int) -> _Played:
        """Play an episode to its end. After an environment's fault it goes on from its stored steps."""
        fault: Exception | None = None
        for _ in range(tries):
            try:
                episode, observation = await self._begin(number, task, world, after_fault=fault is not None)
                self._seen.mark(episode, observation)
                loop = await self._starter.loop(episode, world, driver, self._store, self._tau_of(number))
                await loop.play(episode, observation)
                return episode, None
            except EnvironmentFaultError as error:
                fault = error
                # The call that failed may have had its effect.
                if world.offered_tools and not world.replayable:
                    break
            except ContextOverflowError as error:
                fault = error
                break
            except NotReplayableError as error:
                fault = fault or RunError(f"It was cut short, and cannot go on. {error}")
                break
        reopened = self._store.reopen_episode(self.run.id, number)
        episode = reopened or self._add_episode(number, task, Observation("", "", ()))
        episode.ending, episode.error = "error", str(fault)
        self._store.end_episode(episode)
        await driver.notice(EpisodeEnded(episode))
        return episode, fault

    async def _begin(
        self, number: int, task: Task, world: ThreadedEnvironment, *, after_fault: bool
    ) -> tuple[Episode, Observation]:
        """The episode after its stored steps, if any. Where the world's text varies, it begins again instead."""
        if episode := self._store.reopen_episode(self.run.id, number):
            try:
                return episode, await restore(episode, len(episode.steps), world)
            except NotReproducedError as error:
                # Its tools may have come later than the step that differs.
                if self._store.run(self.run.id).has_effects:
                    raise NotReplayableError from None
                if not (after_fault or await varies(episode, error, world)):
                    episode.ending, episode.error = "interrupted", str(error)
                    self._store.end_episode(episode)
                    raise RunError(f"{error} If that does not matter, add --retry-errors to play it anew.") from None
            self._store.forget_episodes(self.run, [number])
        observation = await world.reset(task.id)
        return self._add_episode(number, task, observation), observation

    def _tau_of(self, number: int) -> float | None:
        if self.run.settings.critic_budget and number not in self._taus:
            block = block_of(number, self.run)
            self._taus |= zip(block, thresholds_for(block, self.run, self._store), strict=True)
        return self._taus.get(number)

    def _add_episode(self, number: int, task: Task, start: Observation) -> Episode:
        return self._store.add_episode(self.run.id, task, start, self._starter.latest_version(), number)


def _stop_after_a_row(failed: set[int], latest: int, length: int, fault: Exception) -> None:
    """Stop if neighbouring episodes all failed. Going by their numbers makes that the same at any batch size."""
    if any(failed.issuperset(range(first, first + length)) for first in range(latest - length + 1, latest + 1)):
        overflows = isinstance(fault, ContextOverflowError)
        cause = (
            "One task after another overflows the context"
            if overflows
            else "The environment fails on one task after another"
        )
        raise (BadInputError if overflows else RunError)(
            f"{cause}. {fault}\nThose episodes stay failed, unless you mend the cause and resume with --retry-errors."
        )
