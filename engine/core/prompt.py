"""Prompts as append-only chains of tokenised fragments."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain
from math import ceil

from envs.errors import BadInputError

THOUGHT_CUE, ACTION_CUE, RATIONALE_CUE = "Thought:", "Action:", "Rationale:"


class ContextOverflowError(BadInputError):
    """One step does not fit the context, even without its history. Other episodes may well fit."""


@dataclass(frozen=True)
class Fragment:
    """Text and its token ids. The ids are the truth; the text is for people."""

    text: str
    tokens: tuple[int, ...]

    def __add__(self, other: "Fragment") -> "Fragment":
        return Fragment(self.text + other.text, self.tokens + other.tokens)


@dataclass(frozen=True)
class Prompt:
    fragments: tuple[Fragment, ...]

    @property
    def prefix(self) -> tuple[int, ...]:
        """The first fragment's tokens, which many episodes have in common."""
        return self.fragments[0].tokens

    def then(self, *fragments: Fragment) -> "Prompt":
        return Prompt(self.fragments + fragments)

    @cached_property
    def tokens(self) -> tuple[int, ...]:
        return tuple(chain.from_iterable(fragment.tokens for fragment in self.fragments))

    @property
    def text(self) -> str:
        return "".join(fragment.text for fragment in self.fragments)


def shared_length(first: tuple[int, ...], second: tuple[int, ...]) -> int:
    if second[: len(first)] == first:
        return len(first)
    return next((index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), len(second))


def turns_to_drop(opening: int, sizes: Sequence[int], reserve: int, limit: int) -> int:
    """How many of the oldest turns must go for the rest to fit. All four are counts of tokens.

    Every drop means computing the kept turns again, so history goes in blocks of half its room.
    """
    needed = opening + sum(sizes[-1:]) + reserve
    if needed > limit:
        raise ContextOverflowError(
            f"One step needs {needed} tokens of context, but the limit is {limit}. "
            "Lower --demos, or raise --max-context as far as the model allows."
        )
    overflow = opening + sum(sizes) + reserve - limit
    if overflow <= 0:
        return 0
    block = max(1, (limit - opening) // 2)
    to_free = ceil(overflow / block) * block
    return min(len(sizes) - 1, 1 + sum(freed < to_free for freed in accumulate(sizes)))
