"""Calls to a chat server. It takes the prompts that a local model does, and scores by labels or by samples."""

import asyncio
import math
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from engine.core.actions import named_action, parse_action
from engine.core.prompt import ACTION_CUE, RATIONALE_CUE, THOUGHT_CUE, Fragment, Prompt
from engine.core.records import ScoredAction, Step
from engine.models.calls import ARGUMENT_TOKENS, Call, CallFailedError, ModelSession, Settled
from engine.models.chat import ChatFormat
from engine.models.generation import Completion, OnText, Sampler
from engine.models.hosted import choices
from engine.models.hosted.chat_client import ChatClient, Wanted
from engine.models.hosted.cues import concludes, parse_thought_and_action, sections, split_reply, states_action
from engine.models.hosted.quirks import Messages
from engine.models.hosted.replies import HostedReply
from engine.models.hosted.server import Server
from engine.models.quoting import ANY_MODEL
from engine.models.tool_format import ToolFormat, tools_in_words
from envs.errors import RunError, RunHaltedError
from envs.tool_calls import REPLY, Tool, call_action, valid_call

_ROLE = re.compile(r"<\|(system|user|assistant)\|>\n")
_CALL_BEGINS = re.compile(r"(<tool_call>|`+(json)?)?\s*\{")
_END = "<|end|>"
_ACTION_TOKENS = 48
# A model may put a cue or some markup before its label.
_LABEL_TOKENS = 6


def estimated_tokens(text: str) -> int:
    """With no tokeniser to hand, four characters a token."""
    return math.ceil(len(text) / 4)


class HostedChat(ChatFormat):
    """A template of our own, which is cut into messages again. Its fragments have no token ids."""

    def __init__(self, count_tokens: Callable[[str], int]) -> None:
        self._count_tokens = count_tokens
        self._quoter, self._normalise, self.end_of_answer = ANY_MODEL, None, _END
        self.encode = lru_cache(maxsize=0)(lambda text, after="": Fragment(text, ()))
        self.tool_format = ToolFormat()
        self.to_assistant, self.end_of_turn, self.to_user = f"{_END}\n<|assistant|>\n", _END, "\n<|user|>\n"

    def opening(self, system: str, tools: Sequence[Tool] = ()) -> str:
        """The tools go beside the messages."""
        return f"<|system|>\n{self.quote(system)}{_END}{self.to_user}"

    def decode(self, tokens: Sequence[int]) -> str:
        return ""

    def size(self, fragment: Fragment) -> int:
        return self._count_tokens(fragment.text)

    def messages(self, prompt: Prompt) -> list[tuple[str, str]]:
        """The last is the start of the reply."""
        _, *parts = _ROLE.split(prompt.text)
        return [(role, text.removesuffix(f"{_END}\n")) for role, text in zip(parts[::2], parts[1::2], strict=True)]


@dataclass(frozen=True)
class ChatModel:
    client: ChatClient
    scores: str | None
    """labels, samples, or None if it only writes."""
    side_by_side: int = 8
    facts: dict[str, Any] = field(default_factory=lambda: {"revision": None})

    @property
    def server(self) -> Server:
        return self.client.server

    def session(self, max_context: int) -> ModelSession:
        return _Session(self, max_context)


class _Session(ModelSession):
    def __init__(self, model: ChatModel, context_limit: int) -> None:
        self.model, self.context_limit = model, context_limit
        self.chat: HostedChat = HostedChat(model.client.count_tokens)

    def call(self, step: Step) -> Call:
        return ChatCall(self, step)


