"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from sag_tui.database import DB_VARIABLE

Command = Callable[..., None]
DbOption = Annotated[Path, typer.Option("--db", envvar=DB_VARIABLE, metavar="PATH", help="The database of runs.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, to standard output.")]
