"""What exact scoring needs of a server, and the checks on what it answers."""

import json
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from engine.core.cost import Bill
from engine.core.records import Usage
from engine.models.calls import CallFailedError
from engine.models.chat import ChatFormat
from engine.models.drafts import Tokens
from engine.models.hosted.replies import HostedReply
from engine.models.hosted.server import Post, Server, cleaned
from engine.models.requests import Sampling
from envs.errors import RunHaltedError

Answer = TypeVar("Answer")
# Rounding may put a certain token's log-probability this far above 0.
_SLACK = 1e-3


class WrongAnswerError(RunHaltedError):
    """The server answered, but not what was asked. Asking again would not mend that."""

    def __init__(self, what: str) -> None:
        self.what = cleaned(what)
        super().__init__(
            f"The server {self.what}, so its scores cannot be trusted. "
            "Check that it still serves this model, or start a new run with --scores labels."
        )


@dataclass(frozen=True)
class Writing:
    """What to generate after a context."""

    limit: int
    stops: Sequence[str] = ()
    sampling: Sampling | None = None
    alternatives: int = 0
    """How many of the likeliest first tokens to list."""
    schema: Any = None
    """A JSON schema for the text, which a server that can keeps to."""

    @property
    def temperature(self) -> float:
        return self.sampling.temperature if self.sampling else 0

    @property
    def top_p(self) -> float:
        return self.sampling.top_p if self.sampling else 1

    @property
    def seed(self) -> int:
        """Some servers take 32 bits."""
        return self.sampling.seed % 2**31 if self.sampling else 0


@dataclass(frozen=True)
class Written:
    text: str
    tokens: Sequence[int]
    """They may go on past a stop."""
    logprobs: Sequence[float]
    likeliest: Sequence[int] = ()


@dataclass(frozen=True)
class Scores:
    """For each continuation, the log-probabilities of its tokens."""

    logprobs: list[list[float]]
    groups: dict[int, int] = field(default_factory=dict)
    """For each that was not scored to its end, how many such share its bound. Its `logprobs` sum to that bound."""


Enough = Callable[[Scores], bool]


@dataclass
class Route(ABC):
    server: Server
    chat: ChatFormat
    model: str
    """As the server names it."""
    adapter: str | None = None
    side_by_side: int = 8
    """How many requests the server works on at once, as far as is known."""

    @abstractmethod
    async def write(self, usage: Usage, context: Tokens, writing: Writing) -> Written: ...

    @abstractmethod
    async def score(
        self, usage: Usage, context: Tokens, continuations: Sequence[Tokens], enough: Enough | None
    ) -> Scores:
        """A route for which that saves requests may stop once it has `enough`."""

    def for_an_episode(self) -> "Route":
        return self

    async def _post(
        self, usage: Usage, path: str, body: dict[str, Any], most: Bill, read: Callable[[Any], tuple[Answer, Bill]]
    ) -> Answer:
        """A step can do without its critic. An actor asks again, until the server gives up on the run."""
        post = Post(path, body, most.prompt_tokens, most.output_tokens, partial(_read, read, most))
        while True:
            started = time.perf_counter()
            reply = await self.server.counting_failures(self.server.post(post))
            reply.bill.add_to(usage)
            usage.requests += 1
            usage.seconds += time.perf_counter() - started
            if isinstance(reply.parsed, WrongAnswerError):
                raise reply.parsed
            if not reply.error:
                answer: Answer = reply.parsed
                return answer
            if self.server.role == "critic" or self.server.is_probing:
                raise CallFailedError(reply.error, is_refusal=reply.is_refusal)


def logprob(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not -math.inf < value <= _SLACK:
        raise WrongAnswerError(f"gave {str(value)[:40]} as a log-probability")
    return min(float(value), 0.0)


def _read(read: Callable[[Any], tuple[Any, Bill]], most: Bill, body: str) -> HostedReply:
    reply = HostedReply(bill=most)
    try:
        fields = json.loads(body)
        if isinstance(fields, dict) and fields.get("error"):
            return HostedReply(error=f"The server sent an error: {json.dumps(fields['error'], ensure_ascii=False)}")
        parsed, bill = read(fields)
    except WrongAnswerError as error:
        return replace(reply, parsed=error)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return replace(reply, parsed=WrongAnswerError("left the log-probabilities out of its reply"))
    return HostedReply(bill=bill, parsed=parsed)
