"""The types and the database that all of the API shares."""

import os
from contextlib import closing
from pathlib import Path
from typing import Any

from engine.config.options import given_options
from engine.store import Store
from envs.errors import unknown_name
from envs.paths import expanded
from sag_tui.database import default_database

Record = dict[str, Any]
Reference = int | str
"""A run's id, its name, or `last`."""
PathLike = str | os.PathLike[str]


def database(db: PathLike | None) -> Path:
    return expanded(Path(db or default_database()))


def stored_runs(db: PathLike | None) -> closing[Store]:
    return closing(Store(database(db), create=False))


def only_options(options: dict[str, Any], *allowed: str) -> dict[str, Any]:
    for name in options.keys() - allowed:
        raise unknown_name("option", name, allowed)
    return given_options(options)
