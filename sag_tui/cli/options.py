"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

Command = Callable[..., None]
DEFAULT_DB = Path("runs.db")
DbOption = Annotated[Path, typer.Option("--db", envvar="SAG_DB", metavar="PATH", help="The database of runs.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, to standard output.")]
