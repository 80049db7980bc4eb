"""The scheduler: it batches the requests that episodes are waiting on, and runs them on the model's own thread."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar
from weakref import WeakSet

from engine.models.requests import Backend, CacheSlot, Reply, Request
from envs.errors import RunError

Result = TypeVar("Result")
_Waiting = tuple[Request, asyncio.Future[Reply]]


class OutOfMemoryError(RunError):
    pass


class Scheduler:
    def __init__(self, backend: Backend, thread: ThreadPoolExecutor) -> None:
        self.max_caches: int | None = None
        """How many caches the device can hold, known once it has run out of memory."""
        self.latest_batch = 1
        """How many requests shared the last pass."""
        self._backend = backend
        self._thread = thread
        self._waiting: list[_Waiting] = []
        self._slots: WeakSet[CacheSlot] = WeakSet()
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
            if "out of memory" not in str(error) and "can't allocate memory" not in str(error):
                raise
        # Raised out here, so that no traceback keeps the failed pass's tensors alive.
        raise OutOfMemoryError("The device ran out of memory. Lower --max-context, or use a smaller --model.")

    async def _serve(self) -> None:
        while await self._serve_batch():
            # Those just answered get one turn to ask again, so that their next tokens share a pass too.
            await asyncio.sleep(0)

    async def _serve_batch(self) -> bool:
        if not (batch := self._take_batch()):
            return False
        self.latest_batch = len(batch)
        holders = {slot for slot in self._slots if slot.cache} | {request.slot for request, _ in batch}
        try:
            replies = await self.work(self._answer, [request for request, _ in batch])
        except Exception as error:
            if isinstance(error, OutOfMemoryError) and len(holders) > 1:
                self.max_caches, self._waiting = len(holders) // 2, batch + self._waiting
                await self.work(self._forget, holders)
                return True
            for _, future in batch:
                if not future.done():
                    future.set_exception(error)
        else:
            for (_, future), reply in zip(batch, replies, strict=True):
                if not future.done():
                    future.set_result(reply)
        return True

    def _answer(self, requests: Sequence[Request]) -> list[Reply]:
        started = time.perf_counter()
        replies = self._backend.answer(requests)
        each = (time.perf_counter() - started) / sum(reply.computed_tokens for reply in replies)
        return [replace(reply, seconds=each * reply.computed_tokens) for reply in replies]

    def _forget(self, slots: set[CacheSlot]) -> None:
        for slot in slots:
            slot.cache = None
            if slot.trunk:
                slot.trunk.cache = None
        self._backend.free_memory()

    def _take_batch(self) -> list[_Waiting]:
        """Take the next batch: the oldest request, plus those that use the same weights."""
        waiting, self._waiting = [entry for entry in self._waiting if not entry[1].done()], []
        if self.max_caches:
            # Where caches must take turns, those that exist are used first.
            waiting.sort(key=lambda entry: entry[0].slot.cache is None)
        batch: dict[CacheSlot, _Waiting] = {}
        version = self._backend.weights_version
        for request, future in waiting:
            same_weights = version(request.adapter) == version(waiting[0][0].adapter)
            if same_weights and request.slot not in batch and len(batch) != self.max_caches:
                batch[request.slot] = request, future
            else:
                self._waiting.append((request, future))
        self._slots.update(batch)
        if self.max_caches:
            idle = [slot for slot in self._slots if slot.cache and slot not in batch]
            for slot in idle[self.max_caches - len(batch) :]:
                slot.cache = None
        return list(batch.values())
