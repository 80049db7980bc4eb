"""The episodes that `teach` learns from: played now with the expert's advice noted, or read from a stored run."""

from collections.abc import AsyncIterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from engine.agent.agent import Agent
from engine.agent.briefing import as_set
from engine.core.events import Driver, EpisodeStarted, Event, StepStarted
from engine.core.prompt import ContextOverflowError
from engine.core.records import Adapter, Episode, Role
from engine.core.references import ADAPTER_OPTIONS
from engine.run.runner import Runner
from engine.run.threaded import EnvironmentFaultError
from engine.store import Store
from engine.store.adapters import write_folder
from envs.errors import BadInputError
from envs.protocol import Advice, Briefing, Environment, Task

Played = tuple[Episode, list[Advice | None], Briefing]


class _NotingAdvice(Driver):
    def __init__(self) -> None:
        self.advice: list[Advice | None] = []

    async def notice(self, event: Event) -> None:
        if isinstance(event, EpisodeStarted):
            self.advice = []
        elif isinstance(event, StepStarted):
            self.advice.append(event.advice)


async def advised_play(
    agent: Agent, adapters: dict[Role, Adapter | None], environment: Environment, tasks: Sequence[Task], first: int
) -> AsyncIterator[Played | Exception]:
    """Play the tasks under these adapters, in a database that is then thrown away. One that fails gives its error.

    The episodes are numbered from `first`. Random draws depend on that, so it must not depend on an interruption.
    """
    with TemporaryDirectory() as folder, closing(Store(Path(folder, "played.db"))) as store:
        named: dict[str, str | None] = dict.fromkeys(ADAPTER_OPTIONS)
        for option, role in ADAPTER_OPTIONS.items():
            if adapter := adapters.get(role):
                write_folder(adapter, Path(folder, role))
                named[option] = str(Path(folder, role))
        settings = agent.settings.model_copy(update=named)
        runner, driver = (
            Runner(replace(agent, settings=settings), environment, list(tasks), store),
            _NotingAdvice(),
        )
        for number, task in enumerate(tasks, first):
            try:
                episode = await runner.play(task, driver, number)
            except (EnvironmentFaultError, ContextOverflowError) as fault:
                yield fault
                continue
            yield episode, driver.advice, as_set(environment.briefing(), settings)


def stored_successes(store: Store, run: int) -> list[Episode]:
    episodes = [store.episode(run, won.number) for won in store.successes(run, with_steered=False)]
    if not episodes:
        raise BadInputError(f"Run {run} has no successful episode to learn from.")
    if not all(step.prompt and step.prompt.tokens for episode in episodes for step in episode.steps):
        raise BadInputError(f"No local model played run {run}, so it has no prompts. Leave out --from for the expert.")
    return episodes
