"""What `why` and `calibrate` share: loading aloud, the forecast, and playing under a progress bar."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

from engine.core.settings import Settings
from sag_tui.cli.output import say, say_loading, slow_work_bar

if TYPE_CHECKING:
    from engine.agent.agent import Agent

Load = Callable[[Settings], Awaitable["Agent"]]
MAX_COST_HELP = (
    "The most dollars that this run's branches may cost in all. Default: what the run left of its own limit."
)


def play_aloud(
    play: Callable[[Load, Callable[[], None]], Coroutine[Any, Any, list[str]]],
    progress: Callable[[], tuple[str, float]],
) -> list[str]:
    """Call `play` with a loader and something to tell of progress, and return its warnings."""
    try:
        with redirect_stdout(sys.stderr), slow_work_bar() as report:
            return asyncio.run(play(_load, lambda: report(*progress())))
    except KeyboardInterrupt:
        say("Stopped. Every finished branch is stored, and the same command goes on from there.")
        raise


async def _load(settings: Settings) -> "Agent":
    from engine.agent.agent import load_agent

    agent = load_agent(settings, say_loading, progress_bars=sys.stderr.isatty())
    for warning in agent.warnings:
        say(warning)
    return agent
