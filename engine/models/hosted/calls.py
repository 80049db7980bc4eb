"""Calls to a chat server. It takes the prompts that a local model does, and can write but not score."""

import math
import re
import time
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from engine.core.prompt import RATIONALE_CUE, Fragment, Prompt
from engine.core.records import Role, Step
from engine.models.calls import Call, CallFailedError, ModelSession
from engine.models.chat import ChatFormat
from engine.models.generation import Completion, OnText, Sampler
from engine.models.hosted.client import HostedModel
from engine.models.hosted.cues import concludes, parse_thought_and_action, sections, split_reply, states_action
from engine.models.hosted.quirks import Messages
from engine.models.quoting import ANY_MODEL
from envs.errors import RunError

_ROLE = re.compile(r"<\|(system|user|assistant)\|>\n")
_END = "<|end|>"
_ACTION_TOKENS = 48


def estimated_tokens(text: str) -> int:
    """With no tokeniser to hand, four characters a token."""
    return math.ceil(len(text) / 4)


class HostedChat(ChatFormat):
    """A template of our own, which is cut into messages again. Its fragments have no token ids."""

    def __init__(self, count_tokens: Callable[[str], int]) -> None:
        self._count_tokens = count_tokens
        self._quoter, self._normalise, self.end_of_answer = ANY_MODEL, None, _END
        self.encode = lru_cache(maxsize=0)(lambda text, after="": Fragment(text, ()))
        self.to_assistant, self.end_of_turn, self.to_user = f"{_END}\n<|assistant|>\n", _END, "\n<|user|>\n"

    def opening(self, system: str) -> str:
        return f"<|system|>\n{self.quote(system)}{_END}{self.to_user}"

    def decode(self, tokens: Sequence[int]) -> str:
        return ""

    def size(self, fragment: Fragment) -> int:
        return self._count_tokens(fragment.text)

    def messages(self, prompt: Prompt) -> list[tuple[str, str]]:
        """The last is the start of the reply."""
        _, *parts = _ROLE.split(prompt.text)
        return [(role, text.removesuffix(f"{_END}\n")) for role, text in zip(parts[::2], parts[1::2], strict=True)]


class HostedSession(ModelSession):
    def __init__(self, model: HostedModel, role: Role, context_limit: int) -> None:
        self.model, self.role, self.context_limit = model, role, context_limit
        self.chat: HostedChat = HostedChat(model.count_tokens)

    def call(self, step: Step) -> Call:
        return HostedCall(self, step)


class HostedCall(Call):
    """A server cannot go on with a reply that was begun for it, so the whole is fetched and handed out by parts."""

    def __init__(self, session: HostedSession, step: Step) -> None:
        super().__init__(session.chat, step.charge(session.role))
        self._session, self._observation = session, step.observation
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
        *messages, (_, begun) = self._session.chat.messages(prompt)
        fetch = partial(self._fetch, messages, sampler.temperature if sampler else 0)
        if begun.startswith(RATIONALE_CUE):
            rationale, action = split_reply(await fetch(max_tokens + _ACTION_TOKENS, concludes))
            text = f" {rationale if begun == RATIONALE_CUE else action}"
        elif stop == "\n":
            thought, action = parse_thought_and_action(await fetch(2 * max_tokens, states_action), self._observation)
            text = f" {action}" if begun else f"Action: {action}" if thought is None else f"Thought: {thought}"
        else:
            text = f" {sections(await fetch(2 * max_tokens, bool), begun)[-1][1]}"
        if on_text:
            await on_text(text.strip())
        return Completion(self._chat, rest=self._chat.quote(text))

    async def logprobs(self, prompt: Prompt, continuations: Sequence[Sequence[int]]) -> list[list[float]]:
        raise RunError("A chat server gives no scores. Use a local model, or a method that only writes.")

    async def _fetch(self, messages: Messages, temperature: float, limit: int, answers: Callable[[str], bool]) -> str:
        """A step can do without its critic. An actor is asked again, until the model gives up on the run."""
        while self._reply is None:
            started = time.perf_counter()
            reply = await self._session.model.ask(messages, limit, temperature, answers)
            reply.bill.add_to(self._usage)
            self._usage.estimated |= reply.estimated
            self._usage.seconds += time.perf_counter() - started
            if not reply.error:
                self._reply = self._chat.unquote(reply.text)
            elif self._session.role == "critic":
                raise CallFailedError(reply.error)
        return self._reply
