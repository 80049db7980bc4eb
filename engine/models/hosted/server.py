"""One role's requests to its server: through passing failures and the rate limit, within the budget."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import TYPE_CHECKING, Any

from engine.core.records import Role
from engine.core.secrets import own_key, without_key
from engine.core.servers import endpoint_of, prices_of
from engine.core.settings import Settings
from engine.models.hosted.budget import Budget
from engine.models.hosted.keys import key_for
from engine.models.hosted.rate_limit import RateLimit, pause_after
from engine.models.hosted.replies import Failure, HostedReply
from envs.errors import RunHaltedError

if TYPE_CHECKING:
    from engine.models.hosted.connection import Connection

_FAILURES_IN_A_ROW = 3
_LONGEST_ERROR = 400
_LONGEST_WAIT = 60
_FIXES = {
    "^APITimeoutError": "Raise --api-timeout.",
    "context.(length|window|size)|too (long|large)": "Start a new run with a lower --max-context.",
    "quota|credit|balance": "Check the account that the key belongs to.",
    "^RateLimitError|rate.limit|overloaded": "Lower --batch, or raise --api-retries.",
    "^APIConnectionError": "Check that the server is running, and that {option} is its address.",
    "": "Check {option}, the model's name and ${key}.",
}


@dataclass(frozen=True)
class Post:
    """A request, with the most that it can be charged for and the way to read its reply."""

    path: str
    """From the address that the user gave or, if it starts with a slash, from the server's root."""
    body: dict[str, Any]
    prompt_tokens: int
    output_tokens: int
    read: Callable[[str], HostedReply]


class Server:
    def __init__(self, role: Role, settings: Settings, budget: Budget) -> None:
        self.role, self.settings, self.budget = role, settings, budget
        self.endpoint, self.prices = endpoint_of(settings, role), prices_of(settings, role)
        self.limit_option = "--thought-tokens" if role == "actor" else "--rationale-tokens"
        self.notices: set[str] = set()
        """What the user should know in order to read the results."""
        self.on_notice: Callable[[str], None] = lambda notice: None
        """Hears of each, perhaps many times."""
        self.is_probing = False
        """While it is, what the server refuses is not asked again."""
        self._connection: Connection | None = None
        self._rate_limit, self._failures = RateLimit(), 0

    def url(self, path: str) -> str:
        root = (self.endpoint.address or "").rstrip("/").removesuffix("/v1")
        return root + path if path.startswith("/") else path

    def tell(self, notice: str) -> None:
        """`notice` follows "The hosted actor"."""
        self.notices.add(whole := f"The hosted {self.role}{notice}")
        self.on_notice(whole)

    async def counting_failures(self, asking: Awaitable[HostedReply]) -> HostedReply:
        """A failed call is a reply with an error, until too many come in a row."""
        before, reply = self._failures, await asking
        if self.is_probing:
            return reply
        # Calls that fail side by side have met one fault.
        self._failures = max(self._failures, min(self._failures, before) + 1) if reply.error else 0
        if self._failures >= _FAILURES_IN_A_ROW:
            raise RunHaltedError(
                f"The hosted {self.role} failed {self._failures} times in a row, last with: {self.explained(reply)}"
            )
        return reply

    async def post(self, post: Post) -> HostedReply:
        """Make one request, and make it again while its failure may pass."""
        retries, failures = self.settings.api_retries, count()
        while True:
            await self._rate_limit.wait()
            reply = await self._attempt(post)
            if reply.failure is Failure.RATE_LIMITED and retries:
                self._rate_limit.refused(reply.wait, str(reply.error))
                continue
            self._rate_limit.answered()
            # Some servers answer 500 to what they do not support.
            if (
                reply.failure is None
                or (failed := next(failures)) >= retries
                or (self.is_probing and reply.status == 500)
            ):
                return reply
            await asyncio.sleep(pause_after(failed) if reply.wait is None else min(reply.wait, _LONGEST_WAIT))

    async def get(self, path: str, read: Callable[[str], HostedReply]) -> HostedReply:
        """One attempt at what costs nothing."""
        return _cleaned_reply(await self._connected().send(self.url(path), None, read))

    async def aclose(self) -> None:
        """Give up the sockets. A later call opens others."""
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    def explained(self, reply: HostedReply) -> str:
        """A failed reply's error, and what to do about it."""
        endpoint, error = self.endpoint, str(reply.error)
        fix = next(fix for sign, fix in _FIXES.items() if re.search(sign, error, re.IGNORECASE))
        fix = fix.format(option=endpoint.option, key=endpoint.key_variable)
        if reply.cut_off:
            fix = f"It spent its limit before it answered. Start a new run with a larger {self.limit_option}."
        elif re.match("Authentication|Permission", error) and key_for(endpoint) != own_key(endpoint.key_variable):
            fix = "Your key goes only to a server that you name. If you trust this one, add "
            fix += f"{endpoint.option} {endpoint.address}"
        return f"{error} {fix}"

    async def _attempt(self, post: Post) -> HostedReply:
        """Send one request, if the budget allows it, and pay for it."""
        reserved = self.budget.reserve(self.role, post.prompt_tokens, post.output_tokens)
        reply = await self._connected().send(self.url(post.path), post.body, post.read)
        if reply.failure is not Failure.UNANSWERED:
            self.budget.settle(self.role, reserved, reply.bill)
        elif self.prices:
            self.tell(" left a request unanswered. The cost has it at the most that it could be.")
        if reply.bill.cached_tokens and self.prices and self.prices.input and self.prices.cached is None:
            own = "critic-" * (self.role == "critic" and self.settings.critic_input_price is not None)
            self.tell(f"'s cached tokens are priced at a quarter of --{own}input-price. Give --{own}cached-price.")
        return _cleaned_reply(reply)

    def _connected(self) -> "Connection":
        from engine.models.hosted.connection import Connection

        address, timeout = self.endpoint.address, self.settings.api_timeout
        self._connection = self._connection or Connection(address, key_for(self.endpoint), timeout)
        return self._connection


def cleaned(text: str) -> str:
    """The text with lone surrogates spelled out, and without any key."""
    return without_key(text.encode(errors="backslashreplace").decode())


def _cleaned_reply(reply: HostedReply) -> HostedReply:
    return replace(reply, text=cleaned(reply.text), error=reply.error and cleaned(reply.error)[:_LONGEST_ERROR])
