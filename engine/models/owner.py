"""The one owner of a model: it joins what episodes are waiting for into shared passes, on a thread of its own."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from engine.prompt import Prompt
from envs.errors import RunError

Result = TypeVar("Result")
ALTERNATIVES = 24


@dataclass
class Memory:
    """Where a backend keeps what it has computed for one role in one episode. It is freed with the episode."""

    cache: Any = None


@dataclass(frozen=True)
class Request:
    prompt: Prompt
    memory: Memory
    tuned: bool
    """Whether the adapter applies."""
    continuations: Sequence[Sequence[int]] = ()


@dataclass(frozen=True)
class Reply:
    likeliest: list[int]
    """The `ALTERNATIVES` most likely tokens after the prompt, the best first."""
    logprobs: list[list[float]]
    """Of each token of each continuation."""
    computed_tokens: int


class Backend(Protocol):
    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        """Answer requests that agree on `tuned` and have different memories."""


class ModelOwner:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="model")
        self._waiting: list[tuple[Request, asyncio.Future[Reply]]] = []
        self._server: asyncio.Task[None] | None = None

    async def ask(self, request: Request) -> Reply:
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, reply))
        if self._server is None or self._server.done():
            self._server = asyncio.create_task(self._serve())
        return await reply

    async def work(self, job: Callable[..., Result], *arguments: Any) -> Result:
        """Run a job that needs the model to itself."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, job, *arguments)
        except RuntimeError as error:
            if "out of memory" not in str(error):
                raise
            raise RunError("The device ran out of memory. Lower --max-context, or use a smaller --model.") from error

    async def _serve(self) -> None:
        while batch := self._take_batch():
            try:
                replies = await self.work(self._backend.answer, [request for request, _ in batch])
            except Exception as error:
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
            else:
                for (_, future), reply in zip(batch, replies, strict=True):
                    if not future.done():
                        future.set_result(reply)
            # Those just answered get one turn to ask again, so that their next tokens share a pass too.
            await asyncio.sleep(0)

    def _take_batch(self) -> list[tuple[Request, asyncio.Future[Reply]]]:
        """The oldest request and all that can join it."""
        waiting, self._waiting = [entry for entry in self._waiting if not entry[1].done()], []
        batch: dict[int, tuple[Request, asyncio.Future[Reply]]] = {}
        for request, future in waiting:
            if request.tuned == waiting[0][0].tuned and id(request.memory) not in batch:
                batch[id(request.memory)] = request, future
            else:
                self._waiting.append((request, future))
        return list(batch.values())