class ChatCall(Call):
    """A server cannot go on with a reply that was begun for it, so the whole is fetched and handed out by parts."""

    def __init__(self, session: _Session, step: Step) -> None:
        super().__init__(session.chat, step.charge(session.model.server.role))
        self._session, self._server, self._observation = session, session.model.server, step.observation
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
        if self._observation.tools:
            reason, call = self._thought_and_call(await fetch(max_tokens + ARGUMENT_TOKENS, bool))
            if begun:
                text = f" {reason if begun in (THOUGHT_CUE, RATIONALE_CUE) else call}"
            else:
                text = f"{THOUGHT_CUE} {reason}" if reason else f"{ACTION_CUE} {call}"
        elif begun.startswith(RATIONALE_CUE):
            rationale, action = split_reply(await fetch(max_tokens + _ACTION_TOKENS, concludes))
            text = f" {rationale if begun == RATIONALE_CUE else action}"
        elif stop == "\n":
            thought, action = parse_thought_and_action(await fetch(2 * max_tokens, states_action), self._observation)
            if begun == THOUGHT_CUE:
                text = f" {thought or ''}"
            else:
                text = f" {action}" if begun else f"Action: {action}" if thought is None else f"Thought: {thought}"
        else:
            text = f" {sections(await fetch(2 * max_tokens, bool), begun)[-1][1]}"
        if on_text:
            await on_text(text.strip())
        return Completion(self.chat, rest=self.chat.quote(text))

    async def logprobs(self, prompt: Prompt, continuations: Sequence[Sequence[int]]) -> list[list[float]]:
        raise RunError("A chat server scores no text. This method needs --scores exact.")

    async def likeliest(self, prompt: Prompt, starts: Sequence[Fragment]) -> Fragment:
        """The one that the model's own reply begins with."""
        line = (await self.generate(prompt, self._server.settings.thought_tokens)).text
        return next((start for start in starts if line.startswith(start.text.strip())), starts[0])

    async def alternatives(self, prompt: Prompt, count: int, max_tokens: int, *, stop: str) -> list[str]:
        """The phrase of the model's own reply, if its action begins as the prompt's does."""
        before = self.chat.unquote(prompt.text.rpartition(ACTION_CUE)[2].strip())
        action = (await self.generate(prompt, self._server.settings.thought_tokens)).text
        phrase = action.removeprefix(before).partition(stop)[0].strip()
        return [phrase] if action.startswith(before) and phrase else []

    async def score(
        self, prompt: Prompt, actions: Sequence[str], *, length_norm: bool = False, settled: Settled | None = None
    ) -> list[ScoredAction]:
        if len(actions) == 1:
            return choices.from_samples(actions, Counter(actions))
        by = self._by_labels if self._session.model.scores == "labels" else self._by_samples
        return await by(prompt, actions)

    async def propose_calls(
        self, prompt: Prompt, tools: Sequence[Tool], listed: Sequence[str], count: int
    ) -> list[ScoredAction]:
        """The model's own call and sampled ones. Labels then weigh them or, with none to be had, their shares do."""
        settings, has_labels = self._server.settings, self._session.model.scores == "labels"
        own = (await self.generate(prompt, settings.thought_tokens)).text
        *messages, _ = self._session.chat.messages(prompt)
        ask = partial(self._ask, messages, settings.thought_tokens + ARGUMENT_TOKENS, 1, Wanted.ANY_TEXT, tools)
        replies = await asyncio.gather(*(ask() for _ in range((count if has_labels else settings.samples) - 1)))
        sampled = (self._thought_and_call(self.chat.unquote(reply.text))[1] for reply in replies)
        votes = choices.merged_calls([own, *sampled], tools, listed)
        actions = list(dict.fromkeys([*(action for action, _ in votes.most_common(count)), *listed])) or [own]
        if has_labels and len(actions) > 1:
            return await self._by_labels(prompt, actions)
        return choices.from_samples(actions, Counter({action: votes[action] for action in actions}))

    def _thought_and_call(self, reply: str) -> tuple[str, str]:
        """A reply that is no action is for the user, and goes by the world's tool for that, if it has one."""
        said, cue, stated = reply.partition(ACTION_CUE)
        stated, seen = (stated if cue else reply).strip(), self._observation
        # A call that is only quoted, as in "I will not run ...", is none.
        is_call = bool(_CALL_BEGINS.match(stated))
        action = named_action(stated, seen) if is_call else parse_action(stated, seen.actions)
        is_for_user = not (is_call or action or said.startswith((THOUGHT_CUE, RATIONALE_CUE)))
        if is_for_user and (spoken := valid_call(call_action(REPLY, {"text": reply}), seen.tools)):
            return "", spoken
        reason = " ".join(said.removeprefix(THOUGHT_CUE).removeprefix(RATIONALE_CUE).split()) if cue else ""
        return reason, action or " ".join((stated if is_call else stated.replace("{", "(")).split())

    async def _by_labels(self, prompt: Prompt, actions: Sequence[str]) -> list[ScoredAction]:
        """A list too long for the labels goes in parts. The best so far joins each, and links their scales."""
        found: dict[str, float] = {}
        ceilings: dict[str, float] = {}
        for start in range(0, len(actions), len(choices.LABELS) - 1):
            link = [max(found, key=found.__getitem__)] if found else []
            part = [*actions[start : start + len(choices.LABELS) - 1], *link]
            reply = await self._ask(self._asking(prompt, part), _LABEL_TOKENS, 0, Wanted.LOGPROBS)
            if not (reply.logprobs and reply.logprobs[0].top_logprobs):
                raise RunHaltedError(
                    "The server left the log-probabilities out of its reply. "
                    "Check that it still serves this model, or start a new run with --scores samples."
                )
            listed, ceiling = choices.label_logprobs(reply.logprobs, len(part))
            shift = found[link[0]] - listed.get(len(part) - 1, ceiling) if link else 0
            for number, action in enumerate(part[: len(part) - len(link)]):
                (found if number in listed else ceilings)[action] = listed.get(number, ceiling) + shift
        if not found:
            self._server.tell(" gave no label at some steps, where every action then counts as equally likely.")
        return choices.from_labels(actions, found, ceilings)

    async def _by_samples(self, prompt: Prompt, actions: Sequence[str]) -> list[ScoredAction]:
        ask = partial(self._ask, self._asking(prompt, actions), _ACTION_TOKENS, 1, Wanted.ANY_TEXT)
        # The first goes alone, so that the server has the prompt cached for the rest.
        replies = [await ask()]
        replies += await asyncio.gather(*(ask() for _ in range(self._server.settings.samples - 1)))
        votes = Counter(filter(None, (choices.chosen(self.chat.unquote(one.text), actions) for one in replies)))
        if not votes:
            self._server.tell(" named no action at some steps, where every action then counts as equally likely.")
        return choices.from_samples(actions, votes)

    def _asking(self, prompt: Prompt, actions: Sequence[str]) -> Messages:
        """The conversation, with any thought that the model has had, and then the question."""
        *messages, (_, observation), (_, begun) = self._session.chat.messages(prompt)
        # Sent as tools, they would draw a call and not a label.
        tools = f"{tools_in_words(self._observation.tools)}\n\n" if self._observation.tools else ""
        asked, thought = self.chat.quote(tools + choices.question(actions)), begun.removesuffix(ACTION_CUE).strip()
        if thought:
            return [*messages, ("user", observation), ("assistant", thought), ("user", asked)]
        return [*messages, ("user", f"{observation}\n\n{asked}")]

    async def _fetch(self, messages: Messages, temperature: float, limit: int, answers: Callable[[str], bool]) -> str:
        if self._reply is None:
            self._reply = self.chat.unquote(
                (await self._ask(messages, limit, temperature, answers, self._observation.tools)).text
            )
        return self._reply

    async def _ask(
        self,
        messages: Messages,
        limit: int,
        temperature: float,
        answers: Callable[[str], bool] | Wanted,
        tools: Sequence[Tool] = (),
    ) -> HostedReply:
        """A step can do without its critic. An actor is asked again, until the server gives up on the run."""
        while True:
            started = time.perf_counter()
            reply = await self._session.model.client.ask(messages, limit, temperature, answers, tools)
            reply.bill.add_to(self._usage)
            self._usage.prompt_tokens += reply.bill.prompt_tokens
            self._usage.output_tokens += reply.bill.output_tokens
            self._usage.requests += 1
            self._usage.estimated |= reply.estimated
            self._usage.seconds += time.perf_counter() - started
            if not reply.error:
                return reply
            if self._server.role == "critic":
                raise CallFailedError(reply.error)
