"""Read the body of a chat completion, in the forms that OpenAI-compatible servers send."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from engine.core.cost import Bill
from engine.core.prompt import ACTION_CUE, THOUGHT_CUE
from engine.models.hosted.examples import without_examples, without_placeholders
from engine.models.hosted.native_tools import first_call
from engine.models.reasoning import without_reasoning

# Code fences, the tags that some models put around an answer, and control tokens that a server let through.
_WRAPPING = re.compile(r"```(?:\w+(?=\n))?|</?(?:answer|response)>|<\|\w+\|>")
_Count = Annotated[int, Field(ge=0, lt=2**31)]


class Failure(Enum):
    """Those that another attempt may get past."""

    PASSING = auto()
    RATE_LIMITED = auto()
    UNANSWERED = auto()
    """The server may have done the work, and may charge for it."""


class TopToken(BaseModel):
    token: str
    logprob: float = Field(le=1e-3, allow_inf_nan=False)


class TokenChoice(TopToken):
    """A token of a reply, with the likeliest ones in its place."""

    top_logprobs: list[TopToken] = []


@dataclass(frozen=True)
class HostedReply:
    text: str = ""
    """The answer, without any reasoning before it."""
    error: str | None = None
    bill: Bill = field(default_factory=Bill)
    estimated: bool = False
    """The server gave no token counts."""
    written: str | None = None
    """All that the model wrote, reasoning included. None if no model answered."""
    cut_off: bool = False
    """It reached the limit on its tokens."""
    mostly_shown: bool = False
    """Most of its tokens went on the answer, and not on reasoning."""
    failure: Failure | None = None
    wait: float | None = None
    """The seconds that the server asks for before another attempt."""
    prompt_read: int = 0
    """The prompt's tokens by the server's count, where `bill` may be that of several requests."""
    shown: str = ""
    """What it wrote outside its reasoning, a line that was cut off included."""
    status: int | None = None
    """That of a refusal."""
    logprobs: tuple[TokenChoice, ...] = ()
    parsed: Any = None
    """What was read from a reply that is no chat completion."""

    @property
    def is_refusal(self) -> bool:
        """Whether the server is up and knows the key, and will not do this one thing. Some say that with a 500."""
        return self.status in (400, 404, 405, 415, 422, 500, 501) or not (self.status or self.failure)


class _Details(BaseModel):
    reasoning_tokens: _Count | None = None
    cached_tokens: _Count | None = None
    cache_write_tokens: _Count | None = None


class _Usage(BaseModel):
    prompt_tokens: _Count
    completion_tokens: _Count | None = None
    total_tokens: _Count | None = None
    completion_tokens_details: _Details | None = None
    prompt_tokens_details: _Details | None = None
    prompt_cache_hit_tokens: _Count | None = None
    """DeepSeek's name for the cached ones."""
    cache_creation_input_tokens: _Count | None = None
    """LiteLLM's name for those written to the cache."""


def read_reply(body: str) -> HostedReply:
    """Any text gives a reply. One that holds no answer has an error, in the server's words if it gave any."""
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        fields = None
    text, written, cut_off, shown, bill = "", None, False, "", bill_of(fields)
    match fields:
        case {"error": error} | {"choices": [{"error": error}, *_]} if error:
            failure = f"The server sent an error: {json.dumps(error, ensure_ascii=False)}"
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            content, reason = _text_of(message.get("content")), choice.get("finish_reason")
            written = str(message.get("reasoning") or message.get("reasoning_content") or "") + content
            shown, cut_off = without_reasoning(without_placeholders(content)), reason == "length"
            text = without_examples(shown)
            # The last line of a reply that was cut off may be "go to desk 1" for "go to desk 12".
            text = _WRAPPING.sub("", text.rpartition("\n")[0] if cut_off else text).strip()
            if call := first_call(message):
                thought = " ".join(text.removeprefix(THOUGHT_CUE).partition(ACTION_CUE)[0].split())
                text, written = f"{THOUGHT_CUE} {thought}\n" * bool(thought) + f"{ACTION_CUE} {call}", written + call
            failure = "" if text else f"The reply was empty ({message.get('refusal') or f'finish_reason: {reason}'})."
        case _:
            failure = f"The reply was empty or no chat completion: {body.strip()}"
    mostly_shown = len(shown) > max(2 * bill.output_tokens, len(written or "") / 2)
    reply = HostedReply(text, failure or None, bill, written=written, cut_off=cut_off, mostly_shown=mostly_shown)
    return replace(reply, shown=shown, logprobs=_logprobs_of(fields))


def without_stub(reply: HostedReply, answers: Callable[[str], bool]) -> HostedReply:
    """A reply that was cut off before it held the answer is a failure."""
    if reply.cut_off and not (reply.text and answers(reply.text)):
        return replace(reply, text="", error="The reply was cut off before its answer (finish_reason: length).")
    return reply


def _logprobs_of(fields: Any) -> tuple[TokenChoice, ...]:
    try:
        return tuple(map(TokenChoice.model_validate, fields["choices"][0]["logprobs"]["content"]))
    except (ValidationError, LookupError, TypeError):
        return ()


def _text_of(content: Any) -> str:
    """Content is text or a list of parts, of which those with reasoning have another type."""
    match content:
        case str(text) | {"type": "text" | "output_text", "text": str(text)}:
            return text
        case list(parts):
            return "".join(map(_text_of, parts))
    return ""


def bill_of(fields: Any) -> Bill:
    """Empty if the server gave no counts. OpenAI counts reasoning among the completion's; xAI and Gemini do not."""
    try:
        usage = _Usage.model_validate(fields["usage"])
    except (ValidationError, LookupError, TypeError):
        return Bill()
    if usage.completion_tokens is None and usage.total_tokens is None:
        return Bill()
    completion = usage.completion_tokens or 0
    reasoning = (usage.completion_tokens_details or _Details()).reasoning_tokens or 0
    if reasoning > completion:
        completion += reasoning
    prompt, cache = usage.prompt_tokens, usage.prompt_tokens_details or _Details()
    written = min(prompt, cache.cache_write_tokens or usage.cache_creation_input_tokens or 0)
    read = min(prompt - written, cache.cached_tokens or usage.prompt_cache_hit_tokens or 0)
    return Bill(prompt, max(completion, (usage.total_tokens or 0) - prompt), read, written)
