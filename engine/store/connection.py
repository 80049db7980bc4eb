"""Open a store's file, refusing any file that is not one and leaving it untouched."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from sqlite_utils import Database

from engine.core.secrets import without_key
from engine.store.damage import damaged, reports_damage
from engine.store.schema import APPLICATION_ID, migrations
from envs.errors import BadInputError, RunError

_BUSY_SECONDS = 30
_NETWORK_FILE_SYSTEMS = ("nfs", "lustre", "gpfs", "cifs", "smb", "beegfs", "ceph", "afs", "9p", "fuse")
# Without an adapter, sqlite3 searches for one at every null that it binds, which is a sixth of the time to copy a row.
sqlite3.register_adapter(type(None), lambda nothing: nothing)


def connect(path: Path, *, create: bool, read_only: bool = False) -> Database:
    if not create and not path.exists():
        raise BadInputError(f"There is no database at {path}. Make a run with `sag-tui eval`, or point --db at one.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        read_only |= path.is_file() and not is_writable(path)
        db = (
            _to_read(path)
            if read_only
            else Database(sqlite3.connect(path, timeout=_BUSY_SECONDS), execute_plugins=False)
        )
        try:
            _prepare(db, path)
            db.execute(f"PRAGMA query_only = {read_only}")
        except BaseException:
            db.close()
            raise
    except (OSError, sqlite3.Error) as error:
        raise BadInputError(f"Cannot use {path} as a database: {error}. Choose another path with --db.") from None
    return db


def is_writable(path: Path) -> bool:
    """Whether a database can be changed, for which SQLite must also make files beside it."""
    return os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)


def storable(value: Any) -> Any:
    """The value without the user's key, and with any lone surrogate spelled out, since SQLite's text is UTF-8."""
    if not isinstance(value, str):
        return value
    return without_key(value if value.isascii() else value.encode(errors="backslashreplace").decode())


@contextmanager
def writing(db: Database) -> Iterator[None]:
    """One transaction. It takes the write lock at once, since a later upgrade fails instead of waiting."""
    try:
        db.execute("BEGIN IMMEDIATE")
        yield
        db.commit()
    except sqlite3.DatabaseError as error:
        if reports_damage(error):
            raise damaged(db, error) from error
        if not isinstance(error, sqlite3.OperationalError):
            raise
        raise RunError(f"Cannot write to the database: {error}. What was stored before is intact.") from error
    finally:
        db.rollback()


@contextmanager
def filling(db: Database, path: Path) -> Iterator[None]:
    """For a large write to a file with no runs yet. WAL would write it all twice, for readers that it has not got."""
    with suppress(sqlite3.OperationalError):
        db.execute("PRAGMA journal_mode = DELETE")
    try:
        yield
    finally:
        if not _on_network(path):
            _switch_to_wal(db)


def _to_read(path: Path) -> Database:
    """Open a file that may not be written. One of an earlier format is copied, so that it can be migrated."""
    path = path.resolve()
    # Without a log beside it nobody is writing, and SQLite must be kept from trying to make one.
    has_log = any(Path(f"{path}-{log}").exists() for log in ("wal", "journal"))
    # On a network a writer makes its log only for the moment of a write.
    mode = "mode=ro" if has_log or (is_writable(path) and _on_network(path)) else "immutable=1"
    db = Database(sqlite3.connect(f"{path.as_uri()}?{mode}", timeout=_BUSY_SECONDS, uri=True), execute_plugins=False)
    if not migrations.pending(db):
        return db
    with closing(db):
        db.conn.backup(copy := sqlite3.connect(""))
    return Database(copy, execute_plugins=False)


def _prepare(db: Database, path: Path) -> None:
    db.execute("PRAGMA foreign_keys = ON")
    # One statement, so that both answers come from the same moment of a file that another process is creating.
    owner, objects = db.execute(
        "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
    ).fetchone()
    if objects and owner != APPLICATION_ID:
        raise BadInputError(f"{path} is another program's database. Choose another path with --db.")
    applied = {migration.name for migration in migrations.applied(db)}
    if applied - {migration.name for migration in migrations.pending(Database(memory=True))}:
        raise BadInputError(f"{path} was written by a newer sag-tui. Upgrade to open it.")
    if migrations.pending(db):
        with writing(db):
            migrations.apply(db)
        if not _on_network(path):
            _switch_to_wal(db)


def _switch_to_wal(db: Database) -> None:
    """SQLite does not wait its turn for this, as it does for a write, when others are creating the file too."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _on_network(path: Path) -> bool:
    """WAL needs shared memory, which network file systems do not give."""
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(mount.mountpoint)]
    # Of several at one point, such as autofs and then the share that it mounted, the last is in force.
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is not None and nearest.fstype.lower().startswith(_NETWORK_FILE_SYSTEMS)
