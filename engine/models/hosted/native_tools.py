"""Tools over the chat interface: our conversation as OpenAI's tool messages, and its calls as our actions."""

from collections.abc import Sequence
from typing import Any

from engine.core.prompt import ACTION_CUE
from envs.tool_calls import Tool, arguments_text, call_action, first_json, parse_call


def with_tools(request: dict[str, Any], tools: Sequence[Tool]) -> dict[str, Any]:
    """Each past action becomes a `tool_calls` entry, and the message after it that call's result."""
    messages: list[dict[str, Any]] = []
    for message in request["messages"]:
        said, _, action = message["content"].rpartition(f"{ACTION_CUE} {{")
        if message["role"] == "assistant" and (call := parse_call("{" + action)):
            function = {"name": call[0], "arguments": arguments_text(call[1])}
            # Mistral insists on nine letters or digits.
            made = {"id": f"call{len(messages):05}", "type": "function", "function": function}
            messages.append({"role": "assistant", "content": said.strip() or None, "tool_calls": [made]})
        elif messages and "tool_calls" in messages[-1]:
            messages.append(message | {"role": "tool", "tool_call_id": messages[-1]["tool_calls"][0]["id"]})
        else:
            messages.append(message)
    return request | {"messages": messages, "tools": [{"type": "function", "function": tool} for tool in tools]}


def first_call(message: dict[str, Any]) -> str | None:
    """A reply's first tool call, as an action. A step makes one, and the model can make the others next."""
    match message.get("tool_calls"):
        case [{"function": {"name": str(name), **rest}}, *_]:
            arguments = rest.get("arguments") or {}
            if isinstance(arguments, str) and (parsed := first_json(arguments)) is not None:
                arguments = parsed
            return call_action(name, arguments)
    return None
