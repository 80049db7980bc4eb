"""Task ids, and the list of them that a seed gives."""

import math
import re
from typing import NamedTuple

from envs.babyai.dice import Dice
from envs.errors import BadInputError, unknown_name
from envs.protocol import EnvOptions, Task
from envs.registry import BENCHMARKS

SPLITS = BENCHMARKS["babyai"].splits
TASK_TYPES = BENCHMARKS["babyai"].task_types
TASKS_PER_TYPE = 50

# Lower numbers are kept for the demonstrations, so that no listed task is solved in its own prompt.
LISTED_NUMBERS = range(1_000, 1_000_000)

_ID = re.compile(rf"({'|'.join(SPLITS)})/({'|'.join(TASK_TYPES)})/([0-9]{{1,100}})")


class TaskId(NamedTuple):
    split: str
    type: str
    number: int

    def __str__(self) -> str:
        return f"{self.split}/{self.type}/{self.number}"

    def as_task(self) -> Task:
        return Task(str(self), self.type)


def parse_task_id(text: str) -> TaskId:
    match = _ID.fullmatch(text)
    if not match:
        raise BadInputError(
            f"{text!r} is not a BabyAI task id. The form is split/type/number, such as test/goto/12345. "
            f"Splits: {', '.join(SPLITS)}. Types: {', '.join(TASK_TYPES)}."
        )
    return TaskId(match[1], match[2], int(match[3]))


def check_options(options: EnvOptions) -> None:
    if options.split not in SPLITS:
        raise unknown_name("split", options.split, SPLITS)
    for task_type in options.task_types:
        if task_type not in TASK_TYPES:
            raise unknown_name("task type", task_type, TASK_TYPES)


def list_tasks(options: EnvOptions) -> list[Task]:
    """The types take turns, so a short run covers them evenly and a longer list only adds to the end."""
    types = [task_type for task_type in TASK_TYPES if task_type in (options.task_types or TASK_TYPES)]
    count = max(TASKS_PER_TYPE, math.ceil((options.episodes or 0) / len(types)))
    numbers = {name: _distinct_numbers(Dice(f"{options.split} {name} {options.seed}"), count) for name in types}
    return [TaskId(options.split, name, numbers[name][turn]).as_task() for turn in range(count) for name in types]


def _distinct_numbers(dice: Dice, count: int) -> list[int]:
    numbers: dict[int, None] = {}
    for _ in range(count):
        number = dice.pick(LISTED_NUMBERS)
        while number in numbers:
            number += len(LISTED_NUMBERS)
        numbers[number] = None
    return list(numbers)
