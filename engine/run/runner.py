"""A run: tasks started in order, several at a time, with updates between them."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from engine.agent.agent import Agent
from engine.agent.briefing import brief
from engine.agent.experience import Experience
from engine.config.environment import open_environment
from engine.config.sources import leaks, resolve_experience
from engine.core.cost import hosted_cost
from engine.core.events import Driver, EpisodeEnded
from engine.core.records import Episode, Run, RunStatus
from engine.core.references import ADAPTER_OPTIONS
from engine.run.budget import block_start, threshold_for
from engine.run.loop import EpisodeLoop
from engine.run.provenance import provenance_of
from engine.run.restore import restore
from engine.run.resume import check_unchanged
from engine.run.threaded import EnvironmentFaultError, ThreadedEnvironment
from engine.store import Store
from envs.errors import RunError, RunHaltedError
from envs.protocol import Environment, Observation, Task

_TRIES = 2
_ERRORS_IN_A_ROW = 3


class Runner:
    """Creating one stores a new run, unless it is given one to resume."""

    def __init__(
        self, agent: Agent, environment: Environment, tasks: list[Task], store: Store, resumed: Run | None = None
    ) -> None:
        self._agent, self._environment, self._store = agent, ThreadedEnvironment(environment), store
        settings = resolve_experience(agent.settings, store).model_copy(update={"batch": agent.batch()})
        if resumed:
            check_unchanged(resumed, agent, tasks)
            self.run = replace(resumed, settings=settings)
        else:
            adapters = [
                store.named_adapter(name, settings.env, role)[1] if (name := getattr(settings, option)) else None
                for option, role in ADAPTER_OPTIONS.items()
            ]
            provenance = provenance_of(agent, environment, leaks(settings, tasks, store))
            self.run = store.add_run(settings, provenance, tasks, *adapters)
        self._experience = Experience(self.run, store)
        if agent.hosted:
            agent.hosted.spent = hosted_cost(settings, *store.hosted_usage(self.run)[:2])
        self.online_sft = None
        if agent.actor:
            from engine.training.online import OnlineSFT

            self.online_sft = OnlineSFT(self.run, store, agent.actor)

    async def play_all(self, driver: Driver) -> None:
        """Play whatever is left of the run."""
        with self._store.claim(self.run), recording_status(self._store, self.run.id), ExitStack() as opened:
            playing: dict[asyncio.Task[Episode], tuple[int, ThreadedEnvironment]] = {}
            try:
                await self._keep_busy(playing, opened, driver)
            finally:
                for job in playing:
                    job.cancel()
                await asyncio.gather(*playing, return_exceptions=True)

    async def play(self, task: Task, driver: Driver) -> Episode:
        """Play one task as the run's next episode, under the latest adapter."""
        await self._activate_latest()
        number = len(self._store.episodes(self.run.id))
        episode = await self._play(number, task, self._environment, driver, tries=1)
        if episode.ending == "error":
            raise RunError(episode.error)
        return episode

    async def learn_if_due(self, driver: Driver) -> None:
        if self.online_sft and self.online_sft.successes_wanted() <= 0:
            await self.online_sft.update(driver)

    async def _keep_busy(
        self, playing: dict[asyncio.Task[Episode], tuple[int, ThreadedEnvironment]], opened: ExitStack, driver: Driver
    ) -> None:
        tasks, settings = self.run.tasks, self.run.settings
        finished = {episode.number for episode in self._store.episodes(self.run.id) if episode.complete}
        waiting = deque(number for number in range(len(tasks)) if number not in finished)
        idle, errors = [self._environment], 0
        while True:
            if not playing:
                await self.learn_if_due(driver)
                await self._activate_latest()
            while waiting and self._may_start(waiting[0], [number for number, _ in playing.values()]):
                number = waiting.popleft()
                world = (
                    idle.pop()
                    if idle
                    else ThreadedEnvironment(opened.enter_context(closing(open_environment(settings))))
                )
                playing[asyncio.create_task(self._play(number, tasks[number], world, driver, _TRIES))] = number, world
            if not playing:
                return
            done, _ = await asyncio.wait(playing, return_when=asyncio.FIRST_COMPLETED)
            for job in done:
                episode = job.result()
                idle.append(playing.pop(job)[1])
                errors = errors + 1 if episode.ending == "error" else 0
                if errors == min(_ERRORS_IN_A_ROW, len(tasks)):
                    raise RunError(
                        f"The environment fails on one task after another. {episode.error}\n"
                        "Those episodes stay failed, also on resuming. If the fault is its own, mend it and start anew."
                    )

    def _may_start(self, number: int, in_play: list[int]) -> bool:
        """Whether an episode started now would be the one that it is at --batch 1."""
        settings = self.run.settings
        if not in_play:
            return True
        if len(in_play) >= min(settings.batch or 1, self._agent.max_episodes()):
            return False
        if settings.critic_budget and min(in_play) < block_start(number):
            return False
        # If all that are in play could together bring on an update, this episode might have to follow it.
        return self.online_sft is None or len(in_play) < self.online_sft.successes_wanted()

    async def _activate_latest(self) -> None:
        if self.online_sft:
            await self.online_sft.activate(self.online_sft.latest_version())

    async def _play(self, number: int, task: Task, world: ThreadedEnvironment, driver: Driver, tries: int) -> Episode:
        """Go on from the episode's stored steps, if any, which is also how to recover from an environment's fault."""
        run, store, settings = self.run, self._store, self.run.settings
        if settings.critic_budget:
            settings = settings.model_copy(update={"tau": threshold_for(number, run, store)})
        for _ in range(tries):
            try:
                if episode := store.reopen_episode(run.id, number):
                    observation = await restore(episode, len(episode.steps), world)
                else:
                    observation = await world.reset(task.id)
                    episode = self._add_episode(number, task, observation)
                briefing = brief(await world.briefing(), episode, run, store)
                loop = EpisodeLoop(
                    settings, world, briefing, self._agent.episode_models(), store, driver, self._experience
                )
                await loop.play(episode, observation)
                return episode
            except EnvironmentFaultError as error:
                fault = str(error)
        episode = store.reopen_episode(run.id, number) or self._add_episode(number, task, Observation("", "", ()))
        episode.ending, episode.error = "error", fault
        store.end_episode(episode)
        await driver.notice(EpisodeEnded(episode))
        return episode

    def _add_episode(self, number: int, task: Task, start: Observation) -> Episode:
        version = self.online_sft.latest_version() if self.online_sft else 0
        return self._store.add_episode(self.run.id, task, start, version, number)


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
