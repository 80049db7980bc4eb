"""The starter splits: generated games for the real engine, written to the cache on first use."""

from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from envs.alfworld.catalogue import TASK_TYPES
from envs.alfworld.generator import write_game
from envs.alfworld.rooms import Size
from envs.alfworld.wording import Wording
from envs.cache import cache_folder
from envs.errors import BadInputError

_SIZES: dict[str, Size] = {"starter_large_train": "large", "starter_hard_train": "hard"}
# Apart from each other, and from the demonstrations' seeds.
STARTER_SEEDS = {
    "starter": range(2000, 2010),
    "starter_train": range(3000, 3050),
    "starter_large_train": range(4000, 4050),
    "starter_hard_train": range(5000, 5050),
}
CAVEAT = "These are generated starter games, so this is not an ALFWorld score."
# Raise it when the generator changes, so that no cached game of the old kind is played.
_EDITION = 1


def starter_folder(split: str) -> Path:
    folder = cache_folder() / f"alfworld-{version('alfworld')}-starter-{_EDITION}" / split
    try:
        if not folder.is_dir():
            folder.parent.mkdir(parents=True, exist_ok=True)
            _write_split(folder)
    except OSError as error:
        raise BadInputError(f"Cannot write the starter games: {error}. Set $SAG_CACHE to a writable folder.") from None
    return folder


def _write_split(folder: Path) -> None:
    """The folder appears whole or not at all."""
    with TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, folder.name)
        for task_type in TASK_TYPES:
            for seed in STARTER_SEEDS[folder.name]:
                write_game(draft, task_type, seed, Wording.NEW, _SIZES.get(folder.name, "small"))
        with suppress(OSError):  # Another process got there first, with the same games.
            draft.rename(folder)
