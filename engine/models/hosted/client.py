"""Requests to the server, with their cost and their failures."""

import os
import re
from collections.abc import Callable, Set
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING

from engine.core.cost import hosted_cost
from engine.core.settings import Settings
from engine.models.hosted.quirks import REASONING_TOKENS, Messages, Quirk, chat_request, quirks_shown
from engine.models.hosted.replies import HostedReply
from envs.errors import BadInputError, BudgetSpentError, RunHaltedError

if TYPE_CHECKING:
    from engine.models.hosted.connection import Connection

KEY_VARIABLE = "OPENAI_API_KEY"
_FAILURES_IN_A_ROW = 3
_LONGEST_ERROR = 400
_FIXES = {
    "^APITimeoutError": "Raise --api-timeout.",
    "context.(length|window|size)|too long": "Start a new run with a lower --max-context.",
    "quota|credit|balance": "Check the account that the key belongs to.",
    "^RateLimitError|rate.limit|overloaded": "Lower --batch, or raise --api-retries.",
    "": f"Check --api-base, the model's name and ${KEY_VARIABLE}.",
}


def check_hosted(settings: Settings) -> None:
    if find_spec("openai") is None:
        raise BadInputError('A hosted model needs the openai package. Run `pip install ".[api]"` in the checkout.')
    if not settings.api_base and not os.environ.get(KEY_VARIABLE):
        raise BadInputError(f"Set ${KEY_VARIABLE} for OpenAI's service, or name another server with --api-base.")


class HostedModel:
    """One run's calls to it, with what they have cost and how many have just failed."""

    def __init__(self, name: str, settings: Settings, count_tokens: Callable[[str], int]) -> None:
        self._name, self._settings, self.count_tokens = name, settings, count_tokens
        self.spent = 0.0
        self.on_billed: Callable[[int, int], None] = lambda prompt_tokens, output_tokens: None
        """Hears of each reply as it arrives, whatever then becomes of its step."""
        self.on_notice: Callable[[str], None] = lambda notice: None
        """Hears, perhaps many times, of what the user should know in order to read the results."""
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        self._limit_option = "--thought-tokens" if settings.hosted_actor else "--rationale-tokens"
        self._connection: Connection | None = None
        self._quirks: set[Quirk] = set()
        self._failures = self._largest_overrun = 0

    async def ask(self, messages: Messages, max_tokens: int, temperature: float = 0) -> HostedReply:
        """A failed call is a reply with an error, until too many come in a row."""
        reply = await self._negotiate(messages, max_tokens, temperature)
        role = f"The hosted {self._settings.hosted_role}"
        self._failures = self._failures + 1 if reply.error else 0
        if self._failures >= _FAILURES_IN_A_ROW:
            raise RunHaltedError(
                f"{role} failed {self._failures} times in a row, last with: {reply.error} {self._fix(reply)}"
            )
        for quirk in Quirk:
            if quirk in self._quirks and quirk.value:
                self.on_notice(f"{role} {quirk.value}")
        if reply.cut_off:
            self.on_notice(f"{role} was cut off in at least one reply. A larger {self._limit_option} gives it room.")
        return reply

    async def close(self) -> None:
        """Give up the sockets. A later call opens others."""
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def _negotiate(self, messages: Messages, max_tokens: int, temperature: float) -> HostedReply:
        """Ask, and ask again for each quirk that the server shows. They are kept only if they lead to an answer."""
        quirks, prompt_tokens, output_tokens = set(self._quirks), 0, 0
        while True:
            reply = await self._request(messages, max_tokens, temperature, quirks)
            prompt_tokens, output_tokens = prompt_tokens + reply.prompt_tokens, output_tokens + reply.output_tokens
            if not (untried := [quirk for quirk in quirks_shown(reply) if quirk not in quirks]):
                break
            quirks.add(untried[0])
        if reply.error is None:
            self._quirks |= quirks
        text, error = self._cleaned(reply.text), reply.error and self._cleaned(reply.error)[:_LONGEST_ERROR]
        return replace(reply, text=text, error=error, prompt_tokens=prompt_tokens, output_tokens=output_tokens)

    async def _request(self, messages: Messages, limit: int, temperature: float, quirks: Set[Quirk]) -> HostedReply:
        """Make one request, if the budget allows it, and pay for it."""
        from engine.models.hosted.connection import Connection

        settings, prompt_tokens = self._settings, self.count_tokens("".join(text for _, text in messages))
        limit += REASONING_TOKENS * (Quirk.REASONS in quirks)
        at_most = hosted_cost(settings, prompt_tokens, limit + self._largest_overrun)
        if settings.max_cost and self.spent + at_most > settings.max_cost:
            raise BudgetSpentError(f"Stopped at ${self.spent:.4f}, since the next call could pass --max-cost.")
        self._connection = self._connection or Connection(settings, self._key)
        request = chat_request(messages, limit, temperature, quirks, to_openai=not settings.api_base)
        reply = await self._connection.complete({"model": self._name, **request})
        if reply.written is not None and not reply.prompt_tokens:
            # Reasoning that was cut off may be hidden, but it took all that it was allowed.
            output_tokens = limit if reply.cut_off else self.count_tokens(self._cleaned(reply.written))
            reply = replace(reply, prompt_tokens=prompt_tokens, output_tokens=output_tokens, estimated=True)
        # Some servers leave reasoning out of the limit.
        self._largest_overrun = max(self._largest_overrun, reply.output_tokens - limit)
        self.spent += hosted_cost(settings, reply.prompt_tokens, reply.output_tokens)
        self.on_billed(reply.prompt_tokens, reply.output_tokens)
        return reply

    def _fix(self, reply: HostedReply) -> str:
        if reply.cut_off:
            return f"It spent its limit before it answered. Start a new run with a larger {self._limit_option}."
        return next(fix for sign, fix in _FIXES.items() if re.search(sign, str(reply.error), re.IGNORECASE))

    def _cleaned(self, text: str) -> str:
        """The text with lone surrogates spelled out, and without the key. A placeholder such as `x` is no secret."""
        text = text.encode(errors="backslashreplace").decode()
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text
