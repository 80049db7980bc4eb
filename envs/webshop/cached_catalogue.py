"""Builds the catalogue of a set of data files once, and reopens it from the cache afterwards."""

import hashlib
import shutil
import sqlite3
from collections.abc import Callable
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from envs.cache import cache_folder
from envs.errors import BadInputError
from envs.webshop.catalogue import Catalogue, write_catalogue
from envs.webshop.files import DataFiles
from envs.webshop.listings import read_listings

FORMAT = 1
"""Raise it when a change to the code changes what is cached."""

READING = "Reading WebShop's products"
INDEXING = "Indexing WebShop's products"
WAITING = "Waiting for another process to index WebShop's products"

Progress = Callable[[str, float], None]


def open_catalogue(files: DataFiles, on_progress: Progress) -> Catalogue:
    home = cache_folder() / "webshop" / _digest(str(files.products.resolve()))
    try:
        stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files.paths]
        folder = home / _digest(repr((FORMAT, stamps)))
        return _load_if_sound(folder) or _build_alone(files, folder, on_progress)
    except (OSError, sqlite3.Error) as error:
        raise BadInputError(
            f"Cannot keep WebShop's index in {home}: {error}. Make room there, or point SAG_CACHE at another folder."
        ) from error


def _load_if_sound(folder: Path) -> Catalogue | None:
    try:
        return Catalogue.load(folder)
    except (OSError, EOFError, ValueError, sqlite3.Error):
        return None


def _build_alone(files: DataFiles, folder: Path, on_progress: Progress) -> Catalogue:
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_name("lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        on_progress(WAITING, 0.0)
        lock.acquire()
    try:
        return _load_if_sound(folder) or _build(files, folder, on_progress)
    finally:
        lock.release()


def _build(files: DataFiles, folder: Path, on_progress: Progress) -> Catalogue:
    # Any folder here is outdated, damaged, or left by a builder that was killed, and may take gigabytes.
    for leftover in filter(Path.is_dir, list(folder.parent.iterdir())):
        shutil.rmtree(leftover)
    unfinished = folder.with_name("unfinished")
    unfinished.mkdir()
    try:
        on_progress(READING, 0.0)
        listings = read_listings(files, partial(on_progress, READING))
        write_catalogue(unfinished, listings, partial(on_progress, INDEXING))
        unfinished.rename(folder)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
    on_progress(INDEXING, 1.0)
    return Catalogue.load(folder)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]
