"""How many of a run's lost episodes `why` rescues, and how much sooner than by playing its branches from the start.

It works on copies of the database. The controls leave out the expert's advice, or change random steps at random.
"""

import sqlite3
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.support.command import common_flags, existing_file, launch, positive
from benchmarks.support.figures import at_least, at_most, clock, show
from engine.agent.agent import Agent, LoadedModels, load_agent
from engine.analysis.rescues import lost_episodes
from engine.config.environment import open_environment
from engine.core.events import Choose, Driver
from engine.core.records import Episode, Rollout, Run, Step
from engine.core.seeding import seeded
from engine.core.settings import Settings
from engine.core.validation import changed
from engine.counterfactuals.suspects import Suspect, suspects
from engine.counterfactuals.why import ROLLOUTS, Search
from engine.run.branch import branch_off
from engine.run.starting import EpisodeStarter
from engine.run.threaded import ThreadedEnvironment
from engine.store import Store
from envs.errors import RunError


def at_random(episode: Episode) -> Iterable[Suspect]:
    every = sorted((step, action) for step, action, _ in suspects(episode, with_expert=False))
    seeded(episode.number, "changes").shuffle(every)
    return (Suspect(step, action, "random") for step, action in every)


ORDERS: dict[str, Callable[[Episode], Iterable[Suspect]]] = {
    "expert": suspects,
    "no-expert": partial(suspects, with_expert=False),
    "random": at_random,
}


class ChangingOneStep(Driver):
    def __init__(self, rollout: Rollout) -> None:
        self._rollout = rollout

    async def steer_action(self, step: Step) -> Choose | None:
        return Choose(self._rollout.action) if step.number == self._rollout.step else None


def flags() -> ArgumentParser:
    parser = common_flags(__doc__, model=None)
    parser.add_argument("db", type=existing_file, help="the database")
    parser.add_argument("run", help="a run with lost episodes")
    parser.add_argument("--episodes", type=positive, help="only the first so many that were lost")
    parser.add_argument("--rollouts", type=positive, default=ROLLOUTS, help="as for why")
    parser.add_argument("--orders", nargs="+", choices=list(ORDERS), default=list(ORDERS), help="the searches")
    parser.add_argument("--time", action="store_true", help="also play each search's branches from the start")
    return parser


async def measure(options: Namespace) -> None:
    loaded: LoadedModels = {}

    async def load(settings: Settings) -> Agent:
        return load_agent(settings, loaded=loaded)

    for name in options.orders:
        with closing(_unsearched_copy(options.db, options.scratch / f"{name}.db")) as store:
            run = store.run(options.run)
            lost = [episode.number for episode in lost_episodes(store, run)][: options.episodes]
            agent, started = await load(run.settings), clock()
            search = Search(store, run, rollouts=options.rollouts, order=ORDERS[name])
            search.plans = {number: plan for number, plan in search.plans.items() if number in lost}
            await search.play(load, {})
            seconds = clock() - started
            label = f"{name}: {search.found} of {len(lost)} rescued, in {search.played} rollouts"
            show(label, 100 * search.found / max(1, len(lost)), "%", at_least(60) if name == "expert" else None)
            if options.time:
                rollouts = store.rollouts(run.id)
                shared = sum(one.step + 1 for one in rollouts) / sum(one.steps for one in rollouts)
                show("  steps of the branches that the search need not play", 100 * shared, "%")
                from_the_start = await time_from_the_start(store, run, agent)
                show(f"  {seconds:.0f} s, over {from_the_start:.0f} s", seconds / from_the_start, "", at_most(0.5))


def _unsearched_copy(db: Path, copy: Path) -> Store:
    with closing(sqlite3.connect(db)) as original:
        original.execute("VACUUM INTO ?", [str(copy)])
    Store(copy).close()
    with closing(sqlite3.connect(copy)) as connection, connection:
        connection.execute("DELETE FROM branches")
    return Store(copy)


async def time_from_the_start(store: Store, run: Run, agent: Agent) -> float:
    """Each branch is played whole, one at a time, and must end as it did in the search."""
    starter, started = EpisodeStarter(agent, run, store), clock()
    with closing(open_environment(run.settings)) as environment:
        world = ThreadedEnvironment(environment)
        for rollout in store.rollouts(run.id):
            source = store.episode(run.id, rollout.episode)
            await starter.activate(source.adapter_version)
            fork = store.add_fork(changed(run.settings, name=None), run.provenance, source, 0)
            episode = store.episode(fork.id, source.number)
            loop, observation = await branch_off(starter, source, 0, world, ChangingOneStep(rollout), store)
            await loop.play(episode, observation)
            if (episode.ending, len(episode.steps)) != (rollout.ending, rollout.steps):
                raise RunError(f"A branch of episode {source.number} ends differently when played from the start.")
    return clock() - started


if __name__ == "__main__":
    launch(measure, flags())
