"""How a chat template spells a tool call and its result, found by rendering one."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from envs.tool_calls import Tool, arguments_text

Render = Callable[[list[dict[str, Any]], Sequence[Tool]], str]
"""Takes messages and tools."""
_NAME, _ARGUMENTS, _RESULT = "@name@", {"@key@": "@value@"}, "@result@"
_TOOL = {"name": "@tool@", "description": "", "parameters": {"type": "object", "properties": {}}}
# Mistral's template insists on nine letters or digits.
_CALL_ID = "call00000"
_GOES_UNSAID = [("type", "object"), ("additionalProperties", False)]


@dataclass(frozen=True)
class ToolFormat:
    """A call is `before`, the name, `between`, the arguments as JSON and `after`. By default it is canonical."""

    before: str = '{"name": "'
    between: str = '", "arguments": '
    after: str = "}"
    to_result: str | None = None
    """What follows a call's end of turn, where a result is not just the user's next message."""
    after_result: str = ""

    @classmethod
    def of(cls, render: Render, to_assistant: str, end_of_turn: str) -> "ToolFormat":
        """A template that spells calls in some other way than JSON, or in none, gets the canonical form."""
        call = {"id": _CALL_ID, "type": "function", "function": {"name": _NAME, "arguments": _ARGUMENTS}}
        messages: list[dict[str, Any]] = [
            {"role": "user", "content": "@asked@"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": _CALL_ID, "name": _NAME, "content": _RESULT},
        ]
        try:
            whole = render(messages, [_TOOL])
        except Exception:  # A template can fail in any way on a role or a field that it does not know.
            return cls()
        turn = whole.partition("@asked@")[2]
        before, named, rest = turn.partition(_NAME)
        between, argued, rest = rest.partition(json.dumps(_ARGUMENTS))
        after, ended, rest = rest.partition(end_of_turn)
        # Some leave the block for reasoning out of a turn that is not the last.
        header = next((one for one in (to_assistant, to_assistant.partition("<think>")[0]) if one in before), None)
        if not (named and argued and ended and header):
            # SmolLM3's template asks for Hermes's form, and cannot render it.
            return (
                cls(f"<tool_call>\n{cls.before}", cls.between, f"{cls.after}\n</tool_call>")
                if "<tool_call>" in whole
                else cls()
            )
        to_result, answered, closing = rest.partition(_RESULT)
        has_results = answered and closing.endswith(to_assistant) and not to_result.endswith('"')
        results = (to_result, closing.removesuffix(to_assistant)) if has_results else (None, "")
        return cls(before.rpartition(header)[2].lstrip(), between, after, *results)

    def start(self, name: str) -> str:
        """A call up to its arguments, less any space before them, which belongs in their first token."""
        return f"{self.before}{name}{self.between.rstrip(' ')}"

    def spelled(self, name: str, arguments: Any, quote: Callable[[str], str]) -> str:
        return f"{self.before}{quote(name)}{self.between}{quote(arguments_text(arguments))}{self.after}"


def tools_in_words(tools: Sequence[Tool]) -> str:
    """For a template that has no place for them."""

    def brief(tool: Tool) -> Tool:
        return tool | {"parameters": dict(part for part in tool["parameters"].items() if part not in _GOES_UNSAID)}

    listed = "\n".join(json.dumps(brief(tool), ensure_ascii=False) for tool in tools)
    return f'{listed}\nAn action is one call of these tools: {{"name": TOOL, "arguments": {{...}}}}'
