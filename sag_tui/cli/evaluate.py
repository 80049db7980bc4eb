"""`sag-tui eval`."""

import shlex
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from engine.config.options import build_settings
from engine.core.records import Run
from engine.core.settings import Settings
from envs.errors import BudgetSpentError
from sag_tui.cli.completion import run_references
from sag_tui.cli.options import DbOption, JsonOption
from sag_tui.cli.output import console, print_json, say
from sag_tui.cli.run_options import with_settings
from sag_tui.database import DEFAULT_DB, default_database

if TYPE_CHECKING:
    from engine.store import Store


@with_settings()
def evaluate(
    given: dict[str, Any],
    resume: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="Go on with a run that was stopped.", autocompletion=run_references),
    ] = None,
    db: DbOption = DEFAULT_DB,
    as_json: JsonOption = False,
) -> None:
    from engine.analysis.metrics import summarise
    from engine.run.resume import settings_to_resume
    from engine.store import Store
    from sag_tui.cli.tables import metrics_table

    if resume is None:
        run_id = _play(build_settings(given, db=db), db)
    with closing(Store(db, create=False)) as store:
        if resume is not None:
            run = store.run(resume)
            settings = settings_to_resume(store, run, given)
            run_id = run.id if run.status == "finished" else _play(settings, db, run)
        run = store.run(run_id)
        summary = summarise(store, run)
    if as_json:
        print_json(summary)
    else:
        console().print(metrics_table(run, summary))


def _play(settings: Settings, db: Path, resumed: Run | None = None) -> int:
    from engine.agent.agent import load_agent
    from sag_tui.cli.opening import play_with_progress, ready_to_play

    with ready_to_play(settings, db, resumed, load_agent) as opened:
        store, run = opened.store, opened.runner.run
        try:
            play_with_progress(opened)
        except BudgetSpentError as stop:
            say(f"{stop} {_how_to_go_on(store, run)} --max-cost X")
        except BaseException:
            say(f"Stopped. Every finished step is in {store.path} as run {run.id}.")
            say(_how_to_go_on(store, run))
            raise
        return run.id


def _how_to_go_on(store: "Store", run: Run) -> str:
    where = "" if store.path == default_database() else f" --db {shlex.quote(str(store.path))}"
    return f"To go on: sag-tui eval --resume {run.id}{where}"
