"""What a method or a critic may ask of a model, wherever that runs. A new kind of server implements these classes.

Training is apart: it needs the weights, so only a `LocalModel` can be given to a `Trainer`.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

from engine.core.gate import softmax
from engine.core.prompt import Fragment, Prompt
from engine.core.records import ScoredAction, Step, Usage, top_action
from engine.models.chat import ChatFormat
from engine.models.generation import Completion, OnText, Sampler
from envs.errors import RunError
from envs.tool_calls import Tool

Item = TypeVar("Item")
Result = TypeVar("Result")
Settled = Callable[[Sequence[float], float, float], bool]
"""Whether scoring may stop. It takes the scores that are known, which hold the top two, and the entropy's range."""
ARGUMENT_TOKENS = 256
"""The longest that a call's arguments may be."""
_FIRST_TOKENS = 24


class CallFailedError(RunError):
    """The model gave no answer this time. A later call may work."""

    def __init__(self, reason: str, *, is_refusal: bool = False) -> None:
        super().__init__(reason)
        self.is_refusal = is_refusal


class ModelSession(ABC):
    """A model playing one role in one episode."""

    chat: ChatFormat
    context_limit: int

    @abstractmethod
    def call(self, step: Step) -> "Call":
        """Begin a call, charged to the step."""

    async def map_branches(
        self,
        step: Step,
        shared: Prompt,
        job: Callable[["Call", Item], Coroutine[Any, Any, Result]],
        items: Sequence[Item],
    ) -> list[Result]:
        """Do a job for each item, as a call of its own. Their prompts must extend `shared`."""
        return await asyncio.gather(*(job(self.call(step), item) for item in items))


class Call(ABC):
    """One prompt and one answer, which may be written in parts: each part's prompt extends the one before."""

    def __init__(self, chat: ChatFormat, usage: Usage) -> None:
        self.chat, self._usage, self._phrase_tokens = chat, usage, 0

    @abstractmethod
    async def generate(
        self,
        prompt: Prompt,
        max_tokens: int,
        *,
        stop: str = "\n",
        sampler: Sampler | None = None,
        on_text: OnText | None = None,
    ) -> Completion:
        """Write up to `stop` or the end of the turn, greedily unless there is a sampler."""

    @abstractmethod
    async def logprobs(self, prompt: Prompt, continuations: Sequence[Sequence[int]]) -> list[list[float]]:
        """The log-probability of each token of each continuation."""

    async def generate_line(
        self,
        prompt: Prompt,
        max_tokens: int,
        *,
        then: str = "",
        actions: Sequence[str] = (),
        on_text: OnText | None = None,
    ) -> tuple[str, Fragment]:
        """Write one line greedily. Returns it, and the fragment that appends it and `then` to the prompt.

        `actions` are those that will be scored after that fragment, which may then need no pass of its own.
        """
        line = await self.generate(prompt, max_tokens, on_text=on_text)
        return line.text, line.then(then)

    async def alternatives(self, prompt: Prompt, count: int, max_tokens: int, *, stop: str) -> list[str]:
        """Up to `count` distinct phrases. Each starts with another of the likeliest tokens and goes on greedily."""
        phrases: dict[str, str] = {}
        starts = await self.first_tokens(prompt, _FIRST_TOKENS)
        while wanted := min(len(starts), count - len(phrases)):
            firsts, starts = starts[:wanted], starts[wanted:]
            for written in await self.go_on_from(prompt, firsts, max_tokens, ["\n", stop]):
                self._phrase_tokens += len(written.tokens)
                phrase = " ".join(written.text.split())
                if any(map(str.isalnum, phrase)):
                    phrases.setdefault(phrase.casefold(), phrase)
        self._count_answer(prompt, 0)
        return list(phrases.values())

    async def score(
        self, prompt: Prompt, actions: Sequence[str], *, length_norm: bool = False, settled: Settled | None = None
    ) -> list[ScoredAction]:
        """The distribution over actions, in the order given. The top one counts as the call's answer.

        Where each score costs a request, those that are left once it is `settled` are only bounded.
        """
        continuations = [self.chat.action(action).tokens for action in actions]
        logprobs = await self.logprobs(prompt, continuations)
        scores = [sum(row) / (len(row) if length_norm else 1) for row in logprobs]
        scored = self._scored(actions, continuations, logprobs, scores)
        self._count_answer(prompt, len(top_action(scored).token_ids))
        return scored

    async def likeliest(self, prompt: Prompt, starts: Sequence[Fragment]) -> Fragment:
        """Which of these ways to begin the answer the model prefers; on a tie, the first."""
        totals = list(map(sum, await self.logprobs(prompt, [start.tokens for start in starts])))
        return starts[totals.index(max(totals))]

    async def score_words(self, prompt: Prompt, words: Sequence[str]) -> dict[str, float]:
        """The log-probability that each word comes next, with its leading space and no end marker."""
        logprobs = await self.logprobs(prompt, [self.chat.encode(f" {word}").tokens for word in words])
        self._count_answer(prompt, len(max(logprobs, key=sum)))
        return dict(zip(words, map(sum, logprobs), strict=True))

    @abstractmethod
    async def propose_calls(
        self, prompt: Prompt, tools: Sequence[Tool], listed: Sequence[str], count: int
    ) -> list[ScoredAction]:
        """A distribution over at most `count` tool calls of the model's own, and the `listed` actions."""

    async def write_arguments(self, prompt: Prompt, starts: Sequence[Fragment], schemas: Sequence[Any]) -> list[str]:
        """After each start of a call, the greedy text that begins with JSON of that schema."""
        raise NotImplementedError

    async def first_tokens(self, prompt: Prompt, count: int) -> Sequence[int]:
        """The likeliest next tokens, the best first."""
        raise NotImplementedError

    async def go_on_from(self, prompt: Prompt, firsts: Sequence[int], limit: int, stops: list[str]) -> list[Completion]:
        """The greedy text that starts with each of these tokens."""
        raise NotImplementedError

    def _scored(
        self,
        actions: Sequence[str],
        tokens: Sequence[tuple[int, ...]],
        logprobs: list[list[float]],
        scores: list[float],
    ) -> list[ScoredAction]:
        return [
            ScoredAction(action, own, tuple(map(self.chat.token_text, own)), tuple(row), score, prob)
            for action, own, row, score, prob in zip(actions, tokens, logprobs, scores, softmax(scores), strict=True)
        ]

    def _count_answer(self, prompt: Prompt, answer_tokens: int) -> None:
        self._usage.output_tokens = len(prompt.tokens) - self._usage.prompt_tokens + answer_tokens + self._phrase_tokens
