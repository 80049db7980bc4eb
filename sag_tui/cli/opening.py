"""Open a run's environment for a command."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stdout

from engine.settings import Settings
from engine.tasks import choose_tasks
from envs.protocol import Environment, Task
from sag_tui.cli.output import slow_work_bar


@contextmanager
def environment_and_tasks(settings: Settings) -> Iterator[tuple[Environment, list[Task]]]:
    """Meanwhile `print` goes to standard error, so that a user's environment cannot spoil the JSON."""
    with redirect_stdout(sys.stderr), ExitStack() as stack:
        with slow_work_bar() as on_progress:
            environment = stack.enter_context(closing(settings.open_environment(on_progress)))
            tasks = choose_tasks(settings, environment)
        yield environment, tasks
