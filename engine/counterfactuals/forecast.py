"""What a run's branches may cost: a forecast beforehand, and the settings that hold them to a limit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from engine.core.cost import cost_at_most, hosted_cost
from engine.core.records import Run
from engine.core.settings import Settings
from engine.core.validation import validated
from engine.run.resume import check_playable
from engine.store import Store

_LEAST_LIMIT = 1e-12


@dataclass(frozen=True)
class Forecast:
    """If every branch runs to the step cap, at what a step cost in the run."""

    branches: int
    steps: int
    tokens: float
    seconds: float
    dollars: float | None


def forecast(store: Store, run: Run, starts: Sequence[tuple[int, int]]) -> Forecast:
    """`starts` has each branch's episode, and the first step that it must decide."""
    episodes, settings = {summary.number: summary for summary in store.episodes(run.id)}, run.settings
    steps = sum(max(0, settings.max_steps + episodes[number].retried_steps - first) for number, first in starts)
    alike = [episodes[number] for number in {number for number, _ in starts}]
    scale = steps / max(1, sum(episode.steps for episode in alike))
    if (dollars := hosted_cost(settings, store.bills(run.id))) is not None:
        dollars *= steps / max(1, sum(episode.steps for episode in episodes.values()))
    tokens, seconds = sum(episode.tokens for episode in alike), sum(episode.seconds for episode in alike)
    return Forecast(len(starts), steps, scale * tokens, scale * seconds, dollars)


def branch_settings(store: Store, run: Run, given: Mapping[str, Any]) -> Settings:
    """The run's own, but for `given`. Unless that has a --max-cost, the branches get what the run left of its own."""
    check_playable(run)
    store.check_writable()
    options = run.settings.model_dump() | {"batch": None, "sft_every": 0, "rescue": 0}
    if run.settings.max_cost:
        spent = cost_at_most(run.settings, store.bills(run.id))
        options["max_cost"] = max(_LEAST_LIMIT, run.settings.max_cost - spent)
    return validated(options | dict(given))
