"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from sag_tui.cli.completion import run_references
from sag_tui.cli.output import reserve_standard_output
from sag_tui.database import DB_VARIABLE

Command = Callable[..., None]
DbOption = Annotated[Path, typer.Option("--db", envvar=DB_VARIABLE, metavar="PATH", help="The database of runs.")]
RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's id, its name, or last.", autocompletion=run_references)
]
RunArguments = Annotated[
    list[str], typer.Argument(metavar="RUN", help="Each a run's id, its name, or last.", autocompletion=run_references)
]
JSON_HELP = "Print JSON, and nothing else, to standard output."


def _on_json(context: typer.Context, given: bool) -> bool:
    # The shell's completion parses a line too, and answers on standard output.
    if given and not context.resilient_parsing:
        reserve_standard_output()
    return given


JsonOption = Annotated[bool, typer.Option("--json", help=JSON_HELP, callback=_on_json)]
