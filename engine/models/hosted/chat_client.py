"""Get an answer from a chat server, through its quirks."""

import json
from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from enum import Enum, auto

from engine.core.cost import Bill
from engine.models.hosted.budget import generous_count
from engine.models.hosted.native_tools import with_tools
from engine.models.hosted.quirks import Messages, Quirk, chat_request, quirks_shown, with_room
from engine.models.hosted.replies import HostedReply, read_reply, without_stub
from engine.models.hosted.server import Post, Server, cleaned
from engine.models.hosted.truncation import PromptCounts, padded
from envs.errors import RunHaltedError
from envs.tool_calls import Tool

_PROBE_TOKENS = 16
# OpenAI and Ollama list no more.
_TOP_LOGPROBS = 20
_Answers = Callable[[str], bool]
"""Whether the whole lines of a reply that was cut off hold all that was asked for."""


class Wanted(Enum):
    """What will do where no whole answer is needed."""

    LOGPROBS = auto()
    """Those of the first tokens, whatever the text."""
    ANY_TEXT = auto()
    """Even none, or a stub, as long as hidden reasoning did not take all the room."""


class ChatClient:
    def __init__(self, name: str, server: Server, count_tokens: Callable[[str], int]) -> None:
        self.name, self.server, self.count_tokens = name, server, count_tokens
        self._counts = PromptCounts()
        self._quirks: set[Quirk] = set()

    async def ask(
        self,
        messages: Messages,
        max_tokens: int,
        temperature: float = 0,
        answers: _Answers | Wanted = bool,
        tools: Sequence[Tool] = (),
    ) -> HostedReply:
        """A failed call is a reply with an error, until too many come in a row."""
        reply = await self.server.counting_failures(self._negotiate(messages, max_tokens, temperature, answers, tools))
        if not reply.error and not reply.estimated:
            await self._check_read_whole(messages, tools, reply.prompt_read)
        for quirk in Quirk:
            if quirk in self._quirks and quirk.value:
                self.server.tell(f" {quirk.value}")
        if reply.cut_off and callable(answers):
            self.server.tell(f" was cut off in at least one reply. A larger {self.server.limit_option} gives it room.")
        return reply

    async def _negotiate(
        self, messages: Messages, max_tokens: int, temperature: float, answers: _Answers | Wanted, tools: Sequence[Tool]
    ) -> HostedReply:
        """Ask, and ask again for each quirk that the server shows. They are kept only if they lead to an answer."""
        quirks, bill = set(self._quirks), Bill()
        while True:
            with_logprobs = answers is Wanted.LOGPROBS
            limit = max_tokens if with_logprobs else with_room(max_tokens, quirks)
            reply = await self._complete(messages, limit, temperature, quirks, tools, with_logprobs=with_logprobs)
            if callable(answers):
                reply = without_stub(reply, answers)
            elif reply.written is not None and (with_logprobs or reply.shown or not reply.cut_off):
                reply = replace(reply, text=reply.text or cleaned(reply.shown), error=None)
            bill += reply.bill
            if not (untried := [quirk for quirk in quirks_shown(reply) if quirk not in quirks]):
                break
            quirks.add(untried[0])
        if reply.error is None:
            self._quirks |= quirks
        return replace(reply, bill=bill, prompt_read=reply.bill.prompt_tokens)

    async def _complete(
        self,
        messages: Messages,
        limit: int,
        temperature: float,
        quirks: Set[Quirk],
        tools: Sequence[Tool],
        *,
        with_logprobs: bool = False,
    ) -> HostedReply:
        def read(body: str) -> HostedReply:
            reply = read_reply(body)
            if reply.written is None or reply.bill.prompt_tokens:
                return reply
            # Reasoning that was cut off may be hidden, but it took all that it was allowed.
            output_tokens = limit if reply.cut_off else self.count_tokens(cleaned(reply.written))
            return replace(reply, bill=Bill(self._size(messages), output_tokens), estimated=True)

        request = chat_request(messages, limit, temperature, quirks, to_openai=not self.server.endpoint.address)
        request |= {"logprobs": True, "top_logprobs": _TOP_LOGPROBS} if with_logprobs else {}
        request = with_tools(request, tools) if tools else request
        most = generous_count([*messages, *(("tool", json.dumps(tool)) for tool in tools)])
        post = Post("chat/completions", {"model": self.name, **request}, most, limit, read)
        return await self.server.post(post)

    async def _check_read_whole(self, messages: Messages, tools: Sequence[Tool], counted: int) -> None:
        if not self._counts.looks_cut(size := self._size(messages), counted):
            return
        probe = await self._complete(padded(messages), _PROBE_TOKENS, 0, self._quirks, tools)
        recounted = 0 if probe.estimated else probe.bill.prompt_tokens
        if recounted and self._counts.was_cut(size, counted, recounted):
            raise RunHaltedError(
                f"The server dropped part of a prompt: it read {counted:,} tokens of about {size:,}. Give it a larger "
                f"context and resume the run, or start a new one with --max-context {counted * 3 // 4}."
            )

    def _size(self, messages: Messages) -> int:
        return self.count_tokens("".join(text for _, text in messages))
