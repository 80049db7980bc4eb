"""Slow loading, away from the screen's thread, and what to say while it goes on or when it fails."""

import asyncio
import gc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from engine.agent.agent import Agent, LoadedModels, load_agent
from engine.core.settings import Settings
from envs.errors import BadInputError, RunError

Result = TypeVar("Result")
# One thread for all screens, so that a model that an abandoned one is still loading is not loaded twice.
_THREAD = ThreadPoolExecutor(max_workers=1, thread_name_prefix="loader")


async def in_background(work: Callable[..., Result], *arguments: Any) -> Result:
    return await asyncio.get_running_loop().run_in_executor(_THREAD, work, *arguments)


class AgentLoader:
    def __init__(self, models: LoadedModels) -> None:
        self._models = models
        self._loading: tuple[str, str] | None = None

    @property
    def progress(self) -> str | None:
        """What is being fetched or read now, if anything."""
        if (loading := self._loading) is None:
            return None
        from engine.models.local.hub import bytes_downloaded

        model, device = loading
        arrived = bytes_downloaded(model)
        return f"Downloading {model}: {arrived / 1e6:,.0f} MB" if arrived else f"Loading {model} on {device}"

    async def load(self, settings: Settings) -> Agent:
        return await in_background(self._load, settings)

    def _load(self, settings: Settings) -> Agent:
        def on_load(model: str, chosen: Settings) -> None:
            self._loading = model, chosen.device

        try:
            agent = load_agent(settings, on_load, loaded=self._models)
        finally:
            self._loading = None
        # torch and transformers make so many lasting objects that a full collection would freeze the screen.
        gc.freeze()
        return agent


def error_words(error: Exception) -> str:
    return str(error) if isinstance(error, BadInputError | RunError) else f"{type(error).__name__}: {error}"
