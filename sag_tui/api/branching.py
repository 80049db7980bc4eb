"""The API that plays on from stored steps."""

from functools import partial
from pathlib import Path
from typing import Any

from anyio.from_thread import start_blocking_portal

from engine.agent.agent import Agent, load_agent
from engine.analysis.rescues import rescue_findings
from engine.core.records import Origin
from engine.core.settings import BRANCH_OPTIONS, PRICE_OPTIONS, VARIANT_OPTIONS, Settings
from engine.counterfactuals.calibrate import CRITIC_OPTIONS, SAMPLES, Calibration
from engine.counterfactuals.comparing import compare_under
from engine.counterfactuals.suspects import suspects
from engine.counterfactuals.why import ROLLOUTS, Search
from envs.errors import BadInputError
from sag_tui.api.common import PathLike, Record, Reference, only_options, stored_runs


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
    given = only_options(options, *BRANCH_OPTIONS, "gate", "critic")

    async def search() -> Record:
        with stored_runs(db) as store:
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


def what_if(
    run: Reference = "last",
    *,
    episode: int,
    step: int,
    thought: str | None = None,
    play: bool = False,
    db: PathLike | None = None,
    **options: Any,
) -> Record:
    """Score a step under a change as `sag-tui what-if` does, and return what `what-if --json` prints."""
    given = only_options(options, *VARIANT_OPTIONS)

    async def compare() -> Record:
        with stored_runs(db) as store:
            return await compare_under(
                store, Origin(store.run(run).id, episode, step), given, thought, _load, play=play
            )

    with start_blocking_portal() as portal:
        return portal.call(compare)


def calibrate(
    run: Reference = "last",
    *,
    output: PathLike = "gate.json",
    samples: int = SAMPLES,
    db: PathLike | None = None,
    **options: Any,
) -> Record:
    """Fit a gate as `sag-tui calibrate` does, and return what `calibrate --json` prints."""
    given = only_options(options, *BRANCH_OPTIONS, *CRITIC_OPTIONS, *PRICE_OPTIONS)

    async def fit() -> Record:
        with stored_runs(db) as store:
            work = Calibration(store, store.run(run), Path(output), given, samples)
            return work.fit(await work.play(_load))

    with start_blocking_portal() as portal:
        return portal.call(fit)


async def _load(settings: Settings) -> Agent:
    return load_agent(settings)
