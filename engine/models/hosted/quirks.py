"""The ways in which a server may need a request changed, and how to tell them from its answer."""

import re
from collections.abc import Sequence, Set
from enum import Enum
from typing import Any

from engine.models.hosted.replies import HostedReply

REASONING_TOKENS = 4096
_WORDY_FACTOR = 4
Messages = Sequence[tuple[str, str]]
"""Roles and texts."""


class Quirk(Enum):
    """Each value tells the user what changed, after "The hosted actor". It is empty if no result can depend on it."""

    OTHER_LIMIT_NAME = ""
    FIXED_TEMPERATURE = "refuses the temperature, so it samples at its own."
    NO_SYSTEM_ROLE = "refuses a system message, so that text begins the first user message."
    REASONS = f"reasons before it answers, so a reply may take {REASONING_TOKENS:,} tokens more."
    WORDY = f"writes at length before its action, so a reply may take {_WORDY_FACTOR} times the tokens."


_UNKNOWN = "unsupported|not support|unknown|unrecogni|not permitted|not allowed"
_SIGNS = {
    # A limit that is only too large must keep its name, since a server may ignore the other and then have none.
    Quirk.OTHER_LIMIT_NAME: rf"^(?=.*max_(completion_)?tokens).*({_UNKNOWN}|(use|send) \W*max_)",
    Quirk.FIXED_TEMPERATURE: "temperature",
    Quirk.NO_SYSTEM_ROLE: r"role\W+system|(system|developer)\W+(role|message|prompt|instruction)|\.role|must alternate",
}


def quirks_shown(reply: HostedReply) -> list[Quirk]:
    """The quirks that could explain a failed reply."""
    if reply.error is None:
        return []
    if reply.written is not None:
        return [Quirk.WORDY if reply.mostly_shown else Quirk.REASONS] if reply.cut_off else []
    return [quirk for quirk, sign in _SIGNS.items() if re.search(sign, reply.error, re.IGNORECASE | re.DOTALL)]


def with_room(max_tokens: int, quirks: Set[Quirk]) -> int:
    return max_tokens * (_WORDY_FACTOR if Quirk.WORDY in quirks else 1) + REASONING_TOKENS * (Quirk.REASONS in quirks)


def chat_request(
    messages: Messages, limit: int, temperature: float, quirks: Set[Quirk], *, to_openai: bool
) -> dict[str, Any]:
    """The arguments of a chat completion, but for the model's name."""
    if Quirk.NO_SYSTEM_ROLE in quirks:
        (_, system), (_, first), *rest = messages
        messages = [("user", f"{system}\n\n{first}"), *rest]
    # OpenAI has renamed the limit, and most other servers have not.
    renamed = to_openai != (Quirk.OTHER_LIMIT_NAME in quirks)
    return {
        "messages": [{"role": role, "content": text} for role, text in messages],
        "max_completion_tokens" if renamed else "max_tokens": limit,
        **({} if Quirk.FIXED_TEMPERATURE in quirks else {"temperature": temperature}),
    }
