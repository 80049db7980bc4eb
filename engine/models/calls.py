"""What a method may ask of a model, and the count of what that costs."""

import math
import random
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from engine.core.gate import softmax
from engine.core.prompt import Fragment, Prompt
from engine.core.records import Role, ScoredAction, Step, Usage, top_action
from engine.models.chat import ChatFormat
from engine.models.lockstep import Ask, Lockstep
from engine.models.requests import Branch, CacheSlot, Prediction, Reply, Request, Sampling
from engine.models.scheduler import Scheduler
from envs.errors import RunError

Item = TypeVar("Item")
Result = TypeVar("Result")
OnText = Callable[[str], Awaitable[None]]


@dataclass(frozen=True)
class Sampler:
    """The draws of one text. Temperature 0 is greedy."""

    draw: random.Random
    temperature: float
    top_p: float = 1.0

    def next(self) -> Sampling | None:
        return Sampling(self.draw.getrandbits(63), self.temperature, self.top_p) if self.temperature else None


@dataclass(frozen=True)
class Completion:
    chat: ChatFormat
    tokens: tuple[int, ...] = ()
    rest: str = ""
    """Text after `tokens` that has no token of its own, since it shares one with the stop."""
    logprobs: tuple[float, ...] = ()
    """Of each token, and then of the one that holds `rest`."""

    @property
    def text(self) -> str:
        return (self.chat.decode(self.tokens) + self.rest).strip()

    def then(self, text: str) -> Fragment:
        """The fragment that appends this and `text` to its prompt."""
        ending = self.chat.encode(self.rest + text)
        return Fragment(self.chat.decode(self.tokens) + ending.text, self.tokens + ending.tokens)


@dataclass(frozen=True)
class ModelSession:
    """A model playing one role in one episode."""

    role: Role
    scheduler: Scheduler
    chat: ChatFormat
    context_limit: int
    slot: CacheSlot = field(default_factory=CacheSlot)

    def call(self, step: Step) -> "Call":
        """Begin a call, charged to the step."""
        return Call(self.chat, self._ask, step.charge(self.role))

    async def map_branches(
        self,
        step: Step,
        shared: Prompt,
        job: Callable[["Call", Item], Coroutine[Any, Any, Result]],
        items: Sequence[Item],
    ) -> list[Result]:
        """Do a job for each item, as a call of its own. Their prompts must extend `shared`, which is computed once."""
        lockstep = Lockstep(self._ask, shared)
        return await lockstep.run([job(Call(self.chat, lockstep.ask, step.charge(self.role)), item) for item in items])

    async def _ask(self, prompt: Prompt, branches: Sequence[Branch]) -> Reply:
        return await self.scheduler.ask(Request(prompt, self.slot, self.role == "actor", branches))


