"""`eval --rescue`: the search of `why`, between a run's episodes, so that its updates learn from the rescues."""

from collections.abc import Collection
from functools import partial

from engine.agent.agent import Agent
from engine.core.events import Driver
from engine.core.records import Run
from engine.counterfactuals.brancher import Brancher
from engine.counterfactuals.suspects import suspects
from engine.counterfactuals.why import Search
from engine.run.runner import Runner
from engine.store import Store


async def play_run(runner: Runner, driver: Driver) -> None:
    """Play whatever is left of a run, with any rescues that its settings ask for."""
    await runner.play_all(driver, _search_losses)


async def _search_losses(agent: Agent, run: Run, store: Store, losses: Collection[int]) -> None:
    # The agent is being judged, so it gets no advice from the world.
    order = partial(suspects, with_expert=False)
    search = Search(store, run, rollouts=run.settings.rescue, order=order, as_part_of_run=losses)
    brancher = Brancher(agent, run, run, store, store.critic_adapter(run.id))
    await search.play_with(brancher)
    for warning in brancher.warnings:
        store.add_notice(run.id, warning)
