"""A tool call as an action: one canonical line of JSON, so that equal calls are equal strings."""

import json
from typing import Any


def call_action(name: str, arguments: Any) -> str:
    """`arguments` is an object, or the text of a call that a model got wrong."""
    written = json.dumps(arguments, ensure_ascii=False, sort_keys=True)
    return f'{{"name": {json.dumps(name, ensure_ascii=False)}, "arguments": {written}}}'


def parse_call(action: str) -> tuple[str, Any] | None:
    """The name and the arguments, if the action is a call."""
    try:
        match json.loads(action):
            case {"name": str(name), "arguments": arguments} if call_action(name, arguments) == action:
                return name, arguments
    except (ValueError, RecursionError):
        pass
    return None
