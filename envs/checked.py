"""A user's environment behind the full protocol, with each answer checked and the optional methods filled in."""

import inspect
import json
import math
import traceback
from dataclasses import fields, is_dataclass, replace
from io import StringIO
from pathlib import Path
from typing import Any, TypeVar, cast

from envs.errors import BadInputError, RunError, unknown_name
from envs.fingerprint import Fingerprint
from envs.protocol import Advice, Briefing, Dataset, EnvOptions, Observation, Task
from envs.tool_calls import Tool, normal_tools, valid_call

Answer = TypeVar("Answer")
_REQUIRED = {"tasks": "tasks(self)", "reset": "reset(self, task_id)", "step": "step(self, action)"}
_DEFAULT_BRIEFING = Briefing("You act in a text world. Complete the task in as few steps as you can.")
# Far above any benchmark. Past these, one step would exhaust the memory before any other check was reached.
_MOST_ACTIONS, _MOST_CHARACTERS = 2_000, 1_000_000
# Every step stores its world, and replay reads an episode's all at once.
_LARGEST_WORLD = 1_000_000
_OURS = Path(__file__).parent


class CheckedEnvironment:
    def __init__(self, world: type, options: EnvOptions, fingerprint: Fingerprint) -> None:
        self.fingerprint = fingerprint
        self._name, self._options = world.__name__, options
        self._latest: Observation | None = None
        self._own_actions: dict[str, str] = {}
        """The latest actions as the environment spelled them, by their storable spelling."""
        self._tools: tuple[str, tuple[Tool, ...]] = "[]", ()
        for method, form in _REQUIRED.items():
            if not callable(getattr(world, method, None)):
                gym = " For a Gymnasium one, give --env gym:FILE.py:ID." * hasattr(world, "np_random")
                raise BadInputError(f"{self._name} has no {method} method. An environment needs {form}.{gym}")
        try:
            self._world = world(options) if inspect.signature(world).parameters else world()
        except BadInputError:
            raise
        except Exception as error:
            raise BadInputError(f"{self._name}() {blame(error)}. It may take `options`, and nothing else.") from error
        self.replayable = getattr(self._world, "replayable", False) is True

    def tasks(self) -> list[Task]:
        tasks, wanted = _storable(self._all_tasks()), self._options.task_types
        types = sorted({task.type for task in tasks})
        for task_type in set(wanted) - {name.lower() for name in types}:
            raise unknown_name("task type", task_type, types)
        return [task for task in tasks if not wanted or task.type.lower() in wanted]

    def task(self, task_id: str) -> Task:
        if hasattr(self._world, "task"):
            return _storable(self._call("task", Task, self._own_id(task_id)))
        by_id = {task.id: task for task in _storable(self._all_tasks())}
        if task_id not in by_id:
            raise unknown_name("task", task_id, by_id)
        return by_id[task_id]

    def reset(self, task_id: str) -> Observation:
        observation = self._observe("reset", self._own_id(task_id))
        self._require("reset", not observation.done, "an episode that is not done yet")
        return observation

    def step(self, action: str) -> Observation:
        return self._observe("step", self._own_actions.get(action, action))

    def advice(self) -> Advice | None:
        advice = self._call("advice", Advice, may_be_none=True) if hasattr(self._world, "advice") else None
        if advice:
            self._require("advice", _are_texts(advice.action, advice.reason), "an Advice(action, reason), both strings")
            advice = _storable(advice)
            if (seen := self._latest) and seen.tools and (call := valid_call(advice.action, seen.tools)):
                return replace(advice, action=call)
            if seen and not (seen.done or seen.blank):
                self._require(
                    "advice",
                    advice.action in seen.actions,
                    f"{'a valid call' if seen.tools else 'an offered action'}, not {advice.action!r}",
                )
        return advice

    def briefing(self) -> Briefing:
        return _storable(self._call("briefing", Briefing)) if hasattr(self._world, "briefing") else _DEFAULT_BRIEFING

    def dataset(self) -> Dataset:
        return _storable(self._call("dataset", Dataset)) if hasattr(self._world, "dataset") else Dataset()

    def close(self) -> None:
        if hasattr(self._world, "close"):
            self._call("close", object)

    def _all_tasks(self) -> list[Task]:
        tasks = self._call("tasks", list)
        well_formed = all(isinstance(task, Task) and _are_texts(task.id, task.type) for task in tasks)
        self._require("tasks", bool(tasks) and well_formed, "a list of at least one Task(id, type), both strings")
        self._require("tasks", len({task.id for task in tasks}) == len(tasks), "tasks whose ids all differ")
        return tasks

    def _own_id(self, task_id: str) -> str:
        """The id as the environment spelled it, before `_storable`."""
        listed = self._all_tasks() if "\\ud" in task_id else []
        return next((task.id for task in listed if _storable(task.id) == task_id), task_id)

    def _observe(self, method: str, argument: str) -> Observation:
        seen = self._call(method, Observation, argument)
        listed = isinstance(seen.actions, list | tuple) and _are_texts(*seen.actions)
        self._require(method, _are_texts(seen.goal, seen.text), "an Observation whose goal and text are strings")
        self._require(method, listed and all(map(str.strip, seen.actions)), "actions as a list of non-empty strings")
        self._require(method, len(set(seen.actions)) == len(seen.actions), "actions without repeats")
        self._require(
            method,
            bool(seen.actions or seen.tools or seen.done or seen.success),
            "at least one action or tool, or done=True",
        )
        self._require(method, len(seen.actions) <= _MOST_ACTIONS, f"at most {_MOST_ACTIONS:,} actions")
        fits = sum(map(len, [seen.goal, seen.text, *seen.actions])) <= _MOST_CHARACTERS
        self._require(method, fits, f"a goal, text and actions of at most {_MOST_CHARACTERS:,} characters in all")
        is_pair = isinstance(seen.blank, list | tuple) and len(seen.blank) == 2 and _are_texts(*seen.blank)
        self._require(method, seen.blank is None or is_pair, 'a blank of two strings, such as ("say[", "]")')
        try:
            world, reward = self._copied_world(method, seen.world), float(seen.reward)
        except (TypeError, ValueError, RecursionError) as error:
            raise self._broken(method, f"a numeric reward, and a world that is a JSON object ({error})") from None
        self._require(method, math.isfinite(reward), f"a finite reward, not {reward}")
        actions, done, success = tuple(seen.actions), bool(seen.done or seen.success), bool(seen.success)
        tools = self._normal_tools(method, seen.tools)
        seen = _storable(replace(seen, actions=actions, world={}, reward=reward, done=done, success=success, tools=()))
        self._latest, self._own_actions = (
            replace(seen, world=world, tools=tools),
            dict(zip(seen.actions, actions, strict=True)),
        )
        return self._latest

    def _normal_tools(self, method: str, tools: Any) -> tuple[Tool, ...]:
        """Checking a schema is slow, and most worlds offer the same ones at every step."""
        try:
            if (text := json.dumps(tools)) != self._tools[0]:
                self._require(
                    method, len(text) <= _MOST_CHARACTERS, f"tools of at most {_MOST_CHARACTERS:,} characters"
                )
                self._tools = text, _storable(normal_tools(tools))
        except (TypeError, ValueError, RecursionError) as error:
            raise self._broken(method, f"tools as a list of {{name, description, parameters}} ({error})") from None
        return self._tools[1]

    def _copied_world(self, method: str, world: object) -> dict[str, Any]:
        """The world as it will read back. It is encoded piece by piece, so a huge one is refused early."""
        text = StringIO()
        for piece in json.JSONEncoder(ensure_ascii=False, allow_nan=False).iterencode(world):
            if text.tell() + len(piece) > _LARGEST_WORLD:
                raise self._broken(method, f"a world of at most {_LARGEST_WORLD:,} characters as JSON")
            text.write(piece)
        return _storable(dict(json.loads(text.getvalue())))

    def _call(self, method: str, kind: type[Answer], *arguments: Any, may_be_none: bool = False) -> Answer:
        try:
            answer: Answer = getattr(self._world, method)(*arguments)
        except BadInputError:
            raise
        except Exception as error:
            raise RunError(f"{self._name}.{method}() {blame(error)}.") from error
        if not (isinstance(answer, kind) or (may_be_none and answer is None)):
            raise self._broken(method, f"{kind.__name__}, not {type(answer).__name__}")
        return answer

    def _require(self, method: str, holds: bool, what: str) -> None:
        if not holds:
            raise self._broken(method, what)

    def _broken(self, method: str, what: str) -> BadInputError:
        return BadInputError(f"{self._name}.{method}() must return {what}.")


def _are_texts(*values: object) -> bool:
    return all(isinstance(value, str) for value in values)


def _storable(value: Answer) -> Answer:
    """The value with each lone surrogate spelled out. Undecodable file names have them, and UTF-8 cannot."""
    copy: Any = value
    if isinstance(value, str):
        copy = value.encode(errors="backslashreplace").decode()
    elif isinstance(value, list | tuple):
        copy = (list if isinstance(value, list) else tuple)(map(_storable, value))
    elif isinstance(value, dict):
        copy = {_storable(key): _storable(part) for key, part in value.items()}
    elif is_dataclass(value):
        copy = replace(
            copy, **{field.name: _storable(getattr(value, field.name)) for field in fields(value) if field.init}
        )
    return cast(Answer, copy)


def blame(error: Exception) -> str:
    """The error, and the line of the user's method that it came through."""
    places = [(Path(frame.filename), frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    theirs = (
        f" at {file.name}:{line}"
        for file, line in places
        if not (file.is_relative_to(_OURS) or file.match("gymnasium/*.py") or file.match("gymnasium/*/*.py"))
    )
    where = next(theirs, "")
    return _storable(f"raised {type(error).__name__}{where}: {error}")
