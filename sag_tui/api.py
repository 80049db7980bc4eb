"""The Python API. Options are the command line's with underscores, and records are the dicts that it prints."""

import asyncio
import json
import math
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from anyio.from_thread import start_blocking_portal

from engine.agent.agent import Agent, load_agent
from engine.analysis.differences import differences
from engine.analysis.episode_records import episode_records
from engine.analysis.export import step_records
from engine.analysis.findings import analyse
from engine.analysis.metrics import summarise
from engine.analysis.rescues import rescue_findings
from engine.analysis.suspects import suspects
from engine.config.options import build_settings, given_options
from engine.config.other_critic import CRITIC_OPTIONS
from engine.config.unused import unused_options
from engine.core.events import Choose, Driver, EpisodeStarted, Event
from engine.core.gate import Gate, normalised_entropy, top_two_margin
from engine.core.records import Run, Step
from engine.core.settings import BRANCH_OPTIONS, Settings
from engine.core.step_record import step_record
from engine.run.calibrate import SAMPLES, Calibration
from engine.run.opening import open_run
from engine.run.resume import has_work_left, settings_to_resume
from engine.run.teach import teach_adapter
from engine.run.why import ROLLOUTS, Search
from engine.store import Store
from envs.errors import BadInputError, BudgetSpentError, unknown_name
from envs.paths import expanded
from sag_tui.database import default_database

Record = dict[str, Any]
Reference = int | str
"""A run's id, its name, or `last`."""
PathLike = str | os.PathLike[str]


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
    **options: Any,
) -> Record:
    """Run a benchmark as `sag-tui eval` does, and return what `eval --json` prints."""
    given, resumed = given_options(options, Path(config) if config else None), None
    if resume is not None:
        with _opened(db) as store:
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
        return portal.call(_run, settings, _database(db), Driver(), resumed, retry_errors)


def teach(*, output: PathLike = "adapter", db: PathLike | None = None, resume: bool = False, **options: Any) -> Record:
    """Train an adapter as `sag-tui teach` does, and return what `teach --json` prints. `source` is its --from."""
    given = {name: value for name, value in options.items() if value is not None}
    if "source" in given:
        given["source"] = str(given["source"])
    with start_blocking_portal() as portal:
        return portal.call(partial(teach_adapter, given, Path(output), _database(db), resume=resume))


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
    settings = settings.model_copy(update={"batch": 1})
    with start_blocking_portal() as portal:
        run = portal.start_task_soon(_run, settings, _database(db), driver)
        run.add_done_callback(lambda _: driver.decisions.put(None))
        while decision := driver.decisions.get():
            yield decision
            portal.call(driver.answers.put_nowait, decision._choice)
        run.result()


def runs(*, db: PathLike | None = None) -> list[Record]:
    """The stored runs, as `sag-tui runs --json` lists them."""
    if not _database(db).exists():
        return []
    with closing(Store(_database(db))) as store:
        return [summarise(store, run) for run in store.runs()]


def steps(run: int | str = "last", *, db: PathLike | None = None, prompts: bool = False) -> Iterator[Record]:
    """A stored run's steps, as `sag-tui export` prints them."""
    with _opened(db) as store:
        yield from step_records(store, store.run(run).id, with_prompts=prompts)


def episodes(run: Reference = "last", *, db: PathLike | None = None) -> list[Record]:
    """A stored run's episodes, one flat record each."""
    with _opened(db) as store:
        return episode_records(store, store.run(run).id)


def report(
    *runs: Reference | Sequence[Reference],
    baseline: Reference | None = None,
    reference: Reference | None = None,
    db: PathLike | None = None,
) -> Record:
    """What `sag-tui report --json` prints. The runs may come as one list, and are by default the last."""
    named = [run for given in runs for run in ([given] if isinstance(given, int | str) else given)]
    with _opened(db) as store:
        # Through JSON, so that an interval is a list here too.
        findings: Record = json.loads(
            json.dumps(analyse(store, named or ["last"], baseline=baseline, reference=reference))
        )
        return findings


def diff(a: Reference, b: Reference, *, db: PathLike | None = None) -> Record:
    """What `sag-tui diff --json` prints."""
    with _opened(db) as store:
        return differences(store, store.run(a), store.run(b))


def why(
    run: Reference = "last",
    *,
    episode: int | None = None,
    rollouts: int = ROLLOUTS,
    expert: bool = True,
    db: PathLike | None = None,
    **options: Any,
) -> Record:
    """Search the lost episodes as `sag-tui why` does, and return what `why --json` prints."""
    given = _only(options, *BRANCH_OPTIONS, "gate", "critic")

    async def search() -> Record:
        with _opened(db) as store:
            work = Search(store, store.run(run), episode, rollouts, partial(suspects, with_expert=expert))
            for role in ("gate", "critic"):
                if given.pop(role, None) not in (None, getattr(work.run.settings, role)):
                    raise BadInputError(
                        f"{role} is not run {work.run.id}'s own, and why plays the same agent. Leave it out."
                    )
            problems = await work.play(_load, given)
            return rescue_findings(store, work.run, episode) | {"warnings": problems}

    with start_blocking_portal() as portal:
        return portal.call(search)


def calibrate(
    run: Reference = "last",
    *,
    output: PathLike = "gate.json",
    samples: int = SAMPLES,
    db: PathLike | None = None,
    **options: Any,
) -> Record:
    """Fit a gate as `sag-tui calibrate` does, and return what `calibrate --json` prints."""
    given = _only(options, *BRANCH_OPTIONS, *CRITIC_OPTIONS, "input_price", "output_price")

    async def fit() -> Record:
        with _opened(db) as store:
            work = Calibration(store, store.run(run), Path(output), given, samples)
            return work.fit(await work.play(_load))

    with start_blocking_portal() as portal:
        return portal.call(fit)


class _HandingOver(Driver):
    def __init__(self) -> None:
        self.decisions: SimpleQueue[Decision | None] = SimpleQueue()
        self.answers: asyncio.Queue[str | None] = asyncio.Queue()

    async def notice(self, event: Event) -> None:
        if isinstance(event, EpisodeStarted):
            self._episode = event.episode

    async def steer_action(self, step: Step) -> Choose | None:
        self.decisions.put(Decision(step_record(self._episode, step)))
        choice = await self.answers.get()
        return None if choice is None else Choose(choice)


def _database(db: PathLike | None) -> Path:
    return expanded(Path(db or default_database()))


def _opened(db: PathLike | None) -> closing[Store]:
    return closing(Store(_database(db), create=False))


def _only(options: dict[str, Any], *allowed: str) -> dict[str, Any]:
    for name in options.keys() - allowed:
        raise unknown_name("option", name, allowed)
    return given_options(options)


async def _load(settings: Settings) -> Agent:
    return load_agent(settings)


def _settings(given: dict[str, Any], db: PathLike | None) -> Settings:
    settings = build_settings(given, db=_database(db))
    for warning in unused_options(settings):
        warnings.warn(warning, stacklevel=3)
    return settings


async def _run(
    settings: Settings, db: Path, driver: Driver, resumed: Run | None = None, retry_errors: bool = False
) -> Record:
    with open_run(settings, lambda: Store(db), resumed) as opened:
        if retry_errors:
            opened.runner.forget_errors()
        with suppress(BudgetSpentError):
            await opened.runner.play_all(driver)
        return summarise(opened.store, opened.store.run(opened.runner.run.id))
