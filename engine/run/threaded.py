"""An environment for coroutines."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from typing import Any, TypeVar

from engine.config.environment import exit_as_error
from engine.core.daemon import DaemonThread
from envs.errors import BadInputError, RunError
from envs.fingerprint import Fingerprint
from envs.protocol import Advice, Briefing, Environment, Observation

Result = TypeVar("Result")
_SECONDS_TO_CLOSE = 3


class EnvironmentFaultError(RunError):
    """The environment broke in this episode. After a reset it may work again."""


class ThreadedEnvironment:
    """Calls go to one thread, so they never overlap, even when a caller is cancelled and the next one starts."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self.fingerprint: Fingerprint | None = getattr(environment, "fingerprint", None)
        self.replayable: bool = getattr(environment, "replayable", False)
        self.offered_tools = False
        self._thread = DaemonThread("environment")

    async def reset(self, task_id: str) -> Observation:
        return self._noted(await self._call(self._environment.reset, task_id))

    async def step(self, action: str) -> Observation:
        return self._noted(await self._call(self._environment.step, action))

    async def advice(self) -> Advice | None:
        return await self._call(self._environment.advice)

    async def briefing(self) -> Briefing:
        return await self._call(self._environment.briefing)

    def _noted(self, observation: Observation) -> Observation:
        self.offered_tools |= bool(observation.tools)
        return observation

    async def _call(self, method: Callable[..., Result], *arguments: Any) -> Result:
        return await self._thread.call(_blamed, method, *arguments)


def close_or_abandon(environment: Environment) -> None:
    """Close an environment, but wait only briefly, since it may be stuck in a call."""
    wait([DaemonThread("closing").submit(environment.close)], _SECONDS_TO_CLOSE)


@contextmanager
def closed_afterwards(environment: Environment) -> Iterator[Environment]:
    try:
        yield environment
    except BaseException:
        close_or_abandon(environment)
        raise
    with exit_as_error():
        environment.close()


def _blamed(method: Callable[..., Result], *arguments: Any) -> Result:
    try:
        with exit_as_error():
            return method(*arguments)
    except BadInputError:
        raise
    except (Exception, asyncio.CancelledError) as error:
        cause = str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}"
        raise EnvironmentFaultError(cause) from error
