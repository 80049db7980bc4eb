"""`what-if`: from a stored step and a change to both distributions, and to a fork that plays on under it."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from engine.agent.agent import Agent
from engine.config.environment import open_environment
from engine.core.events import Driver
from engine.core.records import Origin
from engine.core.settings import Settings
from engine.counterfactuals.what_if import score_under, scoring_settings, verdicts
from engine.run.branch import play_fork
from engine.run.threaded import closed_afterwards
from engine.run.variant import Variant
from engine.store import Store


async def compare_under(
    store: Store,
    origin: Origin,
    given: Mapping[str, Any],
    thought: str | None,
    load: Callable[[Settings], Awaitable[Agent]],
    *,
    play: bool,
) -> dict[str, Any]:
    """What `what-if --json` prints."""
    store.check_place(origin.run, origin.episode, origin.step)
    if play:
        store.check_writable()
    with store.reading(origin.run):
        episode, fork = store.episode(origin.run, origin.episode), None
        step, variant = episode.steps[origin.step], Variant.of(store, episode, given, thought)
        agent = await load(variant.settings if play else scoring_settings(variant))
        again = await score_under(variant, store, episode, step, agent)
        if play:
            with closed_afterwards(open_environment(agent.settings)) as world:
                played = await play_fork(origin, agent, world, store, Driver(), variant)
            fork = {"run": played.run, "ending": played.ending, "actions": [one.action for one in played.steps]}
    sides = {"before": verdicts(step), "after": verdicts(again)}
    return {**vars(origin), "change": variant.name, **sides, "ending": episode.ending, "fork": fork}
