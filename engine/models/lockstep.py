"""Let several pieces of sequential code that go on from one prompt share each request, as its branches."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from engine.core.prompt import Prompt
from engine.models.requests import Branch, Reply

Result = TypeVar("Result")
Ask = Callable[[Prompt, Sequence[Branch]], Awaitable[Reply]]


class Lockstep:
    def __init__(self, ask: Ask, shared: Prompt) -> None:
        self._ask, self._shared = ask, shared
        self._waiting: list[tuple[list[Branch], asyncio.Future[Reply]]] = []
        self._changed = asyncio.Event()

    async def ask(self, prompt: Prompt, branches: Sequence[Branch]) -> Reply:
        """For the jobs to call, with a prompt that extends the shared one."""
        own = prompt.tokens[len(self._shared.tokens) :]
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting.append(([replace(branch, tokens=own + branch.tokens) for branch in branches], reply))
        self._changed.set()
        return await reply

    async def run(self, jobs: Sequence[Coroutine[Any, Any, Result]]) -> list[Result]:
        """Send one request whenever every job that is not over has asked."""
        tasks = list(map(asyncio.create_task, jobs))
        for task in tasks:
            task.add_done_callback(lambda _: self._changed.set())
        try:
            while unfinished := sum(not task.done() for task in tasks):
                if len(self._waiting) == unfinished:
                    await self._send()
                await self._changed.wait()
                self._changed.clear()
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _send(self) -> None:
        waiting, self._waiting = self._waiting, []
        reply = await self._ask(self._shared, [branch for branches, _ in waiting for branch in branches])
        predictions, (each, spare) = iter(reply.predictions), divmod(reply.computed_tokens, len(waiting))
        for index, (branches, future) in enumerate(waiting):
            own = list(islice(predictions, len(branches)))
            future.set_result(Reply(own, each + (index < spare), reply.seconds / len(waiting)))
