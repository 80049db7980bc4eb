"""Tell a run that is being written from one whose process was killed before it could say so."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout

from engine.core.records import Run
from envs.errors import BadInputError, RunError


class RunTakenError(BadInputError):
    """Another process is playing the run, or another run has its name."""


def this_process() -> dict[str, Any]:
    return {"host": socket.gethostname(), "pid": os.getpid(), "started": psutil.Process().create_time()}


def is_alive(process: dict[str, Any] | None) -> bool | None:
    """None for a process on another machine, of which nothing is known."""
    if process is None or process["host"] != socket.gethostname():
        return None
    try:
        found = psutil.Process(process["pid"])
        # After a restart, another program may have the same id.
        is_same = abs(found.create_time() - process.get("started", found.create_time())) < 2
        return is_same and found.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def lock_file(database: Path, run: int) -> Path:
    database = database.resolve()
    return database.with_name(f".{database.name}-{run}.lock")


@contextmanager
def run_lock(database: Path, run: int) -> Iterator[None]:
    """The system releases it however its holder ends, and it also holds between machines that share the disk."""
    lock = FileLock(lock_file(database, run), blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise being_played(run) from None
    except OSError as error:
        raise RunError(f"Cannot lock run {run} beside {database}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def forget_lock(database: Path, run: Run) -> None:
    """Removing the file could let two processes hold the lock, which is harmless only once nothing is left to play."""
    if run.status == "finished":
        lock_file(database, run.id).unlink(missing_ok=True)


def being_played(run: int) -> RunTakenError:
    return RunTakenError(f"Run {run} is being played by another process. Wait for it, or stop it first.")
