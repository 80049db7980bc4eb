"""Which database is meant when none is named."""

import os
import shlex
from pathlib import Path

DEFAULT_DB = Path("runs.db")
DB_VARIABLE = "SAG_DB"


def default_database() -> Path:
    return Path(os.environ.get(DB_VARIABLE) or DEFAULT_DB)


def command_line(db: Path, *words: object) -> str:
    """A command to paste into a shell, with --db where it needs one."""
    return shlex.join(map(str, ["sag-tui", *words, *([] if db == default_database() else ["--db", db])]))
