"""Rename and delete stored runs."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from sqlite_utils import Database

from engine.core.records import Run
from engine.core.references import runs_named_by
from engine.store.connection import connect, storable, writing
from engine.store.liveness import check_unread, forget_lock, lock_file, run_lock
from engine.store.store import Store
from envs.errors import BadInputError

_REFERRING_COLUMNS = """
SELECT tables.name, keys."from" FROM sqlite_master tables, pragma_foreign_key_list(tables.name) keys
WHERE tables.type = 'table' AND keys."table" = :table AND tables.name != :table
"""
_FREE_PROMPTS = """
DELETE FROM prompts WHERE id NOT IN (
    WITH RECURSIVE used(id) AS ({used} UNION SELECT parent FROM prompts JOIN used USING (id) WHERE parent NOTNULL)
    SELECT id FROM used
)
"""


def rename_run(store: Store, run: Run, name: str) -> None:
    name = storable(name.strip())
    if not name or name == "last" or name.isdecimal():
        raise BadInputError(f"A name cannot be empty, a number or `last`, and this is {name!r}. Choose another.")
    with _holding(store, [run]) as db, writing(db):
        for other in store.runs():
            if other.name == name and other.id != run.id:
                raise BadInputError(f"Run {other.id} is already called {name!r}. Choose another name.")
        rename = "UPDATE runs SET name = :name, settings = json_set(settings, '$.name', :name) WHERE id = :id"
        db.execute(rename, {"name": name, "id": run.id})
    forget_lock(store.path, run)


def check_deletable(store: Store, runs: Sequence[Run]) -> None:
    store.check_writable()
    for run in runs:
        store.check_unclaimed(run)
        check_unread(store.path, run.id)
    _check_unneeded(store, runs)


def delete_runs(store: Store, runs: Sequence[Run]) -> None:
    """All of them or none, and then whatever only they used."""
    with _holding(store, runs) as db:
        with writing(db):
            _check_unneeded(store, runs)
            # The later go first, since a fork refers to its source.
            for run_id in sorted((run.id for run in runs), reverse=True):
                db.execute("DELETE FROM runs WHERE id = ?", [run_id])
            # Last, since deleting takes long enough for a reader to arrive.
            for run in runs:
                check_unread(store.path, run.id)
        _free_unused(db)
        # Rewriting the file would keep a run's writes waiting. The free pages are used again in any case.
        if not any(run.status == "running" for run in store.runs()):
            with suppress(sqlite3.OperationalError):
                db.execute("VACUUM")
    for run in runs:
        lock_file(store.path, run.id).unlink(missing_ok=True)


def described(run: Run) -> str:
    return f"run {run.id} ({run.name})" if run.name else f"run {run.id}"


@contextmanager
def _holding(store: Store, runs: Sequence[Run]) -> Iterator[Database]:
    """Meanwhile nobody plays these runs."""
    store.check_writable()
    with ExitStack() as held:
        for run in runs:
            store.check_unclaimed(run)
            held.enter_context(run_lock(store.path, run.id))
        yield held.enter_context(closing(connect(store.path, create=False)))


def _check_unneeded(store: Store, runs: Sequence[Run]) -> None:
    doomed = {run.id for run in runs}
    staying = [run for run in store.runs() if run.id not in doomed]
    for run in runs:
        if needing := [other for other in staying if run.id in _sources(other)]:
            raise BadInputError(
                f"Nothing was deleted, because {described(run)} is the source of "
                f"{', '.join(map(described, needing))}. Delete them together, or keep it."
            )


def _sources(run: Run) -> set[int]:
    return runs_named_by(run.settings) | ({run.origin.run} if run.origin else set())


def _free_unused(db: Database) -> None:
    # Only rows that nothing refers to go. SQLite would check that again with a scan of the steps for each one.
    db.execute("PRAGMA foreign_keys = OFF")
    with writing(db):
        db.execute(_FREE_PROMPTS.format(used=_ids_in_use(db, "prompts")))
        db.execute(f"DELETE FROM starting_adapters WHERE id NOT IN ({_ids_in_use(db, 'starting_adapters')})")


def _ids_in_use(db: Database, table: str) -> str:
    """A query made from the schema's foreign keys, so that it cannot miss a newer table."""
    columns = db.execute(_REFERRING_COLUMNS, {"table": table}).fetchall()
    return " UNION ".join(f'SELECT "{column}" FROM "{name}" WHERE "{column}" NOTNULL' for name, column in columns)
