"""Go back to a step of a stored episode, and play on from there. Forks, `why` and `calibrate` all branch here."""

from contextlib import aclosing

from engine.agent.agent import Agent, Trunks
from engine.core.events import Driver
from engine.core.records import Episode, Origin
from engine.core.settings import Settings
from engine.core.validation import changed
from engine.run.identity import provenance_of
from engine.run.loop import EpisodeLoop, carry_out
from engine.run.resume import check_playable
from engine.run.starting import EpisodeStarter, recording_status
from engine.run.threaded import ThreadedEnvironment
from engine.store import Store
from envs.errors import BadInputError, RunError
from envs.protocol import Environment, Observation


class NotReproducedError(RunError):
    def __init__(self, message: str, seen: Observation | None = None) -> None:
        super().__init__(message)
        self.seen = seen
        """What the environment answered instead."""


class NotReplayableError(BadInputError):
    def __init__(self) -> None:
        super().__init__(
            "This world's tools may have real effects, so none of its calls is made again. "
            "If that would do no harm, give its class `replayable = True`."
        )


async def restore(episode: Episode, steps: int, environment: ThreadedEnvironment) -> Observation:
    """A game in progress cannot be copied, so repeat its first actions, checking that it answers as it did."""
    observation = await environment.reset(episode.task.id)
    for number, then in enumerate([*(step.observation for step in episode.steps), episode.last_observation]):
        assert then is not None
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
        if observation.tools and not environment.replayable:
            raise NotReplayableError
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
    if observation.tools and not world.replayable:
        raise NotReplayableError
    return await starter.loop(source, world, driver, store, gate.tau if gate else None, trunks), observation


def fork_settings(store: Store, run: int) -> Settings:
    check_playable(source := store.run(run))
    return changed(source.settings, name=None, sft_every=0, against=None)


async def play_fork(origin: Origin, agent: Agent, world: Environment, store: Store, driver: Driver) -> None:
    """A branch that a person steers. It is stored as a run of its own, so the original is never written to."""
    starter, source = EpisodeStarter(agent, store.root(origin.run), store), store.episode(origin.run, origin.episode)
    await starter.activate(source.adapter_version)
    loop, observation = await branch_off(starter, source, origin.step, ThreadedEnvironment(world), driver, store)
    run = store.add_fork(agent.settings, provenance_of(agent, world), source, origin.step)
    starter.charge_to(run)
    with store.claim(run), recording_status(store, run.id):
        async with aclosing(agent):
            await loop.play(store.episode(run.id, source.number), observation)
