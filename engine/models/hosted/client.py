"""Get an answer from the server: through its quirks, its passing failures and its rate limit."""

import asyncio
import re
from collections.abc import Callable, Set
from dataclasses import replace
from importlib.util import find_spec
from itertools import count
from typing import TYPE_CHECKING

from engine.core.cost import Bill
from engine.core.secrets import KEY_VARIABLE, own_key, without_key
from engine.core.settings import Settings
from engine.models.hosted.budget import Budget
from engine.models.hosted.keys import key_for
from engine.models.hosted.quirks import Messages, Quirk, chat_request, quirks_shown, with_room
from engine.models.hosted.rate_limit import RateLimit, pause_after
from engine.models.hosted.replies import Failure, HostedReply, without_stub
from engine.models.hosted.truncation import PromptCounts, padded
from envs.errors import BadInputError, RunHaltedError

if TYPE_CHECKING:
    from engine.models.hosted.connection import Connection

_FAILURES_IN_A_ROW = 3
_LONGEST_ERROR = 400
_LONGEST_WAIT = 60
_PROBE_TOKENS = 16
_FIXES = {
    "^APITimeoutError": "Raise --api-timeout.",
    "context.(length|window|size)|too (long|large)": "Start a new run with a lower --max-context.",
    "quota|credit|balance": "Check the account that the key belongs to.",
    "^RateLimitError|rate.limit|overloaded": "Lower --batch, or raise --api-retries.",
    "": f"Check --api-base, the model's name and ${KEY_VARIABLE}.",
}
_Answers = Callable[[str], bool]
"""Whether the whole lines of a reply that was cut off hold all that was asked for."""


def check_hosted(settings: Settings) -> None:
    if find_spec("openai") is None:
        raise BadInputError('A hosted model needs the openai package. Run `pip install ".[api]"` in the checkout.')
    if not settings.api_base and not own_key():
        raise BadInputError(f"Set ${KEY_VARIABLE} for OpenAI's service, or name another server with --api-base.")


