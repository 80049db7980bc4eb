"""A tool call as an action: one canonical line of JSON, so that equal calls are equal strings."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from envs.errors import BadInputError, first_sentence, unknown_name

Tool = dict[str, Any]
"""OpenAI's form: `name`, `description`, and `parameters` as a JSON schema."""
REPLY = "reply"
"""The tool, if a world has it, by which the agent speaks to its user. What follows it is the user's turn."""
# OpenAI's, MCP's and Anthropic's.
_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema")
_PROSE_WORDS = 4
_CODE = re.compile(r"[=*|<>{}\[\]/\\_`]|\w\(|(?<!\S)--?\w|\b[A-Z]{4,}\b")


def call_action(name: str, arguments: Any) -> str:
    """`arguments` is an object, or the text of a call that a model got wrong."""
    return f'{{"name": {arguments_text(name)}, "arguments": {arguments_text(arguments)}}}'


def arguments_text(arguments: Any) -> str:
    """A lone surrogate stays an escape, since it could be neither stored nor sent."""
    return json.dumps(arguments, ensure_ascii=False, sort_keys=True).encode(errors="backslashreplace").decode()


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
        parameters: Any = next(filter(None, map(tool.get, _SCHEMA_KEYS)), {})
        try:
            Draft202012Validator.check_schema(parameters)
        except SchemaError as error:
            raise ValueError(f"the parameters of {name} are no JSON schema: {first_sentence(error)}") from None
        if not isinstance(parameters, dict) or parameters.get("type", "object") != "object":
            raise ValueError(f"the parameters of {name} must be of type object")
        properties = dict(sorted(parameters.get("properties", {}).items()))
        closed = {} if parameters.keys() & {"allOf", "anyOf", "oneOf", "$ref"} else {"additionalProperties": False}
        parameters = {"type": "object"} | closed | parameters | {"properties": properties}
        normal.append({"name": name, "description": str(tool.get("description") or ""), "parameters": parameters})
    if len({tool["name"] for tool in normal}) < len(normal):
        raise ValueError("their names must differ")
    return tuple(normal)


def is_prose(value: Any) -> bool:
    """Whether an argument is wording, of which many versions are one choice. A query or a command is not."""
    return isinstance(value, str) and len(value.split()) >= _PROSE_WORDS and not _CODE.search(value)


def same_choice(call: str, others: Iterable[str]) -> str:
    """The first of the others that differs from the call only in wording, or as 20 does from 20.0. Else the call."""
    return next((other for other in others if _choice(other) == _choice(call)), call)


def _choice(action: str) -> object:
    match parse_call(action):
        case (name, dict(arguments)):
            return name, name != REPLY and {key: _gist(value) for key, value in arguments.items()}
    return action


def _gist(value: Any) -> object:
    """Wordings that name other numbers say other things."""
    return frozenset(re.findall(r"\d+", value)) if is_prose(value) else value


def doubtful_argument(call: str, rival: str) -> str | None:
    """The first in which two calls of one tool differ."""
    match parse_call(call), parse_call(rival):
        case (name, dict(ours)), (other, dict(theirs)) if name == other:
            return next((key for key in sorted(ours | theirs) if _gist(ours.get(key)) != _gist(theirs.get(key))), None)
    return None


def _no_number(text: str) -> NoReturn:
    raise ValueError(f"{text} is not JSON")
