"""What a method may ask of a model, and the count of what that costs."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from engine.gate import softmax
from engine.models.chat import ChatFormat
from engine.models.owner import ModelOwner
from engine.models.requests import Branch, Memory, Prediction, Request
from engine.prompt import Fragment, Prompt
from engine.records import Role, ScoredAction, Step, Usage, top_action
from envs.errors import RunError


@dataclass(frozen=True)
class Speaker:
    """A model playing one role in one episode."""

    role: Role
    owner: ModelOwner
    chat: ChatFormat
    context_limit: int
    memory: Memory = field(default_factory=Memory)

    def call(self, step: Step) -> "Call":
        """Begin a call, charged to the step."""
        usage = Usage(self.role)
        step.usage.append(usage)
        return Call(self, usage)


class Call:
    """One prompt and one answer, which may be written in parts: each part's prompt extends the one before."""

    def __init__(self, speaker: Speaker, usage: Usage) -> None:
        self._speaker = speaker
        self._usage = usage
        self._drafted_tokens = 0

    async def generate(
        self,
        prompt: Prompt,
        max_tokens: int,
        *,
        then: str = "",
        on_text: Callable[[str], Awaitable[None]] | None = None,
    ) -> tuple[str, Fragment]:
        """Write one line greedily. Returns it, and the fragment that appends it and `then` to the prompt."""
        chat = self._speaker.chat
        tokens, rest_of_line = await self._write(prompt, max_tokens, on_text=on_text)
        line, ending = chat.decode(tokens), chat.encode(rest_of_line + then)
        fragment = Fragment(line + ending.text, (*tokens, *ending.tokens))
        self._count_answer(prompt, len(fragment.tokens))
        return (line + rest_of_line).strip(), fragment

    async def alternatives(self, prompt: Prompt, count: int, max_tokens: int, *, stop: str) -> list[str]:
        """Up to `count` distinct phrases. Each starts with another of the likeliest tokens and goes on greedily."""
        phrases: dict[str, str] = {}
        for first in (await self._ask(prompt, [Branch()]))[0].likeliest:
            tokens, rest = await self._write(prompt, max_tokens, first=first, stop=stop)
            self._drafted_tokens += len(tokens)
            phrase = " ".join((self._speaker.chat.decode(tokens) + rest).split())
            if any(map(str.isalnum, phrase)):
                phrases.setdefault(phrase.casefold(), phrase)
            if len(phrases) == count:
                break
        self._count_answer(prompt, 0)
        return list(phrases.values())

    async def score(self, prompt: Prompt, actions: Sequence[str], *, length_norm: bool = False) -> list[ScoredAction]:
        """The distribution over actions, in the order given. The top one counts as the call's answer."""
        chat = self._speaker.chat
        continuations = [chat.action(action).tokens for action in actions]
        logprobs = (await self._ask(prompt, [Branch((), continuations)]))[0].logprobs
        scores = [sum(row) / (len(row) if length_norm else 1) for row in logprobs]
        if not all(map(math.isfinite, scores)):
            raise RunError("The model gave a score that is not a finite number. Try --dtype float32.")
        scored = [
            ScoredAction(action, tokens, tuple(map(chat.token_text, tokens)), tuple(row), score, prob)
            for action, tokens, row, score, prob in zip(
                actions, continuations, logprobs, scores, softmax(scores), strict=True
            )
        ]
        self._usage.scored_tokens += sum(map(len, continuations))
        self._count_answer(prompt, len(top_action(scored).token_ids))
        return scored

    async def _write(
        self,
        prompt: Prompt,
        max_tokens: int,
        *,
        first: int | None = None,
        stop: str = "",
        on_text: Callable[[str], Awaitable[None]] | None = None,
    ) -> tuple[list[int], str]:
        """The whole tokens before the line's end or `stop`, and the text that shares a token with that."""
        chat = self._speaker.chat
        tokens: list[int] = []
        while len(tokens) < max_tokens:
            if first is not None and not tokens:
                token = first
            else:
                token = (await self._ask(prompt.then(Fragment("", tuple(tokens))), [Branch()]))[0].token
            if token in chat.special_ids:
                break
            before, stopped, _ = chat.token_text(token).replace(stop or "\n", "\n").partition("\n")
            if stopped:
                return tokens, before
            tokens.append(token)
            if on_text:
                await on_text(chat.decode(tokens).strip())
        return tokens, ""

    async def _ask(self, prompt: Prompt, branches: Sequence[Branch]) -> list[Prediction]:
        speaker = self._speaker
        self._usage.prompt_tokens = self._usage.prompt_tokens or len(prompt.tokens)
        reply = await speaker.owner.ask(Request(prompt, speaker.memory, speaker.role == "actor", branches))
        self._usage.computed_tokens += reply.computed_tokens
        self._usage.seconds += reply.seconds
        return reply.predictions

    def _count_answer(self, prompt: Prompt, answer_tokens: int) -> None:
        self._usage.output_tokens = (
            len(prompt.tokens) - self._usage.prompt_tokens + answer_tokens + self._drafted_tokens
        )
