"""Who is playing or reading a run. A process that was killed could not say that it stopped, so locks tell."""

import glob
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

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


@contextmanager
def reader_lock(database: Path, run: int) -> Iterator[None]:
    """Each reader has a file of its own, so that there can be many, and the last one leaves none behind."""
    path = lock_file(database, run).with_suffix(f".reader-{uuid4().hex[:8]}.lock")
    with ExitStack() as held:
        # A folder that is read-only or full must not keep anyone from reading.
        with suppress(OSError):
            held.enter_context(FileLock(path, thread_local=False))
            held.callback(path.unlink, missing_ok=True)
        yield


def check_unread(database: Path, run: int) -> None:
    """Refuse to remove rows of a run that has a reader. The file of one that was killed is cleared away."""
    own = lock_file(database, run)
    for path in own.parent.glob(f"{glob.escape(own.stem)}.reader-*.lock"):
        try:
            with FileLock(path, blocking=False):
                path.unlink(missing_ok=True)
        # That is a timeout, or the file of another user.
        except OSError:
            raise RunTakenError(
                f"Run {run} is being read by another process, such as the inspector, `why` or `export`. "
                "Wait for it, or stop it first."
            ) from None


def being_played(run: int) -> RunTakenError:
    return RunTakenError(f"Run {run} is being played by another process. Wait for it, or stop it first.")
