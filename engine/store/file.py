"""The open database, which every part of a `Store` shares."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from engine.store.connection import connect, is_writable
from engine.store.steps import Row
from envs.errors import BadInputError
from envs.paths import expanded


class StoreFile:
    def __init__(self, path: Path, *, create: bool = True) -> None:
        self.path = expanded(path)
        self._db = connect(self.path, create=create)

    def close(self) -> None:
        self._db.close()

    def query(self, sql: str, parameters: Sequence[Any] | dict[str, Any] = ()) -> list[Row]:
        """The rows of a SELECT, for analyses that would be slow on whole episodes."""
        return list(self._db.query(sql, parameters))

    def check_writable(self) -> None:
        if not is_writable(self.path):
            raise BadInputError(f"{self.path} or its folder is read-only. Copy it, or choose another path with --db.")

    def check_integrity(self) -> None:
        (verdict,) = self._db.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict)

    def change_counter(self) -> tuple[int, int]:
        """Differs whenever anyone has written since it was last read."""
        return self._db.execute("PRAGMA data_version").fetchone()[0], self._db.conn.total_changes
