"""The base for a world that is made of plain typed functions."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json

from envs.errors import BadInputError, first_sentence, unknown_name
from envs.protocol import Briefing, Observation, Task
from envs.tool_calls import REPLY, Tool, arguments_text, normal_tools, parse_call

Call = tuple[str, dict[str, Any]]
_INSTRUCTION = f"Do what the user asks by calling tools. When it is done, or cannot be, tell them with `{REPLY}`."


def reply(text: str) -> None:
    """Answer the user, which ends the task."""


class ToolWorld:
    """Name the functions in `tools` and the requests in `goals`, and say in `won` whether the calls did the job."""

    tools: ClassVar[Sequence[Callable[..., Any]]] = ()
    goals: ClassVar[Mapping[str, str]] = {}
    """By task id."""
    instruction = _INSTRUCTION
    replayable = False
    """Set it if calling the tools again does no harm, and gives the same answers after a reset."""

    def __init__(self) -> None:
        if not (self.tools and self.goals):
            raise BadInputError(
                f"{type(self).__name__} needs `tools`, a list of functions, and `goals`, a dict of requests."
            )
        self._functions: dict[str, Any] = {function.__name__: function for function in (*self.tools, reply)}
        if len(self._functions) <= len(self.tools):
            raise BadInputError(f"The tools' names must differ, and `{REPLY}` is added for you. Rename one.")
        self._schemas = normal_tools(list(map(schema_of, self._functions.values())))

    def won(self, task_id: str, calls: list[Call]) -> bool:
        """Asked once the agent replies. `calls` are the name and the arguments of each that raised nothing."""
        raise NotImplementedError("define won(self, task_id, calls)")

    def tasks(self) -> list[Task]:
        return [Task(task_id, "request") for task_id in self.goals]

    def briefing(self) -> Briefing:
        return Briefing(self.instruction)

    def reset(self, task_id: str) -> Observation:
        if task_id not in self.goals:
            raise unknown_name("task", task_id, self.goals)
        self._task_id, self._calls = task_id, list[Call]()
        return self._seen("")

    def step(self, action: str) -> Observation:
        """What a function raises is its answer, as it would be for any agent."""
        name, arguments = parse_call(action) or (action, {})
        try:
            answer = TypeAdapter(self._functions[name]).validate_json(arguments_text(arguments))
        except Exception as error:
            said = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            return self._seen(f"{type(error).__name__}: {said}")
        self._calls.append((name, arguments))
        if name == REPLY:
            won = bool(self.won(self._task_id, self._calls))
            return replace(self._seen(""), reward=float(won), done=True, success=won)
        return self._seen(answer if isinstance(answer, str) else to_json(answer, fallback=str).decode())

    def _seen(self, text: str) -> Observation:
        world = {tool["name"]: ", ".join(tool["parameters"]["properties"]) for tool in self._schemas}
        return Observation(self.goals[self._task_id], text, (), world=world, tools=self._schemas)


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_of(function: Any) -> Tool:
    """From its name, its docstring and its annotations."""
    try:
        if inspect.iscoroutinefunction(function):
            raise TypeError("it is async")
        parameters = TypeAdapter(function).json_schema(schema_generator=_WithoutTitles)
    except Exception as error:  # pydantic raises several types for an annotation that it cannot take.
        raise BadInputError(
            f"{function.__name__} cannot be a tool: {first_sentence(error)}. "
            "Give a plain function whose arguments JSON can hold."
        ) from None
    return {"name": function.__name__, "description": inspect.getdoc(function) or "", "parameters": parameters}
