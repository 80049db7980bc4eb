"""Worked examples for prompts: recorded from an expert, and kept in a JSON file that ships with the package."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path

from envs.errors import RunError
from envs.protocol import Demonstration, Environment, Turn


@cache
def load_demonstrations(path: Path) -> dict[str, tuple[Demonstration, ...]]:
    """The file's demonstrations by key. All callers share the result, so none may change it."""
    by_key = json.loads(path.read_text(encoding="utf-8"))
    return {
        key: tuple(Demonstration(entry["goal"], tuple(Turn(**turn) for turn in entry["turns"])) for entry in entries)
        for key, entries in by_key.items()
    }


def save_demonstrations(path: Path, by_key: Mapping[str, Sequence[Demonstration]]) -> None:
    briefly = partial(asdict, dict_factory=lambda fields: {name: value for name, value in fields if value is not False})
    plain = {key: list(map(briefly, entries)) for key, entries in by_key.items()}
    path.write_text(json.dumps(plain, indent=1, ensure_ascii=False) + "\n", encoding="utf-8", newline="\n")
    load_demonstrations.cache_clear()


def record_demonstration(env: Environment, task_id: str, max_steps: int) -> Demonstration:
    """Let the expert play a task to a win, with its reasons as the thoughts."""
    observation = env.reset(task_id)
    goal = observation.goal
    turns: list[Turn] = []
    while not observation.done and len(turns) < max_steps and (advice := env.advice()):
        turns.append(Turn(observation.text, advice.reason, advice.action, advice.is_guess))
        observation = env.step(advice.action)
    if not observation.success:
        raise RunError(f"The expert did not win {task_id}: it stopped after {len(turns)} of {max_steps} steps.")
    return Demonstration(goal, tuple(turns))
