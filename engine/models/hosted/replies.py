"""Read the body of a chat completion, in the forms that OpenAI-compatible servers send."""

import json
import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from engine.models.reasoning import without_reasoning

# Code fences, the tags that some models put around an answer, and control tokens that a server let through.
_WRAPPING = re.compile(r"```(?:\w+(?=\n))?|</?(?:answer|response)>|<\|\w+\|>")
_Count = Annotated[int, Field(ge=0, lt=2**31)]


@dataclass(frozen=True)
class HostedReply:
    text: str = ""
    """The answer, without any reasoning before it."""
    error: str | None = None
    prompt_tokens: int = 0
    output_tokens: int = 0
    estimated: bool = False
    """The server gave no token counts."""
    written: str | None = None
    """All that the model wrote, reasoning included. None if no model answered."""
    cut_off: bool = False
    """It reached the limit on its tokens."""


class _Details(BaseModel):
    reasoning_tokens: _Count | None = None


class _Usage(BaseModel):
    prompt_tokens: _Count
    completion_tokens: _Count | None = None
    total_tokens: _Count | None = None
    completion_tokens_details: _Details | None = None


def read_reply(body: str) -> HostedReply:
    """Any text gives a reply. One that holds no answer has an error, in the server's words if it gave any."""
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        fields = None
    text, written, cut_off = "", None, False
    match fields:
        case {"error": error} | {"choices": [{"error": error}, *_]} if error:
            failure = f"The server sent an error: {json.dumps(error, ensure_ascii=False)}"
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            content, reason = _text_of(message.get("content")), choice.get("finish_reason")
            written = str(message.get("reasoning") or message.get("reasoning_content") or "") + content
            text, cut_off = _WRAPPING.sub("", without_reasoning(content)).strip(), reason == "length"
            failure = "" if text else f"The reply was empty ({message.get('refusal') or f'finish_reason: {reason}'})."
        case _:
            failure = f"The reply was empty or no chat completion: {body.strip()}"
    return HostedReply(text, failure or None, *_billed_tokens(fields), written=written, cut_off=cut_off)


def _text_of(content: Any) -> str:
    """Content is text or a list of parts, of which those with reasoning have another type."""
    match content:
        case str(text) | {"type": "text" | "output_text", "text": str(text)}:
            return text
        case list(parts):
            return "".join(map(_text_of, parts))
    return ""


def _billed_tokens(fields: Any) -> tuple[int, int]:
    """Prompt and output tokens, or zeros. OpenAI counts reasoning among the completion's; xAI and Gemini do not."""
    try:
        usage = _Usage.model_validate(fields["usage"])
    except (ValidationError, LookupError, TypeError):
        return 0, 0
    if usage.completion_tokens is None and usage.total_tokens is None:
        return 0, 0
    completion = usage.completion_tokens or 0
    reasoning = (usage.completion_tokens_details or _Details()).reasoning_tokens or 0
    if reasoning > completion:
        completion += reasoning
    return usage.prompt_tokens, max(completion, (usage.total_tokens or 0) - usage.prompt_tokens)
