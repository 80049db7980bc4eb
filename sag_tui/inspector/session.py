"""A live run behind the screen: it loads the agent, plays episodes under the debugger, and survives their errors."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from engine.agent.agent import Agent, LoadedModels
from engine.config.environment import choose_tasks, open_environment
from engine.config.unused import unused_options
from engine.core.records import Origin, Rollout
from engine.core.settings import Settings
from engine.run.branch import play_fork
from engine.run.runner import Runner
from engine.run.threaded import close_or_abandon
from engine.run.variant import Variant
from engine.store import Store
from envs.protocol import Environment, Task
from sag_tui.inspector.debugger import Debugger, Until
from sag_tui.inspector.loader import AgentLoader, error_words, in_background

Job = Callable[[], Coroutine[Any, Any, None]]


class Session:
    """Plays the settings' tasks, or with an origin the one episode that forks from there."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        models: LoadedModels,
        origin: Origin | None = None,
        notice: str | None = None,
        variant: Variant | None = None,
    ) -> None:
        self.settings, self.store, self.origin, self._variant = settings, store, origin, variant
        self.on_change: Callable[[], None] = lambda: None
        self.debugger = Debugger(lambda: self.on_change())
        self.runner: Runner | None = None
        self.preparing: str | None = None
        """What is being waited for before an episode can start."""
        self.loader = AgentLoader(models)
        self.agent: Agent | None = None
        self.warnings = [notice] if notice else []
        self.error: str | None = None
        self._claim = ExitStack()
        self._environment: Environment | None = None
        self._played: set[Task] = set()
        self._playing: asyncio.Task[None] | None = None
        self._training: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return any(job and not job.done() for job in (self._playing, self._training))

    @property
    def training(self) -> bool:
        return self.debugger.training is not None or bool(self._training and not self._training.done())

    @property
    def next_task(self) -> Task | None:
        tasks = self.runner.run.tasks if self.runner else []
        return next((task for task in tasks if task not in self._played), None)

    @cached_property
    def rescue(self) -> Rollout | None:
        """The original's, if this fork begins at its step with the same agent."""
        if self.origin is None or self._variant:
            return None
        found = self.store.rescues(self.origin.run).get(self.origin.episode)
        return found if found and found.step == self.origin.step else None

    def start(self, task: Task | None = None) -> None:
        """Leave the episode in play, if any, for this task or the next."""
        earlier = self._playing

        async def job() -> None:
            await _stopped(earlier)
            await (self._fork(self.origin) if self.origin else self._play(task))

        self.preparing = "Starting"
        self._playing = self._launch(job)

    def train(self, *, with_steered: bool) -> None:
        """Update now. An episode in play keeps the adapter that it began with."""
        online_sft, episode = self.runner.online_sft if self.runner else None, self.debugger.episode
        assert online_sft is not None

        async def job() -> None:
            try:
                await online_sft.update(self.debugger, with_steered=with_steered)
            finally:
                if episode and episode.ending is None and not _cancelled():
                    await online_sft.activate(episode.adapter_version)

        self._training = self._launch(job)

    def learn_correction(self, then: Callable[[], object]) -> None:
        """Train on the fork's episode, and call `then` once the adapter is stored."""
        from engine.teaching.fork import learn_correction

        async def job() -> None:
            assert self.debugger.episode and self.agent and self.agent.actor
            await learn_correction(self.debugger.episode, self.agent.actor, self.store, self.debugger)
            then()

        self._training = self._launch(job)

    async def close(self) -> None:
        self.on_change = lambda: None
        await _stopped(self._training)
        await _stopped(self._playing)
        if self._environment:
            close_or_abandon(self._environment)
        with self._claim:
            if self.runner:
                cut_short = any(not episode.complete for episode in self.store.episodes(self.runner.run.id))
                self.store.set_status(self.runner.run.id, "interrupted" if cut_short or self.next_task else "finished")

    def _launch(self, job: Job) -> asyncio.Task[None]:
        async def guarded() -> None:
            try:
                await job()
            except Exception as error:  # Whatever a model or an environment raises, the app stays up.
                self.error = error_words(error)
                self.preparing = self.debugger.training = self.debugger.until = self.debugger.writing = None

        self.error = None
        task = asyncio.create_task(guarded())
        task.add_done_callback(lambda _: self.on_change())
        self.on_change()
        return task

    async def _play(self, task: Task | None) -> None:
        if self.runner is None:
            agent, environment = await self._prepare()
            tasks = await in_background(choose_tasks, self.settings, environment)
            self.runner = Runner(agent, environment, tasks, self.store)
            self._claim.enter_context(self.store.claim(self.runner.run))
            self.warnings += self.runner.run.caveats
        task = task or self.next_task
        while task:
            self._played.add(task)
            self.preparing = self.debugger.episode = None
            await self.runner.play(task, self.debugger)
            await self.runner.learn_if_due(self.debugger)
            task = self.next_task if self.debugger.until is Until.TASKS_END else None
        self.debugger.until = None

    async def _fork(self, origin: Origin) -> None:
        agent, environment = await self._prepare()
        self.preparing = None
        await play_fork(origin, agent, environment, self.store, self.debugger, self._variant)

    async def _prepare(self) -> tuple[Agent, Environment]:
        self.store.check_writable()
        if self._environment is None:
            self._environment = await in_background(open_environment, self.settings)
        if self.origin:
            # A missing task should be known before a model is fetched for it.
            self._environment.task(self.store.episode(self.origin.run, self.origin.episode).task.id)
        unused = [] if self.origin else unused_options(self.settings, steerable=True)
        self.agent = agent = await self.loader.load(self.settings)
        self.settings = agent.settings
        self.warnings += dict.fromkeys([*agent.warnings, *unused])
        return agent, self._environment


def _cancelled() -> bool:
    task = asyncio.current_task()
    return bool(task and task.cancelling())


async def _stopped(job: asyncio.Task[None] | None) -> None:
    if job:
        job.cancel()
        await asyncio.wait([job])
