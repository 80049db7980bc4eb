"""Connect to a role's server, and find the best kind of scores that it really gives."""

import asyncio
import math
import re
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass

from engine.core.daemon import DaemonThread
from engine.core.records import Usage
from engine.core.secrets import is_openai
from engine.models.calls import CallFailedError
from engine.models.hosted.chat import ChatModel
from engine.models.hosted.chat_client import ChatClient, Wanted
from engine.models.hosted.choices import question
from engine.models.hosted.exact.calls import ExactModel
from engine.models.hosted.exact.route import Route, Writing, WrongAnswerError
from engine.models.hosted.replies import HostedReply
from engine.models.hosted.server import Server
from envs.errors import BadInputError, RunError

HostedModel = ChatModel | ExactModel
_TEXT, _CONTINUATIONS = "Count: one, two, three,", (" four, five", " purple door")
_WRITTEN = 3
# For a log-probability that is had in two ways. A busy server in bfloat16 varies by about 0.3.
_TOLERANCE = 0.7


@dataclass(frozen=True)
class Probe:
    server: Server
    name: str
    count_tokens: Callable[[str], int]
    tokenizer: str | None = None
    backbone: bool = False
    """Whether to leave off an adapter that `name` means."""

    def connect(self, scores: str | None, exact_because: str | None = None) -> HostedModel:
        """Blocks. It gives the kind of `scores` or, with none, the best. `exact_because` says why no other will do."""
        # The caller may be inside an event loop, and one that is interrupted must not wait for the server.
        return DaemonThread("probe").submit(lambda: asyncio.run(self._connect(scores, exact_because))).result()

    def unscored(self) -> ChatModel:
        """For a role that only writes. Nothing is sent."""
        return ChatModel(ChatClient(self.name, self.server, self.count_tokens), None)

    async def _connect(self, scores: str | None, exact_because: str | None) -> HostedModel:
        self.server.is_probing = True
        try:
            async with aclosing(self.server):
                if scores in (None, "exact"):
                    if isinstance(exact := await self._exact(), ExactModel):
                        return exact
                    if scores or exact_because:
                        fix = exact_because or "Leave out --scores, or give --scores labels."
                        raise BadInputError(f"The hosted {self.server.role} gives no exact scores: {exact}. {fix}")
                    if not is_openai(self.server.endpoint.address):
                        self.server.tell(f" gives no exact scores: {exact}.")
                return await self._chat(scores)
        finally:
            self.server.is_probing = False

    async def _exact(self) -> ExactModel | str:
        """The model, or why there is none."""
        from engine.models.hosted.exact.discovery import NoTokenizerError, candidates

        if self.server.endpoint.address is None and self.tokenizer is None:
            return "OpenAI scores no text"
        try:
            models = await candidates(self.server, self.name, self.tokenizer, backbone=self.backbone)
        except NoTokenizerError as error:
            return str(error)
        faults, refusals = [], []
        for model in models:
            try:
                await _check(model.route.for_an_episode())
            except WrongAnswerError as error:
                faults.append(f"it {error.what}")
            except CallFailedError as error:
                if not error.is_refusal:
                    raise self._unreachable(HostedReply(error=str(error))) from None
                refusals.append(f"it refused with {str(error).rstrip('.')}")
            else:
                return model
        return (faults or refusals)[0]

    async def _chat(self, scores: str | None) -> ChatModel:
        client = ChatClient(self.name, self.server, self.count_tokens)
        messages = [("system", "You choose among actions."), ("user", question(["wait", "go on"]))]
        if scores != "samples":
            reply = await client.ask(messages, 4, answers=Wanted.LOGPROBS)
            if reply.error and not reply.is_refusal:
                raise self._unreachable(reply)
            if reply.logprobs and reply.logprobs[0].top_logprobs:
                return ChatModel(client, "labels")
            if scores:
                said = reply.error or "its reply has no log-probabilities."
                raise BadInputError(f"The hosted {self.server.role} gives no labels: {said} Try --scores samples.")
            if reply.error and (reply := await client.ask(messages, 16, answers=Wanted.ANY_TEXT)).written is None:
                raise self._unreachable(reply)
        return ChatModel(client, "samples")

    def _unreachable(self, reply: HostedReply) -> RunError:
        return RunError(f"Cannot reach the hosted {self.server.role}: {self.server.explained(reply)}")


async def _check(route: Route) -> None:
    """Score known strings, and what the server itself writes. The answers must fit one another, whatever the model."""
    chat, usage = route.chat, Usage(route.server.role)
    context = chat.encode(chat.opening("Count on.") + _TEXT + chat.to_assistant + _TEXT, "").tokens
    written = await route.write(usage, context, Writing(_WRITTEN))
    own = next(
        (written.tokens[:end] for end, one in enumerate(written.tokens) if one in chat.special_ids), written.tokens
    )
    if not _letters(written.text).startswith(_letters(chat.decode(own))):
        raise WrongAnswerError("has another tokeniser than the one here, which --tokenizer can name")
    known = [chat.encode(text).tokens for text in _CONTINUATIONS]
    rows = (await route.score(usage, context, [*known, *([tuple(own[:1])] if own else [])], None)).logprobs
    if sum(math.exp(sum(row)) for row in rows[: len(known)]) > 1.01 or rows[0] == rows[1]:
        raise WrongAnswerError("gives different texts the same score, or more than all the probability")
    if own and abs(rows[-1][0] - written.logprobs[0]) > _TOLERANCE:
        raise WrongAnswerError("gives a token one score when it writes it and another when it reads it")


def _letters(text: str) -> str:
    return re.sub("[^A-Za-z0-9]", "", text)
