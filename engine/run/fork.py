"""Branch a stored episode at one of its steps. The branch is a run of its own, so the original is never written to."""

from contextlib import aclosing

from engine.agent.agent import Agent
from engine.core.events import Driver
from engine.core.records import Origin
from engine.core.settings import Settings
from engine.run.branching import as_played
from engine.run.provenance import provenance_of
from engine.run.restore import restore
from engine.run.runner import recording_status
from engine.run.starting import EpisodeStarter
from engine.run.threaded import ThreadedEnvironment
from engine.store import Store
from envs.protocol import Environment


def fork_settings(store: Store, run: int) -> Settings:
    return store.run(run).settings.model_copy(update={"name": None, "sft_every": 0})


async def play_fork(origin: Origin, agent: Agent, world: Environment, store: Store, driver: Driver) -> None:
    """Play on from just before the origin's step, under the adapter that the original had."""
    starter = EpisodeStarter(agent, store.root(origin.run), store)
    source, environment = store.episode(origin.run, origin.episode), ThreadedEnvironment(world)
    observation = await restore(source, origin.step, environment)
    await starter.activate(source.adapter_version)

    run = store.add_fork(agent.settings, provenance_of(agent, world), source, origin.step)
    settings = as_played(run.settings, source.steps[origin.step])
    with store.claim(run), recording_status(store, run.id):
        async with aclosing(agent):
            await starter.play(store.episode(run.id, source.number), observation, environment, settings, driver)
