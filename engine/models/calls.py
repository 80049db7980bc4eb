"""What a method may ask of a model, and the count of what that costs."""

import math
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from engine.gate import softmax
from engine.models.chat import ChatFormat
from engine.models.owner import Memory, ModelOwner, Reply, Request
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
        tokens: list[int] = []
        line = rest_of_line = ""
        while len(tokens) < max_tokens:
            token = (await self._ask(prompt, written=tokens)).next_token
            if token in chat.special_ids:
                break
            if "\n" in (piece := chat.token_text(token)):
                rest_of_line = piece.partition("\n")[0]
                break
            tokens.append(token)
            line = chat.decode(tokens)
            if on_text:
                await on_text(line.strip())
        ending = chat.encode(rest_of_line + then)
        fragment = Fragment(line + ending.text, (*tokens, *ending.tokens))
        self._count_answer(prompt, len(fragment.tokens))
        return (line + rest_of_line).strip(), fragment

    async def score(self, prompt: Prompt, actions: Sequence[str], *, length_norm: bool = False) -> list[ScoredAction]:
        """The distribution over actions, in the order given. The top one counts as the call's answer."""
        chat = self._speaker.chat
        continuations = [chat.action(action).tokens for action in actions]
        logprobs = (await self._ask(prompt, continuations=continuations)).logprobs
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

    async def _ask(
        self, prompt: Prompt, written: Sequence[int] = (), continuations: Sequence[Sequence[int]] = ()
    ) -> Reply:
        speaker, started = self._speaker, time.perf_counter()
        self._usage.prompt_tokens = self._usage.prompt_tokens or len(prompt.tokens)
        context = prompt.then(Fragment("", tuple(written))) if written else prompt
        reply = await speaker.owner.ask(Request(context, speaker.memory, speaker.role == "actor", continuations))
        self._usage.computed_tokens += reply.computed_tokens
        self._usage.seconds += time.perf_counter() - started
        return reply

    def _count_answer(self, prompt: Prompt, answer_tokens: int) -> None:
        self._usage.output_tokens = len(prompt.tokens) + answer_tokens - self._usage.prompt_tokens
