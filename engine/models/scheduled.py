"""Calls to a model that takes token ids, which a scheduler joins into shared passes."""

import math
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any

from engine.core.prompt import Fragment, Prompt
from engine.core.records import Role, ScoredAction, Step, Usage
from engine.models.calls import ARGUMENT_TOKENS, Call, Item, ModelSession, Result
from engine.models.chat import ChatFormat
from engine.models.drafts import Drafter
from engine.models.generation import Completion, Generation, OnText, Riders, Sampler
from engine.models.grammar import ArgumentWriter
from engine.models.lockstep import Ask, Lockstep
from engine.models.proposing import Proposer
from engine.models.requests import Branch, CacheSlot, Reply, Request
from engine.models.scheduler import Scheduler
from envs.errors import RunError
from envs.tool_calls import Tool


@dataclass(frozen=True)
class ScheduledSession(ModelSession):
    role: Role
    scheduler: Scheduler
    chat: ChatFormat
    context_limit: int
    drafter: Drafter | None = None
    slot: CacheSlot = field(default_factory=CacheSlot)
    is_trial: bool = False

    def call(self, step: Step) -> Call:
        return ScheduledCall(self, self._ask, step.charge(self.role))

    async def map_branches(
        self,
        step: Step,
        shared: Prompt,
        job: Callable[[Call, Item], Coroutine[Any, Any, Result]],
        items: Sequence[Item],
    ) -> list[Result]:
        lockstep = Lockstep(self._ask, shared)
        return await lockstep.run(
            [job(ScheduledCall(self, lockstep.ask, step.charge(self.role), len(items)), item) for item in items]
        )

    async def _ask(self, prompt: Prompt, branches: Sequence[Branch]) -> Reply:
        return await self.scheduler.ask(Request(prompt, self.slot, "trial" if self.is_trial else self.role, branches))


class ScheduledCall(Call):
    def __init__(self, session: ScheduledSession, ask: Ask, usage: Usage, siblings: int = 1) -> None:
        super().__init__(session.chat, usage)
        self._session, self._send, self._siblings = session, ask, siblings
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
        riders = Riders(then, [self.chat.action(action).tokens for action in actions]) if actions else None
        line = await self._generation(prompt, max_tokens, riders=riders).run(on_text)
        fragment = line.then(then)
        self._ridden = (prompt.then(fragment), riders) if riders else None
        self._count_answer(prompt, len(fragment.tokens))
        return line.text, fragment

    async def logprobs(self, prompt: Prompt, continuations: Sequence[Sequence[int]]) -> list[list[float]]:
        after, riders = self._ridden or (None, None)
        if riders and riders.logprobs and (after, riders.continuations) == (prompt, continuations):
            logprobs = riders.logprobs
        else:
            logprobs = (await self._ask(prompt, [Branch((), continuations)])).predictions[0].logprobs
        if not math.isfinite(sum(map(sum, logprobs))):
            raise RunError("The model gave a score that is not a finite number. Try --dtype float32.")
        self._usage.scored_tokens += sum(map(len, continuations))
        return logprobs

    async def propose_calls(
        self, prompt: Prompt, tools: Sequence[Tool], listed: Sequence[str], count: int
    ) -> list[ScoredAction]:
        proposal = await Proposer(self, prompt, tools).propose(listed, count)
        self._count_answer(prompt, sum(len(action.token_ids) for action in proposal if action.text not in listed))
        return proposal

    async def write_arguments(self, prompt: Prompt, starts: Sequence[Fragment], schemas: Sequence[Any]) -> list[str]:
        lockstep = Lockstep(self._ask, prompt)
        crowd = self._session.scheduler.latest_batch * len(starts)
        write = ArgumentWriter(
            self.chat, lockstep.ask, self._usage, ARGUMENT_TOKENS, self._session.drafter, crowd
        ).write
        return await lockstep.run([write(prompt.then(start), one) for start, one in zip(starts, schemas, strict=True)])

    async def first_tokens(self, prompt: Prompt, count: int) -> Sequence[int]:
        return (await self._ask(prompt, [Branch(alternatives=count)])).predictions[0].likeliest

    async def go_on_from(self, prompt: Prompt, firsts: Sequence[int], limit: int, stops: list[str]) -> list[Completion]:
        lockstep = Lockstep(self._ask, prompt)
        begun = [
            Generation(self.chat, lockstep.ask, self._usage, prompt, limit, stops, tokens=(one,)) for one in firsts
        ]
        return await lockstep.run([generation.run() for generation in begun])

    def _generation(self, prompt: Prompt, max_tokens: int, **options: Any) -> Generation:
        def crowd() -> int:
            return self._session.scheduler.latest_batch * self._siblings

        drafter = self._session.drafter
        return Generation(
            self.chat, self._ask, self._usage, prompt, max_tokens, drafter=drafter, crowd=crowd, **options
        )

    async def _ask(self, prompt: Prompt, branches: Sequence[Branch]) -> Reply:
        self._usage.prompt_tokens = self._usage.prompt_tokens or len(prompt.tokens)
        reply = await self._send(prompt, branches)
        self._usage.computed_tokens += reply.computed_tokens
        self._usage.seconds += reply.seconds
        return reply
