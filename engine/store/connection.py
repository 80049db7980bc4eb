"""Open a store's file, refusing any file that is not one and leaving it untouched."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from sqlite_utils import Database

from engine.store.schema import APPLICATION_ID, migrations
from envs.errors import BadInputError, RunError

_BUSY_SECONDS = 30
_NETWORK_FILE_SYSTEMS = ("nfs", "lustre", "gpfs", "cifs", "smb", "beegfs", "ceph", "afs", "9p", "fuse")


def connect(path: Path, *, create: bool) -> Database:
    if not create and not path.exists():
        raise BadInputError(f"There is no database at {path}. Make a run with `sag-tui eval`, or point --db at one.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        db = Database(sqlite3.connect(path, timeout=_BUSY_SECONDS), execute_plugins=False)
        try:
            _prepare(db, path)
        except BaseException:
            db.close()
            raise
    except (OSError, sqlite3.Error) as error:
        raise BadInputError(f"Cannot use {path} as a database: {error}. Choose another path with --db.") from None
    return db


@contextmanager
def writing(db: Database) -> Iterator[None]:
    """One transaction. It takes the write lock at once, since a later upgrade fails instead of waiting."""
    try:
        db.execute("BEGIN IMMEDIATE")
        yield
        db.commit()
    except sqlite3.OperationalError as error:
        raise RunError(f"Cannot write to the database: {error}. What was stored before is intact.") from error
    finally:
        db.rollback()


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
    nearest = max(mounts, key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is not None and nearest.fstype.lower().startswith(_NETWORK_FILE_SYSTEMS)
