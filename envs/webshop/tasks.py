"""Splits and task ids: which goal of a catalogue each id names."""

import re
import sys
from itertools import islice
from typing import TYPE_CHECKING

from envs.errors import BadInputError, TooFewTasksError, unknown_name
from envs.protocol import EnvOptions, Task
from envs.registry import BENCHMARKS
from envs.webshop.files import DOWNLOAD
from envs.webshop.goals import GOAL_KINDS, Goal, official_order

if TYPE_CHECKING:
    from envs.webshop.catalogue import Catalogue

TASK_TYPES = BENCHMARKS["webshop"].task_types
HARD_SPLIT = "starter_hard_train"
STARTER_SPLITS = ("starter", "starter_train", HARD_SPLIT)
_TO_THE_END = sys.maxsize
POSITIONS = {
    "test": range(500),
    "validation": range(500, 1500),
    "train": range(1500, _TO_THE_END),
    "starter": range(100),
    "starter_train": range(100, _TO_THE_END),
    HARD_SPLIT: range(_TO_THE_END),
}

# The full catalogue has millions of synthetic training goals. They are shuffled, so the first ones are a fair sample.
MOST_LISTED = 100_000

# No split lists these, so that no listed task is solved in its own prompt.
DEMONSTRATION_IDS = ("starter_train/82", "starter_train/162")

_ID = re.compile(rf"({'|'.join(POSITIONS)})/([0-9]{{1,18}})")


def check_options(options: EnvOptions) -> None:
    if options.split not in POSITIONS:
        raise unknown_name("split", options.split, POSITIONS)
    if options.goals not in GOAL_KINDS:
        raise unknown_name("kind of goals", options.goals, GOAL_KINDS)
    for task_type in options.task_types:
        if task_type not in TASK_TYPES:
            raise unknown_name("task type", task_type, TASK_TYPES)


def _shop_of(split: str) -> str:
    return "hard" if split == HARD_SPLIT else "starter" if split in STARTER_SPLITS else "real"


class TaskList:
    def __init__(self, catalogue: "Catalogue", options: EnvOptions) -> None:
        self._catalogue = catalogue
        self._options = options
        self._is_starter = options.split in STARTER_SPLITS
        self.goal_kind = "starter" if self._is_starter else options.goals
        self.goal_count = catalogue.goal_count(self.goal_kind)

    def listed(self) -> list[Task]:
        split, types, episodes = self._options.split, self._options.task_types, self._options.episodes
        size = self._size(split)
        whole_size = size if POSITIONS[split].stop == _TO_THE_END else len(POSITIONS[split])
        every = (self._task(split, number) for number in range(size))
        chosen = (task for task in every if (not types or task.type in types) and task.id not in DEMONSTRATION_IDS)
        tasks = list(islice(chosen, max(MOST_LISTED, episodes or 0)))
        if size == 0 or size < (episodes or whole_size):
            raise TooFewTasksError(self._too_few_goals(split, episodes or whole_size), len(tasks))
        if not tasks:
            raise BadInputError(f"The {split} split has no goals of type {' or '.join(types)}. Choose another type.")
        return tasks

    def task(self, task_id: str) -> Task:
        return self._task(*self._parse(task_id))

    def goal(self, task_id: str) -> Goal:
        return self._catalogue.goal(self.goal_kind, self._goal_number(*self._parse(task_id)))

    def _size(self, split: str) -> int:
        return len(range(POSITIONS[split].start, min(POSITIONS[split].stop, self.goal_count)))

    def _goal_number(self, split: str, number: int) -> int:
        return official_order(self.goal_count)[POSITIONS[split].start + number]

    def _task(self, split: str, number: int) -> Task:
        department = self._catalogue.department_of_goal(self.goal_kind, self._goal_number(split, number))
        return Task(f"{split}/{number}", department or "other")

    def _parse(self, task_id: str) -> tuple[str, int]:
        match = _ID.fullmatch(task_id)
        if not match:
            raise BadInputError(
                f"{task_id!r} is not a WebShop task id. The form is split/number, such as {self._options.split}/0. "
                f"Splits: {', '.join(POSITIONS)}."
            )
        split, number = match[1], int(match[2])
        if _shop_of(split) != _shop_of(self._options.split):
            raise BadInputError(f"{task_id} is from another catalogue than this split's. Use --split {split}.")
        size = self._size(split)
        if size == 0:
            raise BadInputError(self._too_few_goals(split, 1))
        if number >= size:
            raise BadInputError(f"There is no task {task_id}. Choose from {split}/0 to {split}/{size - 1}.")
        return split, number

    def _too_few_goals(self, split: str, wanted: int) -> str:
        size, kind = self._size(split), self.goal_kind
        cause = f"This catalogue of {self._catalogue.size:,} products has {self.goal_count:,} {kind} goals"
        if size:
            cause += f": {size:,} in the {split} split, where {wanted:,} are wanted."
            fixes = [f"ask for --episodes {size} or fewer"]
        else:
            cause += f", and the {split} split starts at goal {POSITIONS[split].start:,}."
            fixes = ["use --split test"] if self.goal_count else []
        if not self._is_starter and self.goal_count < POSITIONS["train"].start:
            if kind == "human" and self._catalogue.goal_count("synthetic") >= POSITIONS[split].start + max(wanted, 1):
                fixes.append("use --goals synthetic")
            fixes.append(f"get the full files from {DOWNLOAD}")
        fix = ", or ".join(fixes or ["use --split test"])
        return f"{cause} {fix[0].upper()}{fix[1:]}."
