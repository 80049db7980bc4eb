"""Which database is meant when none is named."""

import os
from pathlib import Path

DEFAULT_DB = Path("runs.db")
DB_VARIABLE = "SAG_DB"


def default_database() -> Path:
    return Path(os.environ.get(DB_VARIABLE) or DEFAULT_DB)
