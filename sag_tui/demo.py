"""The recordings that ship with the package."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from engine.store import Store

RECORDINGS = Path(__file__).with_name("demo.db")


@contextmanager
def demo_store() -> Iterator[Store]:
    """A throwaway copy, since the installed file may be read-only and must not change."""
    with TemporaryDirectory() as folder, closing(Store(shutil.copyfile(RECORDINGS, Path(folder, "demo.db")))) as store:
        yield store
