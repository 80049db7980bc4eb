"""The games on disk: where they are, and which of them the benchmark counts."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher, get_close_matches
from heapq import nlargest
from pathlib import Path

from envs.alfworld.wording import Wording
from envs.errors import BadInputError, MissingDataError, unknown_name
from envs.protocol import EnvOptions, Task
from envs.registry import BENCHMARKS

GAME_FILE = "game.tw-pddl"
RELEASE_FOLDER = "json_2.1.1"
SPLITS = BENCHMARKS["alfworld"].splits
TASK_TYPES = BENCHMARKS["alfworld"].task_types
OFFICIAL_SIZES = {"valid_unseen": 134, "valid_seen": 140, "train": 3553}
HOW_TO_GET_GAMES = (
    "Run `alfworld-download`, or point --data at the folder that holds the games. `--split starter` needs no data."
)


@dataclass(frozen=True)
class Game:
    task: Task
    path: Path
    wording: Wording
    solvable: bool


class Catalogue:
    def __init__(self, options: EnvOptions) -> None:
        for task_type in options.task_types:
            if task_type not in TASK_TYPES:
                raise unknown_name("task type", task_type, TASK_TYPES)
        self._task_types, self._asked_split = options.task_types or TASK_TYPES, options.split
        folder = Path(options.data or os.environ.get("ALFWORLD_DATA") or "~/.cache/alfworld")
        try:
            self._root, self._split = _locate(folder.expanduser(), options.split)
        except (OSError, RuntimeError) as error:  # RuntimeError is pathlib's answer to `~nobody`.
            raise BadInputError(f"Cannot read the ALFWorld data in {folder}: {error} {HOW_TO_GET_GAMES}") from error

    def tasks(self) -> list[Task]:
        games = (self._read(task_id) for task_id in self._ids(self._split) if _type_of(task_id) in self._task_types)
        tasks = [game.task for game in games if game.solvable]
        if not tasks:
            of_types = "" if self._task_types == TASK_TYPES else f" of type {' or '.join(self._task_types)}"
            raise BadInputError(f"{self._root / self._split} holds no playable games{of_types}. {HOW_TO_GET_GAMES}")
        return tasks

    def game(self, name: str) -> Game:
        """The game with this task id, in whichever split."""
        task_id = name.strip().rstrip("/").removesuffix(f"/{GAME_FILE}")
        parts = task_id.split("/")
        if len(parts) != 3 or {"", ".", ".."} & set(parts) or not os.path.isfile(self._path(task_id)):  # noqa: PTH113 - pathlib raises on an overlong name
            raise self._unknown_task(task_id)
        if not _is_supported(task_id):
            raise BadInputError(f"The benchmark leaves out {task_id}: its kind of task is unsupported. Choose another.")
        game = self._read(task_id)
        if not game.solvable:
            raise BadInputError(f"The benchmark leaves out {task_id}: it is not marked solvable. Choose another.")
        return game

    def caveats(self) -> tuple[str, ...]:
        """How the games on disk differ from the split that a run on them is labelled with."""
        if self._split != self._asked_split:
            return (f"These are the games in {self._split}, so these are not ALFWorld {self._asked_split} scores.",)
        playable, official = sum(map(self._is_playable, self._ids(self._split))), OFFICIAL_SIZES.get(self._split)
        if playable == official:
            return ()
        expected = f"where the benchmark's has {official:,}" if official else "and is no split of the benchmark"
        return (f"This {self._split} has {playable:,} playable games, {expected}, so these are not ALFWorld scores.",)

    def _is_playable(self, task_id: str) -> bool:
        # A damaged game is refused only when it is wanted.
        with suppress(BadInputError):
            return self._read(task_id).solvable
        return False

    def _path(self, task_id: str) -> Path:
        return self._root / task_id / GAME_FILE

    def _ids(self, split: str) -> list[str]:
        trials = (path.parent for path in (self._root / split).glob(f"*/*/{GAME_FILE}"))
        return sorted(filter(_is_supported, (trial.relative_to(self._root).as_posix() for trial in trials)))

    def _read(self, task_id: str) -> Game:
        path = self._path(task_id)
        try:
            content = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise damaged_game(path, str(error)) from error
        if not isinstance(content, dict):
            raise damaged_game(path, "it is not a JSON object")
        task = Task(task_id, _type_of(task_id))
        # A game that is left out anyway need not be complete.
        solvable = bool(content.get("solvable"))
        for key in ("pddl_domain", "grammar", "pddl_problem"):
            if solvable and not isinstance(content.get(key), str):
                raise damaged_game(path, f"it has no {key}")
        return Game(task, path, Wording.of_grammar(str(content.get("grammar"))), solvable)

    def _unknown_task(self, task_id: str) -> BadInputError:
        known = [known_id for split in dict.fromkeys([self._split, *SPLITS]) for known_id in self._ids(split)]
        if not known:
            return BadInputError(f"Unknown task {task_id!r}: {self._root} holds no games. {HOW_TO_GET_GAMES}")
        return BadInputError(f"Unknown task {task_id!r}. The nearest in {self._root} is {_nearest(task_id, known)!r}.")


def damaged_game(path: Path, cause: str) -> BadInputError:
    return BadInputError(f"Cannot load the game {path}: {cause}. Delete it and run `alfworld-download` again.")


def _locate(folder: Path, split: str) -> tuple[Path, str]:
    """The folder that holds the splits, and the split to play."""
    for root in (folder / RELEASE_FOLDER, folder):
        if (root / split).is_dir():
            return root, split
        if present := [name for name in SPLITS if (root / name).is_dir()]:
            raise BadInputError(f"{root} has no split {split!r}, only {', '.join(present)}. {HOW_TO_GET_GAMES}")
    if folder.is_dir() and (folder.name in SPLITS or any(folder.glob(f"*/*/{GAME_FILE}"))):
        named = folder if folder.name in SPLITS else folder.resolve()
        return named.parent, named.name
    raise MissingDataError(f"There are no ALFWorld games in {folder}. {HOW_TO_GET_GAMES}")


def _type_of(task_id: str) -> str:
    return task_id.split("/")[1].partition("-")[0]


def _is_supported(task_id: str) -> bool:
    folder = task_id.split("/")[1]
    return _type_of(task_id) in TASK_TYPES and "movable" not in folder and "Sliced" not in folder


def _nearest(name: str, known: list[str]) -> str:
    if containing := [task_id for task_id in known if name in task_id]:
        return containing[0]
    # A full comparison with thousands of ids takes seconds, so a rough one makes a shortlist.
    shortlist = nlargest(50, known, key=lambda task_id: SequenceMatcher(None, name, task_id).quick_ratio())
    return get_close_matches(name, shortlist, n=1, cutoff=0)[0]
