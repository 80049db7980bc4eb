"""`sag-tui eval`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from engine.core.records import Run
from engine.core.settings import Settings
from engine.models.functions import FunctionFaultError
from envs.errors import BadInputError, BudgetSpentError
from sag_tui.cli.completion import run_references
from sag_tui.cli.options import DbOption, JsonOption
from sag_tui.cli.output import console, print_json, say
from sag_tui.cli.run_options import with_settings
from sag_tui.database import DEFAULT_DB, command_line
from sag_tui.first_run import dry_run_of, settings_to_play

if TYPE_CHECKING:
    from engine.store import Store


@with_settings()
def evaluate(
    given: dict[str, Any],
    resume: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="Go on with a run that was stopped.", autocompletion=run_references),
    ] = None,
    retry_errors: Annotated[
        bool, typer.Option("--retry-errors", help="With --resume, play the episodes that an error ended again.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the settings and where each came from. Play nothing.")
    ] = False,
    db: DbOption = DEFAULT_DB,
    as_json: JsonOption = False,
) -> None:
    from engine.analysis.metrics import summarise
    from engine.analysis.shortfalls import shortfalls
    from engine.run.resume import has_work_left, settings_to_resume
    from engine.store import Store
    from sag_tui.cli.tables import metrics_table, settings_table

    if retry_errors and resume is None:
        raise BadInputError("--retry-errors is for a stored run. Add --resume RUN, or leave it out.")
    if dry_run:
        found = dry_run_of(given, db, resume)
        if as_json:
            print_json(found)
        else:
            console().print(settings_table(found["settings"]))
        return
    if resume is None:
        settings, notice = settings_to_play(given, db)
        if notice:
            say(notice)
        run_id = _play(settings, db)
    with closing(Store(db, create=False)) as store:
        if resume is not None:
            run = store.run(resume)
            settings = settings_to_resume(store, run, given)
            run_id = run.id
            if has_work_left(store, run, retry_errors=retry_errors):
                _play(settings, db, run, retry_errors=retry_errors)
        run = store.run(run_id)
        summary, warnings = summarise(store, run), dict(shortfalls(store, run))
    if as_json:
        print_json(summary)
    else:
        console().print(metrics_table(run, summary))
    for warning in warnings.values():
        say(f"Run {run.id}: {warning}")
    if summary["errors"] and not run.has_effects:
        say(f"Once the cause of the errors is mended: {_resuming(store, run)} --retry-errors")


def _play(settings: Settings, db: Path, resumed: Run | None = None, *, retry_errors: bool = False) -> int:
    from engine.agent.agent import load_agent
    from sag_tui.cli.opening import play_with_progress, ready_to_play

    with ready_to_play(settings, db, resumed, load_agent) as opened:
        store, run = opened.store, opened.runner.run
        if retry_errors:
            opened.runner.forget_errors()
        try:
            play_with_progress(opened)
        except BudgetSpentError as stop:
            say(f"{stop} To go on: {_resuming(store, run)} --max-cost X")
        except BaseException as error:
            say(f"Stopped. Every finished step is in {store.path} as run {run.id}.")
            if isinstance(error, FunctionFaultError):
                say("If you change the function, start a new run: a run cannot go on under another.")
            say(f"To go on: {_resuming(store, run)}")
            raise
        return run.id


def _resuming(store: "Store", run: Run) -> str:
    return command_line(store.path, "eval", "--resume", run.id)
