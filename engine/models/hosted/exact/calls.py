"""Calls to a server that takes token ids. The prompts, the scores and the count of tokens are a local model's."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from engine.core.gate import entropy_range, softmax
from engine.core.prompt import Fragment, Prompt
from engine.core.records import ScoredAction, Step, top_action
from engine.models.calls import ARGUMENT_TOKENS, Call, ModelSession, Settled
from engine.models.drafts import Tokens
from engine.models.generation import Completion, OnText, Sampler, rest_before_stop
from engine.models.hosted.exact.route import Route, Scores, Writing, Written, WrongAnswerError
from engine.models.hosted.server import Server, cleaned
from engine.models.proposing import Proposer
from envs.tool_calls import Tool


@dataclass(frozen=True)
class ExactModel:
    route: Route
    facts: dict[str, Any]
    """What the server said of the model."""
    positions: int | None = None
    scores = "exact"

    @property
    def server(self) -> Server:
        return self.route.server

    @property
    def side_by_side(self) -> int:
        return self.route.side_by_side

    def session(self, max_context: int) -> ModelSession:
        # Some servers keep a place or two for what they write.
        return _Session(self.route.for_an_episode(), min(max_context, (self.positions or max_context + 2) - 2))


class _Session(ModelSession):
    def __init__(self, route: Route, context_limit: int) -> None:
        self._route, self.chat, self.context_limit = route, route.chat, context_limit

    def call(self, step: Step) -> Call:
        return ExactCall(self._route, step)


class ExactCall(Call):
    def __init__(self, route: Route, step: Step) -> None:
        super().__init__(route.chat, step.charge(route.server.role))
        self._route = route

    async def generate(
        self,
        prompt: Prompt,
        max_tokens: int,
        *,
        stop: str = "\n",
        sampler: Sampler | None = None,
        on_text: OnText | None = None,
    ) -> Completion:
        sampling, stops = sampler.peek(0) if sampler else None, [stop] if stop else []
        written = self._cut(await self._write(prompt, (), Writing(max_tokens, stops, sampling)), stops)
        if sampler:
            sampler.advance()
        if on_text:
            await on_text(written.text)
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
        line, fragment = await super().generate_line(prompt, max_tokens, then=then, on_text=on_text)
        self._count_answer(prompt, len(fragment.tokens))
        return line, fragment

    async def logprobs(self, prompt: Prompt, continuations: Sequence[Sequence[int]]) -> list[list[float]]:
        return (await self._scores(prompt, list(map(tuple, continuations)), None)).logprobs

    async def score(
        self, prompt: Prompt, actions: Sequence[str], *, length_norm: bool = False, settled: Settled | None = None
    ) -> list[ScoredAction]:
        if length_norm or settled is None:
            return await super().score(prompt, actions, length_norm=length_norm)
        continuations = [self.chat.action(action).tokens for action in actions]
        scores = await self._scores(prompt, continuations, settled)
        sums, known = list(map(sum, scores.logprobs)), _known(scores)
        # Those that share a bound are taken to share what it allows.
        estimates = [total - math.log(scores.groups.get(number, 1)) for number, total in enumerate(sums)]
        scored = self._scored(actions, continuations, scores.logprobs, estimates)
        for number in scores.groups:
            scored[number] = replace(scored[number], bound=softmax([*known, sums[number]])[-1])
        self._count_answer(prompt, len(top_action(scored).token_ids))
        return scored

    async def propose_calls(
        self, prompt: Prompt, tools: Sequence[Tool], listed: Sequence[str], count: int
    ) -> list[ScoredAction]:
        proposal = await Proposer(self, prompt, tools).propose(listed, count)
        self._count_answer(prompt, sum(len(action.token_ids) for action in proposal if action.text not in listed))
        return proposal

    async def write_arguments(self, prompt: Prompt, starts: Sequence[Fragment], schemas: Sequence[Any]) -> list[str]:
        async def write(start: Fragment, schema: Any) -> str:
            return (await self._write(prompt, start.tokens, Writing(ARGUMENT_TOKENS, schema=schema))).text

        return await asyncio.gather(*map(write, starts, schemas))

    async def first_tokens(self, prompt: Prompt, count: int) -> Sequence[int]:
        return (await self._write(prompt, (), Writing(1, alternatives=count))).likeliest

    async def go_on_from(self, prompt: Prompt, firsts: Sequence[int], limit: int, stops: list[str]) -> list[Completion]:
        async def go_on(first: int) -> Completion:
            rest = await self._write(prompt, (first,), Writing(limit - 1, stops))
            return self._cut(replace(rest, tokens=[first, *rest.tokens], logprobs=[0.0, *rest.logprobs]), stops)

        return await asyncio.gather(*map(go_on, firsts))

    async def _write(self, prompt: Prompt, begun: Tokens, writing: Writing) -> Written:
        self._usage.prompt_tokens = self._usage.prompt_tokens or len(prompt.tokens)
        return await self._route.write(self._usage, prompt.tokens + begun, writing)

    async def _scores(self, prompt: Prompt, continuations: Sequence[Tokens], settled: Settled | None) -> Scores:
        def enough(scores: Scores) -> bool:
            assert settled is not None
            rest = [sum(scores.logprobs[number]) - math.log(sharing) for number, sharing in scores.groups.items()]
            return settled(_known(scores), *entropy_range(_known(scores), rest))

        self._usage.prompt_tokens = self._usage.prompt_tokens or len(prompt.tokens)
        scores = await self._route.score(self._usage, prompt.tokens, continuations, enough if settled else None)
        if len(set(continuations)) > 1 and not any(map(any, scores.logprobs)):
            raise WrongAnswerError("scores everything 0")
        self._usage.scored_tokens += sum(map(len, continuations))
        return scores

    def _cut(self, written: Written, stops: Sequence[str]) -> Completion:
        """Up to the first stop or control token, as a local model's text would be."""
        for length, token in enumerate(written.tokens):
            if (rest := rest_before_stop(self.chat, token, stops)) is not None:
                logprobs = written.logprobs[: length + bool(rest.strip())]
                return Completion(self.chat, tuple(written.tokens[:length]), cleaned(rest), tuple(logprobs))
        return Completion(self.chat, tuple(written.tokens), "", tuple(written.logprobs))


def _known(scores: Scores) -> list[float]:
    return [sum(row) for number, row in enumerate(scores.logprobs) if number not in scores.groups]
