"""A store on another machine. A worker's calls are made for it by the one process that has the file."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import partial
from typing import Any

from engine.store.liveness import run_lock
from engine.store.store import Store
from envs.errors import BadInputError, RunHaltedError


class RemoteStore:
    """Stands in for a `Store`, whatever its methods are. `send` takes a request to `Lease.answer` and waits."""

    def __init__(self, send: Callable[[bytes], bytes]) -> None:
        self._send = send

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if not callable(getattr(Store, name)):
            raise AttributeError(f"Store.{name} is not a method, so it cannot be reached from another machine")
        return partial(self._call, name)

    def say(self, message: str) -> None:
        self._call("say", message)

    def close(self) -> None:
        """The real one is shared, and stays open."""

    def _call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        result, error = pickle.loads(self._send(pickle.dumps((method, arguments, keywords))))
        if error:
            raise error
        return result


class Lease:
    """One worker's use of the store, to play the named run. A worker whose lease has ended can do nothing."""

    def __init__(self, store: Store, name: str, say: Callable[[str], None]) -> None:
        self._store, self._name, self._ended = store, name, False
        self._held = ExitStack()
        self._say = say

    def answer(self, request: bytes) -> bytes:
        try:
            if self._ended:
                raise RunHaltedError(f"This worker was given up for lost, and may no longer write to {self._name}.")
            method, arguments, keywords = pickle.loads(request)
            result = (self._say if method == "say" else getattr(self._store, method))(*arguments, **keywords)
            return pickle.dumps((self._portable(result), None))
        except Exception as error:
            return pickle.dumps((None, error))

    def end(self) -> None:
        if self._ended:
            return
        self._ended = True
        self._held.close()
        # A lost worker could not say that its run stopped. The run may not exist yet, or be another process's.
        with suppress(BadInputError):
            if (run := self._store.run(self._name)).status == "running":
                with run_lock(self._store.path, run.id):
                    if self._store.run(run.id).status == "running":
                        self._store.set_status(run.id, "interrupted")

    def _portable(self, result: object) -> object:
        if isinstance(result, AbstractContextManager):
            # A claim on a run lasts as long as the lease, so that it does not rest on the worker's letting go.
            return nullcontext(self._held.enter_context(result))
        return iter(list(result)) if isinstance(result, Iterator) else result
