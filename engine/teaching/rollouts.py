"""The episodes that `teach` learns from: played now with the expert's advice noted, or read from a stored run."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from engine.agent.actor import attach_prompts
from engine.agent.agent import Agent
from engine.agent.briefing import as_set
from engine.config.environment import exit_as_error
from engine.core.events import Driver, Event, StepStarted
from engine.core.prompt import ContextOverflowError
from engine.core.records import Episode
from engine.run.loop import EpisodeLoop
from engine.run.threaded import EnvironmentFaultError, ThreadedEnvironment
from envs.protocol import Advice, Briefing, Environment, Task

Played = tuple[Episode, list[Advice | None], Briefing]


class _NotingAdvice(Driver):
    def __init__(self) -> None:
        self.advice: list[Advice | None] = []

    async def notice(self, event: Event) -> None:
        if isinstance(event, StepStarted):
            self.advice.append(event.advice)


async def advised_play(
    agent: Agent, environment: Environment, tasks: Sequence[Task], first: int
) -> AsyncIterator[Played | Exception]:
    """Play the tasks, and store nothing. One that fails gives its error.

    The episodes are numbered from `first`. Random draws depend on that, so it must not depend on an interruption.
    """
    world = ThreadedEnvironment(environment)
    for number, task in enumerate(tasks, first):
        try:
            observation, driver = await world.reset(task.id), _NotingAdvice()
            episode, briefing = (
                Episode(0, number, task, observation.goal),
                as_set(await world.briefing(), agent.settings),
            )
            await EpisodeLoop(agent.settings, world, briefing, agent.episode_models(), driver).play(
                episode, observation
            )
        except (EnvironmentFaultError, ContextOverflowError) as fault:
            yield fault
        else:
            yield episode, driver.advice, briefing


def retold(episode: Episode, environment: Environment, agent: Agent) -> Episode:
    """An episode of a hosted model, with the prompts that the local actor would have had."""
    assert agent.actor is not None
    settings, session = agent.settings, agent.actor.session("actor", agent.settings.max_context)
    with exit_as_error():
        tools, briefing = environment.reset(episode.task.id).tools, as_set(environment.briefing(), settings)
    steps = [replace(step, observation=replace(step.observation, tools=tools)) for step in episode.exemplary_steps]
    return attach_prompts(replace(episode, steps=steps), briefing, settings, session)
