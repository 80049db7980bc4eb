"""Turn whatever a damaged file makes a read raise into one message."""

import json
import shlex
import sqlite3
from collections.abc import Callable
from functools import wraps
from inspect import getmembers, isfunction
from typing import Any, TypeVar

from sqlite_utils import Database

from envs.errors import BadInputError, RunError

Class = TypeVar("Class", bound=type)


def reports_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorname", "")
    garbled = isinstance(error, json.JSONDecodeError) or "Could not decode to UTF-8" in str(error)
    return garbled or code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_IOERR_READ"))


def damaged(db: Database, cause: Exception) -> BadInputError:
    path = db.execute("PRAGMA database_list").fetchone()[2] or "runs.db"
    return BadInputError(
        f"The database is damaged: {str(cause)[:80]}. Restore a copy, or save what is left with "
        f"`sqlite3 {shlex.quote(path)} .recover | sqlite3 new.db`."
    )


def explaining_damage(store: Class) -> Class:
    """Guard each public method, inherited or not, of a class that keeps its database in `_db`."""
    for name, method in getmembers(store, isfunction):
        if not name.startswith("_") and name != "check_integrity":
            setattr(store, name, _guarded(method))
    return store


def _guarded(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def guarded(store: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            return method(store, *arguments, **keywords)
        except (BadInputError, RunError):
            raise
        except Exception as error:
            # Lost rows show as any error at all in the code that expected them.
            if reports_damage(error) or not _is_sound(store._db):
                raise damaged(store._db, error) from error
            raise

    return guarded


def _is_sound(db: Database) -> bool:
    try:
        return db.execute("PRAGMA integrity_check(1)").fetchone()[0] == "ok" and not any(
            db.execute("PRAGMA foreign_key_check")
        )
    except sqlite3.DatabaseError as error:
        return not reports_damage(error)
