"""An environment for coroutines."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from envs.errors import BadInputError, RunError
from envs.protocol import Advice, Briefing, Environment, Observation

Result = TypeVar("Result")


class EnvironmentFaultError(RunError):
    """The environment broke in this episode. After a reset it may work again."""


class ThreadedEnvironment:
    """Calls go to one thread, so they never overlap, even when a caller is cancelled and the next one starts."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="environment")

    async def reset(self, task_id: str) -> Observation:
        return await self._call(self._environment.reset, task_id)

    async def step(self, action: str) -> Observation:
        return await self._call(self._environment.step, action)

    async def advice(self) -> Advice | None:
        return await self._call(self._environment.advice)

    async def briefing(self) -> Briefing:
        return await self._call(self._environment.briefing)

    async def _call(self, method: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, method, *arguments)
        except BadInputError:
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}"
            raise EnvironmentFaultError(cause) from error
