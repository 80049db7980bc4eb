"""`sag-tui import`."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from sag_tui.cli.options import DbOption, JsonOption
from sag_tui.cli.output import print_json, say, slow_work_bar
from sag_tui.database import DEFAULT_DB, command_line
from sag_tui.text import plural, won_words


def import_files(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="OpenAI-format messages or ATIF, as JSON or JSON Lines.")
    ],
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="A name to refer to the run by.")] = None,
    db: DbOption = DEFAULT_DB,
    as_json: JsonOption = False,
) -> None:
    from engine.analysis.metrics import summarise
    from engine.run.importing import import_logs
    from engine.store import Store

    with ExitStack() as stack:
        with slow_work_bar() as on_progress:
            store, run = import_logs(files, lambda: stack.enter_context(closing(Store(db))), name, on_progress)
        summary = summarise(store, run)
    if as_json:
        print_json(summary)
        return
    sizes = f"{plural(summary['episodes'], 'conversation')} and {plural(summary['steps'], 'step')}"
    print(f"Run {run.id}: {sizes}; {won_words(summary['successes'], summary['episodes'], summary['unjudged'])}.")
    say(f"See it with: {command_line(db, 'replay', run.id)}")
