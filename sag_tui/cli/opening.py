"""Open a run, its branches or only its environment, for a command.

Meanwhile `print` goes to standard error, so that a user's environment cannot spoil the JSON.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.core.records import Run
from engine.core.settings import Settings
from envs.protocol import Environment, Task
from sag_tui.cli.output import say, say_loading, slow_work_bar

if TYPE_CHECKING:
    from engine.agent.agent import Agent
    from engine.run.opening import OpenRun

Load = Callable[[Settings], Awaitable["Agent"]]
MAX_COST_HELP = (
    "The most dollars that this run's branches may cost in all. Default: what the run left of its own limit."
)


@contextmanager
def environment_and_tasks(settings: Settings) -> Iterator[tuple[Environment, list[Task]]]:
    from engine.run.opening import open_tasks

    with redirect_stdout(sys.stderr), open_tasks(settings, slow_work_bar) as opened:
        yield opened


@contextmanager
def ready_to_play(
    settings: Settings, db: Path, resumed: Run | None, load: Callable[..., "Agent"]
) -> Iterator["OpenRun"]:
    """`load` is `load_agent`, or takes the same arguments."""
    from engine.run.opening import open_run
    from engine.store import Store

    loader = partial(load, on_load=say_loading, progress_bars=sys.stderr.isatty())
    with (
        redirect_stdout(sys.stderr),
        open_run(settings, lambda: Store(db), resumed, load=loader, slow_work=slow_work_bar) as opened,
    ):
        for warning in opened.warnings:
            say(warning)
        yield opened


def play_with_progress(opened: "OpenRun") -> None:
    from engine.counterfactuals.rescuing import play_run
    from sag_tui.cli.progress import ProgressDriver

    with ProgressDriver(opened.store, opened.runner.run) as driver:
        asyncio.run(play_run(opened.runner, driver))


def play_aloud(
    play: Callable[[Load, Callable[[], None]], Coroutine[Any, Any, list[str]]],
    progress: Callable[[], tuple[str, float]],
) -> list[str]:
    """Call `play` with a loader and something to tell of progress, and return its warnings."""
    try:
        with redirect_stdout(sys.stderr), slow_work_bar() as report:
            return asyncio.run(play(load_later, lambda: report(*progress())))
    except KeyboardInterrupt:
        say("Stopped. Every finished branch is stored, and the same command goes on from there.")
        raise


def load_aloud(settings: Settings) -> "Agent":
    from engine.agent.agent import load_agent

    agent = load_agent(settings, say_loading, progress_bars=sys.stderr.isatty())
    for warning in agent.warnings:
        say(warning)
    return agent


async def load_later(settings: Settings) -> "Agent":
    return load_aloud(settings)
