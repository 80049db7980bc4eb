"""What is asked of a backend, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from engine.core.prompt import Prompt
from engine.core.records import AdapterSlot


@dataclass(eq=False)
class CacheSlot:
    """Where a backend keeps what it has computed for one role in one episode. It is freed with the episode."""

    cache: Any = None
    trunk: "CacheSlot | None" = None
    """Shared by the branches of one episode. It keeps the longest prompt that one began with, for the next to copy."""


@dataclass(frozen=True)
class Sampling:
    """One draw of one token. The seed alone fixes it, whatever else shares the pass."""

    seed: int
    temperature: float = 1.0
    top_p: float = 1.0


@dataclass(frozen=True)
class Branch:
    """One way to go on from a prompt. While the prompt stays the same, a growing branch costs only its new tokens."""

    tokens: tuple[int, ...] = ()
    continuations: Sequence[Sequence[int]] = ()
    """To be scored after `tokens`."""
    sampling: Sampling | None = None
    """How to choose the next token. None takes the likeliest."""
    allowed: bytes | None = None
    """A bit for each token that may come next, the lowest first. None allows all."""
    alternatives: int = 0
    """How many of the likeliest next tokens to list."""


@dataclass(frozen=True)
class Request:
    prompt: Prompt
    slot: CacheSlot
    adapter: AdapterSlot | None
    """Whose adapter applies, if that role has one."""
    branches: Sequence[Branch] = (Branch(),)


@dataclass(frozen=True)
class Prediction:
    """What follows one branch."""

    token: int
    logprob: float
    """Of `token`, under the model's own distribution."""
    likeliest: list[int]
    """As many as the branch asked for, the best first."""
    logprobs: list[list[float]]
    """Of each token of each continuation."""


@dataclass(frozen=True)
class Reply:
    predictions: list[Prediction]
    computed_tokens: int
    seconds: float = 0.0
    """This request's share of the pass's time."""


class Backend(Protocol):
    def weights_version(self, adapter: AdapterSlot | None) -> int:
        """A number that is the same for two roles only if they use the same weights."""

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        """Answer requests that use the same weights and have different memories."""

    def free_memory(self) -> None:
        """Give back whatever can be computed again."""
