"""BFCL's tasks, answers, schemas and worlds, read from the `bfcl-eval` package. None of its dependencies is needed."""

import ast
import inspect
import json
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

from envs.errors import BadInputError
from envs.tool_calls import Tool, normal_tools

_TASKS = "BFCL_v4_multi_turn_base.json"
_TYPES = {"dict": "object", "float": "number"}
_INSTALL = "pip install --no-deps bfcl-eval==2026.3.23"


@dataclass(frozen=True)
class Entry:
    id: str
    turns: list[str]
    answers: list[list[str]]
    """For each turn, the calls that do what it asks, as Python."""
    classes: list[str]
    state: dict[str, Any]


@cache
def entries() -> dict[str, Entry]:
    answers = {row["id"]: row["ground_truth"] for row in _rows(f"possible_answer/{_TASKS}")}
    turns = {
        row["id"]: ["\n".join(one["content"] for one in turn) for turn in row["question"]] for row in _rows(_TASKS)
    }
    return {
        row["id"]: Entry(
            row["id"], turns[row["id"]], answers[row["id"]], row["involved_classes"], row["initial_config"]
        )
        for row in _rows(_TASKS)
    }


@cache
def _tools_of(name: str) -> tuple[Tool, ...]:
    return normal_tools(
        list(map(_as_json_schema, _rows(f"multi_turn_func_doc/{_layout().MULTI_TURN_FUNC_DOC_FILE_MAPPING[name]}")))
    )


class Backend:
    """A task's worlds. BFCL's own executor passes a model's text to `eval`; this one only looks up a method."""

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self.worlds = {
            name: getattr(import_module(_layout().CLASS_FILE_PATH_MAPPING[name]), name)() for name in entry.classes
        }
        self._methods: dict[str, Callable[..., Any]] = {}
        for name, world in self.worlds.items():
            if name not in _layout().STATELESS_CLASSES:
                world._load_scenario(deepcopy(entry.state.get(name, {})), long_context=False)
            methods = inspect.getmembers(world, inspect.ismethod)
            self._methods |= {method: bound for method, bound in methods if not method.startswith("_")}

    def tools(self) -> list[Tool]:
        """One task has text for ids that its schema calls integers, and could not be won unless both were taken."""
        tools = {tool["name"]: deepcopy(tool) for name in self._entry.classes for tool in _tools_of(name)}
        for name, arguments in map(self.read_answer, chain.from_iterable(self._entry.answers)):
            for key, part in tools[name]["parameters"]["properties"].items():
                if isinstance(arguments.get(key), str) and part.get("type") == "integer":
                    part["type"] = ["integer", "string"]
        return list(tools.values())

    def run(self, name: str, arguments: dict[str, Any]) -> str:
        """The result, in the words that BFCL compares."""
        try:
            result = self._methods[name](**deepcopy(arguments))
        except Exception as error:
            return f"Error during execution: {error}"
        try:
            return json.dumps(result) if type(result) is dict else str(result)
        except (TypeError, ValueError):
            return str(result)

    def read_answer(self, source: str) -> tuple[str, dict[str, Any]]:
        """The name and the arguments of one of the ground truth's calls, whose values are all literals."""
        call = ast.parse(source, mode="eval").body
        assert isinstance(call, ast.Call) and isinstance(call.func, ast.Name)
        named = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        parameters = inspect.signature(self._methods[call.func.id]).parameters
        return call.func.id, dict(zip(parameters, map(ast.literal_eval, call.args), strict=False)) | named

    def state(self) -> dict[str, dict[str, Any]]:
        return {
            name: {field: value for field, value in vars(world).items() if not field.startswith("_")}
            for name, world in self.worlds.items()
        }


def _as_json_schema(part: Any) -> Any:
    """BFCL names two types as Python does."""
    if not isinstance(part, dict):
        return part
    return {
        key: _TYPES.get(one, one) if key == "type" and isinstance(one, str) else _as_json_schema(one)
        for key, one in part.items()
    }


def _layout() -> Any:
    return import_module("bfcl_eval.constants.executable_backend_config")


def _rows(name: str) -> list[Any]:
    if not (
        (spec := find_spec("bfcl_eval")) and spec.origin and (file := Path(spec.origin).parent / "data" / name).exists()
    ):
        raise BadInputError(f"BFCL's tasks are in the bfcl-eval package, whose pins clash with ours. Run `{_INSTALL}`.")
    return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines() if line.strip()]
