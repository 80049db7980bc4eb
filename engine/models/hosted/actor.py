"""A hosted model as the actor. It takes the prompts that a local one does, and can write but not score."""

import math
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from engine.core.prompt import Fragment, Prompt
from engine.core.records import Step
from engine.models.chat import ChatFormat
from engine.models.generation import Completion, OnText, Sampler
from engine.models.hosted.client import HostedModel
from engine.models.hosted.cues import parse_thought_and_action, sections, states_action
from engine.models.quoting import ANY_MODEL

_ROLE = re.compile(r"<\|(system|user|assistant)\|>\n")
_END = "<|end|>"


def estimated_tokens(text: str) -> int:
    """With no tokeniser to hand, four characters a token."""
    return math.ceil(len(text) / 4)


class HostedChat(ChatFormat):
    """A template of our own, which is cut into messages again. Its fragments have no token ids."""

    def __init__(self) -> None:
        self._quoter, self._normalise, self.end_of_answer = ANY_MODEL, None, _END
        self.encode = lru_cache(maxsize=0)(lambda text, after="": Fragment(text, ()))
        self.to_assistant, self.end_of_turn, self.to_user = f"{_END}\n<|assistant|>\n", _END, "\n<|user|>\n"

    def opening(self, system: str) -> str:
        return f"<|system|>\n{self.quote(system)}{_END}{self.to_user}"

    def decode(self, tokens: Sequence[int]) -> str:
        return ""

    def size(self, fragment: Fragment) -> int:
        return estimated_tokens(fragment.text)

    def messages(self, prompt: Prompt) -> list[tuple[str, str]]:
        """The last is the start of the reply."""
        _, *parts = _ROLE.split(prompt.text)
        return [(role, text.removesuffix(f"{_END}\n")) for role, text in zip(parts[::2], parts[1::2], strict=True)]


@dataclass(frozen=True)
class HostedSession:
    model: HostedModel
    context_limit: int
    chat: HostedChat = field(default_factory=HostedChat)

    def call(self, step: Step) -> "HostedCall":
        return HostedCall(self, step)


class HostedCall:
    """A server cannot go on with a reply that was begun for it, so the whole is fetched and handed out by lines."""

    def __init__(self, session: HostedSession, step: Step) -> None:
        self._session, self._observation, self._usage = session, step.observation, step.charge("actor")
        self._reply: str | None = None

    async def generate(
        self,
        prompt: Prompt,
        max_tokens: int,
        *,
        stop: str = "\n",
        sampler: Sampler | None = None,
        on_text: OnText | None = None,
    ) -> Completion:
        """As `Call.generate`, which a method may be using instead."""
        chat = self._session.chat
        *messages, (_, begun) = chat.messages(prompt)
        if self._reply is None:
            answers = states_action if stop == "\n" else bool
            self._reply = await self._fetch(messages, 2 * max_tokens, sampler.temperature if sampler else 0, answers)
        if stop == "\n":
            thought, action = parse_thought_and_action(self._reply, self._observation)
            text = f" {action}" if begun else f"Action: {action}" if thought is None else f"Thought: {thought}"
        else:
            text = f" {sections(self._reply, begun)[-1][1]}"
        if on_text:
            await on_text(text.strip())
        return Completion(chat, rest=chat.quote(text))

    async def _fetch(
        self, messages: list[tuple[str, str]], max_tokens: int, temperature: float, answers: Callable[[str], bool]
    ) -> str:
        """A failure is not the agent's, so it wastes no step: ask again, until the model gives up on the run."""
        usage, started = self._usage, time.perf_counter()
        while True:
            reply = await self._session.model.ask(messages, max_tokens, temperature, answers)
            reply.bill.add_to(usage)
            usage.estimated |= reply.estimated
            if not reply.error:
                usage.seconds = time.perf_counter() - started
                return self._session.chat.unquote(reply.text)
