"""Open a run, or only its environment, for a command.

Meanwhile `print` goes to standard error, so that a user's environment cannot spoil the JSON.
"""

import asyncio
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from engine.core.records import Run
from engine.core.settings import Settings
from envs.protocol import Environment, Task
from sag_tui.cli.output import say, say_loading, slow_work_bar

if TYPE_CHECKING:
    from engine.agent.agent import Agent
    from engine.run.opening import OpenRun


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

    def load_aloud(settings: Settings) -> "Agent":
        return load(settings, say_loading, progress_bars=sys.stderr.isatty())

    with (
        redirect_stdout(sys.stderr),
        open_run(settings, lambda: Store(db), resumed, load=load_aloud, slow_work=slow_work_bar) as opened,
    ):
        for warning in opened.warnings:
            say(warning)
        yield opened


def play_with_progress(opened: "OpenRun") -> None:
    from sag_tui.cli.progress import ProgressDriver

    with ProgressDriver(opened.store, opened.runner.run) as driver:
        asyncio.run(opened.runner.play_all(driver))
