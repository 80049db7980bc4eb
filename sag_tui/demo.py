"""The recordings that ship with the package."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from engine.store import Store
from engine.store.adapters import every_starter

RECORDINGS = Path(__file__).with_name("demo.db")


@contextmanager
def demo_store() -> Iterator[Store]:
    """A throwaway copy, since the installed file may be read-only and must not change."""
    with TemporaryDirectory() as folder, closing(Store(shutil.copyfile(RECORDINGS, Path(folder, "demo.db")))) as store:
        # The recordings leave out the starters' weights, which would otherwise ship twice.
        for starter in every_starter():
            store.restore_weights(starter)
        yield store