class Call:
    """One prompt and one answer, which may be written in parts: each part's prompt extends the one before."""

    def __init__(self, chat: ChatFormat, ask: Ask, usage: Usage) -> None:
        self._chat, self._send, self._usage = chat, ask, usage
        self._drafted_tokens = 0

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
        written = await self._generate(self._ask, prompt, max_tokens, [stop], sampler=sampler, on_text=on_text)
        self._count_answer(prompt, min(len(written.tokens) + 1, max_tokens))
        return written

    async def generate_line(
        self, prompt: Prompt, max_tokens: int, *, then: str = "", on_text: OnText | None = None
    ) -> tuple[str, Fragment]:
        """Write one line greedily. Returns it, and the fragment that appends it and `then` to the prompt."""
        line = await self.generate(prompt, max_tokens, on_text=on_text)
        fragment = line.then(then)
        self._count_answer(prompt, len(fragment.tokens))
        return line.text, fragment

    async def alternatives(self, prompt: Prompt, count: int, max_tokens: int, *, stop: str) -> list[str]:
        """Up to `count` distinct phrases. Each starts with another of the likeliest tokens and goes on greedily."""
        phrases: dict[str, str] = {}
        starts = (await self._ask(prompt, [Branch()])).predictions[0].likeliest
        while wanted := min(len(starts), count - len(phrases)):
            lockstep, firsts, starts = Lockstep(self._ask, prompt), starts[:wanted], starts[wanted:]
            drafts = [self._generate(lockstep.ask, prompt, max_tokens, ["\n", stop], first=first) for first in firsts]
            for draft in await lockstep.run(drafts):
                self._drafted_tokens += len(draft.tokens)
                phrase = " ".join(draft.text.split())
                if any(map(str.isalnum, phrase)):
                    phrases.setdefault(phrase.casefold(), phrase)
        self._count_answer(prompt, 0)
        return list(phrases.values())

    async def score(self, prompt: Prompt, actions: Sequence[str], *, length_norm: bool = False) -> list[ScoredAction]:
        """The distribution over actions, in the order given. The top one counts as the call's answer."""
        continuations = [self._chat.action(action).tokens for action in actions]
        logprobs = await self._logprobs(prompt, continuations)
        scores = [sum(row) / (len(row) if length_norm else 1) for row in logprobs]
        scored = [
            ScoredAction(action, tokens, tuple(map(self._chat.token_text, tokens)), tuple(row), score, prob)
            for action, tokens, row, score, prob in zip(
                actions, continuations, logprobs, scores, softmax(scores), strict=True
            )
        ]
        self._count_answer(prompt, len(top_action(scored).token_ids))
        return scored

    async def score_words(self, prompt: Prompt, words: Sequence[str]) -> dict[str, float]:
        """The log-probability that each word comes next, with its leading space and no end marker."""
        logprobs = await self._logprobs(prompt, [self._chat.encode(f" {word}").tokens for word in words])
        self._count_answer(prompt, len(max(logprobs, key=sum)))
        return dict(zip(words, map(sum, logprobs), strict=True))

    async def _logprobs(self, prompt: Prompt, continuations: Sequence[Sequence[int]]) -> list[list[float]]:
        logprobs = (await self._ask(prompt, [Branch((), continuations)])).predictions[0].logprobs
        if not math.isfinite(sum(map(sum, logprobs))):
            raise RunError("The model gave a score that is not a finite number. Try --dtype float32.")
        self._usage.scored_tokens += sum(map(len, continuations))
        return logprobs

    async def _generate(
        self,
        ask: Ask,
        prompt: Prompt,
        max_tokens: int,
        stops: Sequence[str],
        *,
        first: int | None = None,
        sampler: Sampler | None = None,
        on_text: OnText | None = None,
    ) -> Completion:
        chat = self._chat
        tokens: tuple[int, ...] = ()
        logprobs: tuple[float, ...] = ()
        while len(tokens) < max_tokens:
            if first is not None and not tokens:
                chosen = Prediction(first, 0.0, [], [])
            else:
                branch = Branch(sampling=sampler.next() if sampler else None)
                (chosen,) = (await ask(prompt.then(Fragment("", tokens)), [branch])).predictions
            if chosen.token in chat.special_ids:
                break
            text = chat.token_text(chosen.token)
            if cuts := [text.index(stop) for stop in stops if stop and stop in text]:
                rest = text[: min(cuts)]
                return Completion(chat, tokens, rest, (*logprobs, chosen.logprob) if rest.strip() else logprobs)
            tokens, logprobs = (*tokens, chosen.token), (*logprobs, chosen.logprob)
            if on_text:
                await on_text(chat.decode(tokens).strip())
        return Completion(chat, tokens, "", logprobs)

    async def _ask(self, prompt: Prompt, branches: Sequence[Branch]) -> Reply:
        self._usage.prompt_tokens = self._usage.prompt_tokens or len(prompt.tokens)
        reply = await self._send(prompt, branches)
        self._usage.computed_tokens += reply.computed_tokens
        self._usage.seconds += reply.seconds
        return reply

    def _count_answer(self, prompt: Prompt, answer_tokens: int) -> None:
        self._usage.output_tokens = (
            len(prompt.tokens) - self._usage.prompt_tokens + answer_tokens + self._drafted_tokens
        )
