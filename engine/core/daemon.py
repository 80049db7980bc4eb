"""A thread for calls that may never return."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

Result = TypeVar("Result")
_Calls = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]


class DaemonThread:
    """Makes calls in order. Unlike a `ThreadPoolExecutor`, it is not waited for when the process ends."""

    def __init__(self, name: str) -> None:
        self._calls: _Calls = SimpleQueue()
        Thread(target=_serve, args=[self._calls], name=name, daemon=True).start()
        weakref.finalize(self, self._calls.put, None)

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        outcome: Future[Result] = Future()
        self._calls.put((outcome, partial(function, *arguments)))
        return outcome

    async def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        outcome = asyncio.wrap_future(self.submit(function, *arguments))
        try:
            # A signal that comes just as the event loop falls asleep is handled only when something next wakes it.
            while not outcome.done():
                await asyncio.wait([outcome], timeout=1)
            return outcome.result()
        finally:
            outcome.cancel()


def _serve(calls: _Calls) -> None:
    for outcome, call in iter(calls.get, None):
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)


async def stop_all(tasks: Iterable[asyncio.Future[Any]]) -> None:
    await asyncio.gather(*(task for task in tasks if task.cancel() or task.done()), return_exceptions=True)


async def all_or_none(jobs: list[Awaitable[None]]) -> None:
    """The first error stops the other jobs, and is raised as it is, not in a group."""
    tasks = list(map(asyncio.ensure_future, jobs))
    try:
        await asyncio.gather(*tasks)
    finally:
        await stop_all(tasks)
