"""What a method may ask of a model, and the count of what that costs."""

import math
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from engine.core.gate import softmax
from engine.core.prompt import Fragment, Prompt
from engine.core.records import Role, ScoredAction, Step, Usage, top_action
from engine.models.chat import ChatFormat
from engine.models.drafts import Drafter
from engine.models.generation import Completion, Generation, OnText, Riders, Sampler
from engine.models.lockstep import Ask, Lockstep
from engine.models.requests import Branch, CacheSlot, Reply, Request
from engine.models.scheduler import Scheduler
from envs.errors import RunError

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class ModelSession:
    """A model playing one role in one episode."""

    role: Role
    scheduler: Scheduler
    chat: ChatFormat
    context_limit: int
    drafter: Drafter | None = None
    slot: CacheSlot = field(default_factory=CacheSlot)

    def call(self, step: Step) -> "Call":
        """Begin a call, charged to the step."""
        return Call(self, self._ask, step.charge(self.role))

    async def map_branches(
        self,
        step: Step,
        shared: Prompt,
        job: Callable[["Call", Item], Coroutine[Any, Any, Result]],
        items: Sequence[Item],
    ) -> list[Result]:
        """Do a job for each item, as a call of its own. Their prompts must extend `shared`, which is computed once."""
        lockstep = Lockstep(self._ask, shared)
        return await lockstep.run(
            [job(Call(self, lockstep.ask, step.charge(self.role), len(items)), item) for item in items]
        )

    async def _ask(self, prompt: Prompt, branches: Sequence[Branch]) -> Reply:
        return await self.scheduler.ask(Request(prompt, self.slot, self.role, branches))


class Call:
    """One prompt and one answer, which may be written in parts: each part's prompt extends the one before."""

    def __init__(self, session: ModelSession, ask: Ask, usage: Usage, siblings: int = 1) -> None:
        self._session, self._chat, self._send, self._usage, self._siblings = session, session.chat, ask, usage, siblings
        self._phrase_tokens = 0
        self._ridden: tuple[Prompt, Riders] | None = None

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
        written = await self._generation(prompt, max_tokens, stops=[stop], sampler=sampler).run(on_text)
        self._count_answer(prompt, min(len(written.tokens) + 1, max_tokens))
        return written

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
        riders = Riders(then, [self._chat.action(action).tokens for action in actions]) if actions else None
        line = await self._generation(prompt, max_tokens, riders=riders).run(on_text)
        fragment = line.then(then)
        self._ridden = (prompt.then(fragment), riders) if riders else None
        self._count_answer(prompt, len(fragment.tokens))
        return line.text, fragment

    async def alternatives(self, prompt: Prompt, count: int, max_tokens: int, *, stop: str) -> list[str]:
        """Up to `count` distinct phrases. Each starts with another of the likeliest tokens and goes on greedily."""
        phrases: dict[str, str] = {}
        starts = (await self._ask(prompt, [Branch()])).predictions[0].likeliest
        while wanted := min(len(starts), count - len(phrases)):
            lockstep, firsts, starts = Lockstep(self._ask, prompt), starts[:wanted], starts[wanted:]
            begun = [
                Generation(self._chat, lockstep.ask, self._usage, prompt, max_tokens, ["\n", stop], tokens=(first,))
                for first in firsts
            ]
            for written in await lockstep.run([generation.run() for generation in begun]):
                self._phrase_tokens += len(written.tokens)
                phrase = " ".join(written.text.split())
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

    async def likeliest(self, prompt: Prompt, starts: Sequence[Fragment]) -> Fragment:
        """Which of these ways to begin the answer the model prefers; on a tie, the first."""
        totals = list(map(sum, await self._logprobs(prompt, [start.tokens for start in starts])))
        return starts[totals.index(max(totals))]

    async def score_words(self, prompt: Prompt, words: Sequence[str]) -> dict[str, float]:
        """The log-probability that each word comes next, with its leading space and no end marker."""
        logprobs = await self._logprobs(prompt, [self._chat.encode(f" {word}").tokens for word in words])
        self._count_answer(prompt, len(max(logprobs, key=sum)))
        return dict(zip(words, map(sum, logprobs), strict=True))

    async def _logprobs(self, prompt: Prompt, continuations: Sequence[Sequence[int]]) -> list[list[float]]:
        after, riders = self._ridden or (None, None)
        if riders and riders.logprobs and (after, riders.continuations) == (prompt, continuations):
            logprobs = riders.logprobs
        else:
            logprobs = (await self._ask(prompt, [Branch((), continuations)])).predictions[0].logprobs
        if not math.isfinite(sum(map(sum, logprobs))):
            raise RunError("The model gave a score that is not a finite number. Try --dtype float32.")
        self._usage.scored_tokens += sum(map(len, continuations))
        return logprobs

    def _generation(self, prompt: Prompt, max_tokens: int, **options: Any) -> Generation:
        def crowd() -> int:
            return self._session.scheduler.latest_batch * self._siblings

        drafter = self._session.drafter
        return Generation(
            self._chat, self._ask, self._usage, prompt, max_tokens, drafter=drafter, crowd=crowd, **options
        )

    async def _ask(self, prompt: Prompt, branches: Sequence[Branch]) -> Reply:
        self._usage.prompt_tokens = self._usage.prompt_tokens or len(prompt.tokens)
        reply = await self._send(prompt, branches)
        self._usage.computed_tokens += reply.computed_tokens
        self._usage.seconds += reply.seconds
        return reply

    def _count_answer(self, prompt: Prompt, answer_tokens: int) -> None:
        self._usage.output_tokens = len(prompt.tokens) - self._usage.prompt_tokens + answer_tokens + self._phrase_tokens
