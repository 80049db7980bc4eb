"""A tool call as an action: one canonical line of JSON, so that equal calls are equal strings."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from envs.errors import BadInputError, first_sentence, unknown_name

Tool = dict[str, Any]
"""OpenAI's form: `name`, `description`, and `parameters` as a JSON schema."""
REPLY = "reply"
"""The tool, if a world has it, by which the agent speaks to its user. What follows it is the user's turn."""
_PROSE_WORDS = 4


def call_action(name: str, arguments: Any) -> str:
    """`arguments` is an object, or the text of a call that a model got wrong."""
    return f'{{"name": {json.dumps(name, ensure_ascii=False)}, "arguments": {arguments_text(arguments)}}}'


def arguments_text(arguments: Any) -> str:
    return json.dumps(arguments, ensure_ascii=False, sort_keys=True)


def parse_call(action: str) -> tuple[str, Any] | None:
    """The name and the arguments, if the action is a call."""
    if action.startswith('{"name": '):
        match first_json(action):
            case {"name": str(name), "arguments": arguments} if call_action(name, arguments) == action:
                return name, arguments
    return None


def first_json(text: str) -> Any:
    """The object that starts at the text's first brace. None if there is none."""
    try:
        return json.JSONDecoder(parse_constant=_no_number).raw_decode(text, text.index("{"))[0]
    except (ValueError, RecursionError):
        return None


def checked_call(text: str, tools: Sequence[Tool]) -> str:
    """The canonical form of a call that fits its tool's schema. Any other text is refused, with what is wrong."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    match first_json(text):
        case {"name": str(name), **rest}:
            arguments = rest.get("arguments", rest.get("parameters", {}))
        case _:
            raise BadInputError('A call is JSON, as in {"name": "TOOL", "arguments": {"KEY": "VALUE"}}.')
    schemas = {tool["name"]: tool["parameters"] for tool in tools}
    if name not in schemas:
        raise unknown_name("tool", name, schemas)
    try:
        # With a registry of its own, it fetches no schema that a `$ref` names.
        problem = best_match(Draft202012Validator(schemas[name], registry=Registry()).iter_errors(arguments))
    except Unresolvable as error:
        raise BadInputError(
            f"The schema of {name} refers to {error.ref}, which it does not hold. Inline that."
        ) from None
    if problem:
        where = ".".join(map(str, problem.absolute_path))
        raise BadInputError(f"{name}: {where and f'{where}: '}{problem.message}.")
    return call_action(name, arguments)


def valid_call(text: str, tools: Sequence[Tool]) -> str | None:
    try:
        return checked_call(text, tools)
    except BadInputError:
        return None


def normal_tools(tools: Any) -> tuple[Tool, ...]:
    """Tools as the agent gets them, or `ValueError`. Arguments go in their canonical order, and no others are taken."""
    from jsonschema import Draft202012Validator, SchemaError

    normal = []
    for given in json.loads(json.dumps(tools, allow_nan=False)):
        tool = given.get("function", given) if isinstance(given, dict) else {}
        if not (isinstance(tool, dict) and isinstance(name := tool.get("name"), str) and name.strip()):
            raise ValueError("each needs a name")
        try:
            Draft202012Validator.check_schema(parameters := tool.get("parameters") or {})
        except SchemaError as error:
            raise ValueError(f"the parameters of {name} are no JSON schema: {first_sentence(error)}") from None
        if not isinstance(parameters, dict) or parameters.get("type", "object") != "object":
            raise ValueError(f"the parameters of {name} must be of type object")
        properties = dict(sorted(parameters.get("properties", {}).items()))
        parameters = {"type": "object", "additionalProperties": False} | parameters | {"properties": properties}
        normal.append({"name": name, "description": str(tool.get("description") or ""), "parameters": parameters})
    if len({tool["name"] for tool in normal}) < len(normal):
        raise ValueError("their names must differ")
    return tuple(normal)


def is_prose(value: Any) -> bool:
    """Whether an argument is wording, of which many versions are one choice."""
    return isinstance(value, str) and len(value.split()) >= _PROSE_WORDS


def same_choice(call: str, others: Iterable[str]) -> str:
    """The first of the others that differs from the call only in wording, or as 20 does from 20.0. Else the call."""
    return next((other for other in others if _choice(other) == _choice(call)), call)


def _choice(action: str) -> object:
    match parse_call(action):
        case (name, dict(arguments)):
            return name, name != REPLY and {key: is_prose(value) or [value] for key, value in arguments.items()}
    return action


def _no_number(text: str) -> NoReturn:
    raise ValueError(f"{text} is not JSON")
