"""Which games a folder holds, and in which split."""

import json
from collections import defaultdict
from pathlib import Path

from envs.errors import BadInputError, unknown_name
from envs.paths import expanded
from envs.protocol import Dataset, EnvOptions, Task
from envs.registry import BENCHMARKS

SPLITS = BENCHMARKS["textworld"].splits
(TASK_TYPE,) = BENCHMARKS["textworld"].task_types
_STORY, _FACTS = ".z8", ".json"
_HOW_TO_MAKE = "Make games with `tw-make custom --output FOLDER/`"
# Offsets in a story file, from the Z-machine's standard.
_LENGTH, _CHECKSUM, _BODY = slice(0x1A, 0x1C), slice(0x1C, 0x1E), 0x40


class Games:
    """A folder is divided, with a subfolder for each split, or flat. Every split of a flat one has all its games."""

    def __init__(self, options: EnvOptions) -> None:
        if options.split not in SPLITS:
            raise unknown_name("textworld split", options.split, SPLITS)
        if options.data is None:
            raise BadInputError(f"--env textworld needs --data FOLDER. {_HOW_TO_MAKE}.")
        self._split, self._data = options.split, expanded(options.data).absolute()
        if not self._data.exists():
            raise BadInputError(f"There is no {self._data}. Check --data. {_HOW_TO_MAKE}.")
        root = self._data.parent if self._data.name in SPLITS else self._data
        self._divided = {split: games for split in SPLITS if (games := _games_in(root / split))}
        flat = self._data.name not in SPLITS and _games_in(self._data)
        if flat and self._divided:
            raise BadInputError(
                f"{self._data} has games both loose and in {' and '.join(self._divided)}. Move the loose ones into "
                f"a split's folder, or give one of those as --data."
            )
        self._listed = flat or self._divided.get(self._split, [])
        if not self._listed:
            others = f"Choose --split {' or '.join(self._divided)}" if self._divided else _HOW_TO_MAKE
            raise BadInputError(
                f"There are no {_STORY} games in {root / self._split if self._divided else self._data}. {others}."
            )
        every = flat or [game for games in self._divided.values() for game in games]
        self._by_id = {self._id(game): game for game in every}

    def tasks(self) -> list[Task]:
        return [self.task(self._id(game)) for game in self._listed]

    def task(self, task_id: str) -> Task:
        return Task(self._id(self.path(task_id)), TASK_TYPE)

    def path(self, task_id: str) -> Path:
        """The game's file. Its name will do for its id, within the chosen split."""
        name = task_id.removesuffix(_STORY)
        game = self._by_id.get(task_id) or self._by_id.get(name) or self._by_id.get(f"{self._split}/{name}")
        if game is None:
            raise unknown_name("game", task_id, self._by_id)
        if not game.with_suffix(_FACTS).is_file():
            raise BadInputError(
                f"{game} has no {game.with_suffix(_FACTS).name} beside it, which gives its actions and its "
                "walkthrough. Copy that too from where tw-make wrote the game."
            )
        return game

    def dataset(self) -> Dataset:
        caveat = None
        if self._split != "train":
            if not self._divided:
                caveat = "These games are not in a test folder of their own, so the agent may have been taught on them."
            elif shared := _count_among(self._listed, self._divided.get("train", [])):
                caveat = f"The train folder also has {shared} of the {len(self._listed)} games in {self._split}."
        return Dataset({"games": len(self._listed)}, (caveat,) if caveat else ())

    def _id(self, game: Path) -> str:
        return f"{game.parent.name}/{game.stem}" if self._divided else game.stem


def check_story(game: Path) -> None:
    """Refuse a damaged story file, on which the interpreter would end the whole process."""
    story = game.read_bytes()
    length = 8 * int.from_bytes(story[_LENGTH])
    whole = story.startswith(b"\x08") and _BODY < length <= len(story)
    if not (whole and sum(story[_BODY:length]) % 0x10000 == int.from_bytes(story[_CHECKSUM])):
        raise BadInputError(f"{game} is damaged or cut short. Copy it again, or remake it with `tw-make --force`.")


def _games_in(place: Path) -> list[Path]:
    # Copies made by macOS leave a hidden `._` file beside each real one.
    found = [place] if place.is_file() else sorted(place.glob("[!.]*"))
    return [game for game in found if game.suffix == _STORY]


def _count_among(games: list[Path], others: list[Path]) -> int:
    """How many of the games are among the others, under any name. Only files of equal size have to be read."""
    by_size = defaultdict(list)
    for facts in _facts_of(others):
        by_size[facts.stat().st_size].append(facts)
    return sum(_identity(facts) in map(_identity, by_size[facts.stat().st_size]) for facts in _facts_of(games))


def _facts_of(games: list[Path]) -> list[Path]:
    return [facts for game in games if (facts := game.with_suffix(_FACTS)).is_file()]


def _identity(facts: Path) -> object:
    """What tw-make names a game by, from its options and seed. A file that lacks it is like no other."""
    try:
        return json.loads(facts.read_bytes())["metadata"]["uuid"]
    except (OSError, ValueError, LookupError, TypeError):
        return facts
