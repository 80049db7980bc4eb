"""The API that plays or trains."""

import asyncio
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from anyio.from_thread import start_blocking_portal

from engine.analysis.export import KNOWN_AFTERWARDS, episode_record
from engine.analysis.metrics import summarise
from engine.config.options import given_options
from engine.config.unused import unused_options
from engine.core.events import Choose, Counted, Driver, EpisodeStarted, Event
from engine.core.gate import Gate, normalised_entropy, top_two_margin
from engine.core.records import Run, Step
from engine.core.settings import STAND_IN_OPTIONS, Settings
from engine.core.step_record import step_record
from engine.core.validation import changed
from engine.counterfactuals.rescuing import play_run
from engine.run import importing
from engine.run.opening import open_run
from engine.run.resume import has_work_left, settings_to_resume
from engine.store import Store
from engine.teaching.teach import teach_adapter
from envs.errors import BadInputError, BudgetSpentError
from sag_tui.api.common import PathLike, Record, database, only_options, stored_runs
from sag_tui.first_run import dry_run_of, settings_to_play


def gate(logprobs: Sequence[float], *, tau: float = 0.3, delta: float = 0.4) -> Record:
    """SAG's gate on your own candidates' log-probabilities: `entropy`, `margin`, `score` and `open`."""
    scores = [float(logprob) for logprob in logprobs]
    if not scores or any(map(math.isnan, scores)) or not math.isfinite(max(scores)):
        raise BadInputError("The gate needs at least one finite log-probability, and none that is NaN or +inf.")
    decision = Gate(normalised_entropy(scores), top_two_margin(scores), tau, delta)
    return {name: getattr(decision, name) for name in ("entropy", "margin", "score", "open")}


def evaluate(
    *,
    db: PathLike | None = None,
    config: PathLike | None = None,
    resume: int | str | None = None,
    retry_errors: bool = False,
    dry_run: bool = False,
    on_episode: Callable[[Record], object] | None = None,
    **options: Any,
) -> Record:
    """Run a benchmark as `sag-tui eval` does, and return what `eval --json` prints.

    `on_episode` gets each episode that ends, in the order of the tasks, as `episodes` gives it.
    """
    given, resumed = given_options(options, Path(config) if config else None), None
    if dry_run:
        return dry_run_of(given, database(db), resume)
    if resume is not None:
        with stored_runs(db) as store:
            resumed = store.run(resume)
            settings = settings_to_resume(store, resumed, given)
            if not has_work_left(store, resumed, retry_errors=retry_errors):
                return summarise(store, resumed)
    elif retry_errors:
        raise BadInputError("retry_errors is for a stored run. Add resume=RUN, or leave it out.")
    else:
        settings = _settings(given, db)
    # The loop gets a thread of its own, because a notebook's is taken.
    with start_blocking_portal() as portal:
        return portal.call(_run, settings, database(db), _Telling(on_episode), resumed, retry_errors)


def teach(*, output: PathLike = "adapter", db: PathLike | None = None, resume: bool = False, **options: Any) -> Record:
    """Train an adapter as `sag-tui teach` does, and return what `teach --json` prints. `source` is its --from."""
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(given.get("source"), int):
        given["source"] = str(given["source"])
    with start_blocking_portal() as portal:
        return portal.call(partial(teach_adapter, given, Path(output), database(db), resume=resume))


def import_logs(*files: PathLike, name: str | None = None, db: PathLike | None = None, **options: Any) -> Record:
    """Store logs as a run, as `sag-tui import` does, and return what `import --json` prints."""
    if not files:
        raise BadInputError("import_logs needs at least one file.")
    given = only_options(options, *STAND_IN_OPTIONS)
    with start_blocking_portal() as portal:
        return portal.call(importing.import_logs, list(map(Path, files)), database(db), name, given)


@dataclass
class Decision:
    """A step whose action has not run yet."""

    record: Record
    """As `steps` gives it, with None for the outcome."""
    _choice: str | None = None

    def choose(self, action: str) -> None:
        """Run this action instead, which marks the episode as steered."""
        self._choice = action


def step_through(*, db: PathLike | None = None, config: PathLike | None = None, **options: Any) -> Iterator[Decision]:
    """Run as `evaluate` does, yielding before each action. The action runs when the next decision is asked for."""
    settings, driver = _settings(given_options(options, Path(config) if config else None), db), _HandingOver()
    settings = changed(settings, batch=1)
    with start_blocking_portal() as portal:
        run = portal.start_task_soon(_run, settings, database(db), driver)
        run.add_done_callback(lambda _: driver.decisions.put(None))
        while decision := driver.decisions.get():
            yield decision
            portal.call(driver.answers.put_nowait, decision._choice)
        run.result()


@dataclass
class _Telling(Driver):
    on_episode: Callable[[Record], object] | None

    async def notice(self, event: Event) -> None:
        if self.on_episode and isinstance(event, Counted):
            self.on_episode(episode_record(event.run, event.episode))


class _HandingOver(Driver):
    def __init__(self) -> None:
        self.decisions: SimpleQueue[Decision | None] = SimpleQueue()
        self.answers: asyncio.Queue[str | None] = asyncio.Queue()

    async def notice(self, event: Event) -> None:
        if isinstance(event, EpisodeStarted):
            self._episode = event.episode

    async def steer_action(self, step: Step) -> Choose | None:
        self.decisions.put(Decision(step_record(self._episode, step) | dict.fromkeys(KNOWN_AFTERWARDS)))
        choice = await self.answers.get()
        return None if choice is None else Choose(choice)


def _settings(given: dict[str, Any], db: PathLike | None) -> Settings:
    settings, notice = settings_to_play(given, database(db))
    for warning in filter(None, [notice, *unused_options(settings)]):
        warnings.warn(warning, stacklevel=3)
    return settings


async def _run(
    settings: Settings, db: Path, driver: Driver, resumed: Run | None = None, retry_errors: bool = False
) -> Record:
    with open_run(settings, lambda: Store(db), resumed) as opened:
        if retry_errors:
            opened.runner.forget_errors()
        with suppress(BudgetSpentError):
            await play_run(opened.runner, driver)
        return summarise(opened.store, opened.store.run(opened.runner.run.id))
