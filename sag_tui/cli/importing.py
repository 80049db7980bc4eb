"""`sag-tui import`."""

import asyncio
from pathlib import Path
from typing import Annotated, Any

import typer

from engine.core.settings import STAND_IN_OPTIONS
from sag_tui.cli.opening import load_aloud
from sag_tui.cli.options import DbOption, JsonOption
from sag_tui.cli.output import print_json, say, slow_work_bar
from sag_tui.cli.run_options import with_settings
from sag_tui.database import DEFAULT_DB, command_line
from sag_tui.text import plural, won_words


@with_settings(
    *STAND_IN_OPTIONS,
    model="A model, local or api:NAME, that scores each step as a stand-in, to show where a gate would have asked.",
    delta="A margin below this adds 1. Default: 1.0.",
    batch="Conversations that are scored at once. Default: up to 8.",
)
def import_files(
    given: dict[str, Any],
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="OpenAI-format messages or ATIF, as JSON or JSON Lines.")
    ],
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="A name to refer to the run by.")] = None,
    db: DbOption = DEFAULT_DB,
    as_json: JsonOption = False,
) -> None:
    from engine.run.importing import import_logs

    summary = asyncio.run(import_logs(files, db, name, given, load=load_aloud, slow_work=slow_work_bar))
    if as_json:
        print_json(summary)
        return
    sizes = f"{plural(summary['episodes'], 'conversation')} and {plural(summary['steps'], 'step')}"
    print(
        f"Run {summary['run']}: {sizes}; {won_words(summary['successes'], summary['episodes'], summary['unjudged'])}."
    )
    if summary["status"] != "finished":
        say("--max-cost was reached, so the other conversations were left out.")
    say(f"See it with: {command_line(db, 'replay', summary['run'])}")