class HostedModel:
    """One run's calls to it, with what they have cost and how many have just failed."""

    def __init__(self, name: str, settings: Settings, count_tokens: Callable[[str], int]) -> None:
        self._name, self._settings, self.count_tokens = name, settings, count_tokens
        self.budget = Budget(settings)
        self.on_notice: Callable[[str], None] = lambda notice: None
        """Hears, perhaps many times, of what the user should know in order to read the results."""
        self._role = f"The hosted {settings.hosted_role}"
        self._limit_option = "--thought-tokens" if settings.hosted_role == "actor" else "--rationale-tokens"
        self._connection: Connection | None = None
        self._rate_limit, self._counts = RateLimit(), PromptCounts()
        self._quirks: set[Quirk] = set()
        self._failures = 0

    async def ask(
        self, messages: Messages, max_tokens: int, temperature: float = 0, answers: _Answers = bool
    ) -> HostedReply:
        """A failed call is a reply with an error, until too many come in a row."""
        before = self._failures
        reply = await self._negotiate(messages, max_tokens, temperature, answers)
        # Calls that fail side by side have met one fault.
        self._failures = max(self._failures, min(self._failures, before) + 1) if reply.error else 0
        if self._failures >= _FAILURES_IN_A_ROW:
            raise RunHaltedError(
                f"{self._role} failed {self._failures} times in a row, last with: {reply.error} {self._fix(reply)}"
            )
        if not reply.error and not reply.estimated:
            await self._check_read_whole(messages, reply.prompt_read)
        self._give_notice(reply)
        return reply

    async def close(self) -> None:
        """Give up the sockets. A later call opens others."""
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def _negotiate(
        self, messages: Messages, max_tokens: int, temperature: float, answers: _Answers
    ) -> HostedReply:
        """Ask, and ask again for each quirk that the server shows. They are kept only if they lead to an answer."""
        quirks, bill = set(self._quirks), Bill()
        while True:
            limit = with_room(max_tokens, quirks)
            reply = without_stub(await self._persist(messages, limit, temperature, quirks), answers)
            bill += reply.bill
            if not (untried := [quirk for quirk in quirks_shown(reply) if quirk not in quirks]):
                break
            quirks.add(untried[0])
        if reply.error is None:
            self._quirks |= quirks
        return replace(reply, bill=bill, prompt_read=reply.bill.prompt_tokens)

    async def _persist(self, messages: Messages, limit: int, temperature: float, quirks: Set[Quirk]) -> HostedReply:
        """Make one request, and make it again while its failure may pass."""
        retries, failures = self._settings.api_retries, count()
        while True:
            await self._rate_limit.wait()
            reply = await self._attempt(messages, limit, temperature, quirks)
            if reply.failure is Failure.RATE_LIMITED and retries:
                self._rate_limit.refused(reply.wait, str(reply.error))
                continue
            self._rate_limit.answered()
            if reply.failure is None or (failed := next(failures)) >= retries:
                return reply
            await asyncio.sleep(pause_after(failed) if reply.wait is None else min(reply.wait, _LONGEST_WAIT))

    async def _attempt(self, messages: Messages, limit: int, temperature: float, quirks: Set[Quirk]) -> HostedReply:
        """Send one request, if the budget allows it, and pay for it."""
        from engine.models.hosted.connection import Connection

        settings = self._settings
        self._connection = self._connection or Connection(settings, key_for(settings.api_base))
        request = chat_request(messages, limit, temperature, quirks, to_openai=not settings.api_base)
        reserved = self.budget.reserve(messages, limit)
        reply = await self._connection.complete({"model": self._name, **request})
        if reply.written is not None and not reply.bill.prompt_tokens:
            # Reasoning that was cut off may be hidden, but it took all that it was allowed.
            output_tokens = limit if reply.cut_off else self.count_tokens(_cleaned(reply.written))
            reply = replace(reply, bill=Bill(self._size(messages), output_tokens), estimated=True)
        if reply.failure is not Failure.UNANSWERED:
            self.budget.settle(reserved, reply.bill)
        elif settings.input_price is not None:
            self.on_notice(f"{self._role} left a request unanswered. The cost has it at the most that it could be.")
        return replace(reply, text=_cleaned(reply.text), error=reply.error and _cleaned(reply.error)[:_LONGEST_ERROR])

    async def _check_read_whole(self, messages: Messages, counted: int) -> None:
        if not self._counts.looks_cut(size := self._size(messages), counted):
            return
        probe = await self._persist(padded(messages), _PROBE_TOKENS, 0, self._quirks)
        recounted = 0 if probe.estimated else probe.bill.prompt_tokens
        if recounted and self._counts.was_cut(size, counted, recounted):
            raise RunHaltedError(
                f"The server dropped part of a prompt: it read {counted:,} tokens of about {size:,}. Give it a larger "
                f"context and resume the run, or start a new one with --max-context {counted * 3 // 4}."
            )

    def _size(self, messages: Messages) -> int:
        return self.count_tokens("".join(text for _, text in messages))

    def _give_notice(self, reply: HostedReply) -> None:
        role, settings = self._role, self._settings
        for quirk in Quirk:
            if quirk in self._quirks and quirk.value:
                self.on_notice(f"{role} {quirk.value}")
        if reply.cut_off:
            self.on_notice(f"{role} was cut off in at least one reply. A larger {self._limit_option} gives it room.")
        if reply.bill.cached_tokens and settings.input_price and settings.cached_price is None:
            self.on_notice(f"{role}'s cached tokens are priced at a quarter of --input-price. Give --cached-price.")

    def _fix(self, reply: HostedReply) -> str:
        if reply.cut_off:
            return f"It spent its limit before it answered. Start a new run with a larger {self._limit_option}."
        server = self._settings.api_base
        if re.match("Authentication|Permission", str(reply.error)) and key_for(server) != own_key():
            return f"Your key goes only to a server that you name. If you trust this one, add --api-base {server}"
        return next(fix for sign, fix in _FIXES.items() if re.search(sign, str(reply.error), re.IGNORECASE))


def _cleaned(text: str) -> str:
    """The text with lone surrogates spelled out, and without the key."""
    return without_key(text.encode(errors="backslashreplace").decode())
