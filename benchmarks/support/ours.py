"""The engine's side of each comparison."""

import asyncio
from argparse import Namespace
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from benchmarks.support.figures import clock
from benchmarks.support.recorded import DEFAULTS, Question, RecordedStep
from engine.agent.agent import Agent, load_agent
from engine.config.environment import choose_tasks, open_environment
from engine.config.options import build_settings
from engine.core.events import Driver
from engine.core.learning_rate import with_learning_rate
from engine.core.prompt import Prompt
from engine.core.records import Episode, Step, Update
from engine.core.settings import Settings
from engine.models.calls import Call, ModelSession
from engine.models.local.loading import LocalModel
from engine.models.scheduled import ScheduledSession
from engine.run.runner import Runner
from engine.store import Store
from envs.protocol import Observation


@dataclass(frozen=True)
class Trial:
    seconds: float
    logprobs: dict[int, float]
    """Of the actions that were scored, by their place in the list."""

    def differences(self, complete: "Trial") -> list[float]:
        return [logprob - complete.logprobs[place] for place, logprob in self.logprobs.items()]


def load_ours(options: Namespace, quantize: str | None = None) -> LocalModel:
    return LocalModel(options.model, options.device, options.dtype, quantize)


def new_actor(model: LocalModel) -> ScheduledSession:
    return model.session("actor", DEFAULTS.max_context)


async def time_scoring(actor: ModelSession, step: RecordedStep) -> Trial:
    """The step before is scored first, untimed, which leaves the cache as an episode would have it."""
    await _score(actor, step.previous)
    started = clock()
    logprobs = await _score(actor, step)
    return Trial(clock() - started, dict(enumerate(logprobs)))


@dataclass
class Writers:
    """Episodes with a cache each. They share a prompt, so they stop together and the batch stays full."""

    actors: list[ScheduledSession]
    prompt: Prompt
    line: str = field(default="", init=False)
    """What they last wrote."""

    @classmethod
    async def ready(cls, model: LocalModel, prompt: Prompt, batch: int) -> "Writers":
        actors = [new_actor(model) for _ in range(batch)]
        for actor in actors:
            await _call(actor).generate_line(prompt, 1)
        return cls(actors, prompt)

    async def tokens_a_second(self, limit: int) -> float:
        started = clock()
        counts = await asyncio.gather(*(self._write(actor, limit) for actor in self.actors))
        return sum(counts) / (clock() - started)

    async def _write(self, actor: ModelSession, limit: int) -> int:
        drafts = []

        async def note(text: str) -> None:
            drafts.append(text)

        self.line, _ = await _call(actor).generate_line(self.prompt, limit, on_text=note)
        # The token that ends a line is generated like any other, but is not announced.
        return min(len(drafts) + 1, limit)


@dataclass(frozen=True)
class Played:
    """A finished run, as its stored rows have it."""

    episodes: list[Episode]
    updates: list[Update]
    seconds: float


def run_settings(options: Namespace, **flags: Any) -> Settings:
    return build_settings({"model": options.model, "device": options.device, "dtype": options.dtype} | flags)


async def play(options: Namespace, settings: Settings, driver: Driver, model: LocalModel | None = None) -> Played:
    """What `eval` does, in a scratch database. The time leaves out loading the model and listing the tasks."""
    with closing(open_environment(settings)) as environment, closing(Store(options.scratch / "runs.db")) as store:
        agent = Agent(with_learning_rate(settings, model.parameter_count), model) if model else load_agent(settings)
        runner = Runner(agent, environment, choose_tasks(settings, environment), store)
        started = clock()
        await runner.play_all(driver)
        seconds, run = clock() - started, runner.run.id
        return Played([store.episode(run, row.number) for row in store.episodes(run)], store.updates(run), seconds)


async def _score(actor: ModelSession, question: Question) -> list[float]:
    return [action.logprob for action in await _call(actor).score(question.prompt, question.actions)]


def _call(actor: ModelSession) -> Call:
    return actor.call(Step(0, Observation("", "", ())))
