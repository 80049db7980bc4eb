"""Go back to a step of a stored episode, and play on from there. Forks, `why` and `calibrate` all branch here."""

from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from typing import Any

from engine.agent.agent import Agent, Trunks
from engine.core.events import Driver
from engine.core.method_table import find_method
from engine.core.records import Episode, Origin, Run
from engine.core.servers import endpoint_of
from engine.run.identity import check_same_world, provenance_of
from engine.run.loop import EpisodeLoop, carry_out
from engine.run.resume import NotReplayableError
from engine.run.starting import EpisodeStarter, recording_status
from engine.run.threaded import ThreadedEnvironment
from engine.run.variant import Variant, adapter_of
from engine.store import Store
from envs.errors import BadInputError, RunError
from envs.protocol import Environment, Observation


class NotReproducedError(RunError):
    def __init__(self, message: str, seen: Observation | None = None) -> None:
        super().__init__(message)
        self.seen = seen
        """What the environment answered instead."""


async def restore(episode: Episode, steps: int, environment: ThreadedEnvironment) -> Observation:
    """A game in progress cannot be copied, so repeat its first actions, checking that it answers as it did."""
    observation = await environment.reset(episode.task.id)
    for number, then in enumerate([*(step.observation for step in episode.steps), episode.last_observation]):
        assert then is not None
        if observation.tools and not environment.replayable:
            raise NotReplayableError
        # Where the agent writes its own actions, the stored ones are not the environment's.
        same_actions = observation.is_open or observation.actions == then.actions
        if (observation.goal, observation.text) != (then.goal, then.text) or not same_actions:
            raise NotReproducedError(
                f"The environment no longer reproduces step {number} of episode {episode.number}, so it cannot be "
                "forked or resumed. Its data or its version has changed since the run, or the task does not fix "
                "all its random draws.",
                observation,
            )
        if number == steps:
            break
        step = episode.steps[number]
        if step.outcome and step.outcome.closing is not None:
            observation = await environment.reset(episode.task.id)
        else:
            observation = await carry_out(step, observation, environment)
    return observation


async def varies(episode: Episode, first: NotReproducedError, environment: ThreadedEnvironment) -> bool:
    """Whether an environment that did not reproduce an episode does not even agree with itself."""
    try:
        await restore(episode, len(episode.steps), environment)
    except NotReproducedError as second:
        return second.seen != first.seen
    return True


async def branch_off(
    starter: EpisodeStarter,
    source: Episode,
    number: int,
    world: ThreadedEnvironment,
    driver: Driver,
    store: Store | None = None,
    trunks: Trunks | None = None,
) -> tuple[EpisodeLoop, Observation]:
    """The loop and the observation with which to play on from just before a step, under the tau that it had."""
    observation, gate = await restore(source, number, world), source.steps[number].proposed_gate
    return await starter.loop(source, world, driver, store, gate.tau if gate else None, trunks), observation


async def play_fork(
    origin: Origin, agent: Agent, world: Environment, store: Store, driver: Driver, variant: Variant | None = None
) -> Episode:
    """A branch that is stored as a run of its own, so the original is never written to."""
    source, threaded = store.episode(origin.run, origin.episode), ThreadedEnvironment(world)
    async with AsyncExitStack() as stack:
        if variant and variant.is_another_actor:
            run, observation = await _fork_as(variant, origin, agent, threaded, provenance_of(agent, world), store)
            if agent.settings.model == store.run(origin.run).settings.model:
                # The original may be in play on this model.
                stack.push_async_callback(agent.activate, "actor", adapter_of(store, source))
            starter = EpisodeStarter(agent, run, store)
        else:
            starter = EpisodeStarter(agent, store.root(origin.run), store)
            observation = await restore(source, origin.step, threaded)
            run = store.add_fork(agent.settings, provenance_of(agent, world), source, origin.step)
        episode, gate = store.episode(run.id, source.number), source.steps[origin.step].proposed_gate
        starter.charge_to(run)
        with store.claim(run), recording_status(store, run.id):
            await stack.enter_async_context(aclosing(agent))
            await starter.activate(episode.adapter_version)
            loop = await starter.loop(episode, threaded, driver, store, gate.tau if gate else None)
            await loop.play(episode, observation, variant.thought if variant else None)
    return episode


async def _fork_as(
    variant: Variant, origin: Origin, agent: Agent, world: ThreadedEnvironment, provenance: dict[str, Any], store: Store
) -> tuple[Run, Observation]:
    """Such a fork keeps its own adapters, and has the shared steps in its own actor's prompts."""
    root, source = store.root(origin.run), store.episode(origin.run, origin.episode)
    if root.settings.recent_demos or "experience" in find_method(root.settings.method).options:
        raise BadInputError(f"Run {root.id} draws on other episodes, so another actor cannot take it over.")
    if root.settings.critic != "self" and "critic" in root.settings.hosted_roles:
        then, now = (endpoint_of(one, "critic").address for one in (root.settings, agent.settings))
        if then != now:
            raise BadInputError("That would move the critic to the new server too. Start a run with --critic-api-base.")
    check_same_world(root)
    if variant.has_other_prompts:
        actor = agent.episode_models().actor
        assert actor is not None
        source = await variant.retold(source, actor, world)
    observation, adapters = (
        await restore(source, origin.step, world),
        (variant.adapter, store.critic_adapter(root.id)),
    )
    provenance |= {"what_if": variant.name}
    return store.add_fork(
        agent.settings, provenance, replace(source, adapter_version=0), origin.step, *adapters
    ), observation
