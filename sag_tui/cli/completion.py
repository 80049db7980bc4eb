"""The values that the shell offers on Tab."""

import sqlite3
from collections.abc import Callable
from contextlib import closing

import typer

from envs.paths import expanded
from sag_tui.database import default_database


def run_references(context: typer.Context) -> list[str]:
    """Read-only and past the store, since pressing Tab must neither create nor upgrade a file."""
    path = expanded(context.params.get("db") or default_database()).absolute()
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
            runs = db.execute("SELECT id, name FROM runs WHERE id > 0")
            # The shell shows these as they are, so a name that a terminal would obey goes by its id.
            return ["last", *(name if name and name.isprintable() else str(number) for number, name in runs)]
    except sqlite3.Error:
        return []


def among(*values: str) -> Callable[[], list[str]]:
    return lambda: list(values)
