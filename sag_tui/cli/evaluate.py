"""`sag-tui eval`."""

import asyncio
import sys
from contextlib import closing

from engine.settings import Settings
from envs.errors import BudgetSpentError
from sag_tui.cli.options import DEFAULT_DB, DbOption, JsonOption, with_settings
from sag_tui.cli.output import console, print_json, say


@with_settings()
def evaluate(settings: Settings, db: DbOption = DEFAULT_DB, as_json: JsonOption = False) -> None:
    """Run a benchmark with no screen, learning online, and print its metrics."""
    from engine.agent import load_agent
    from engine.metrics import summarise
    from engine.runner import Runner
    from engine.store import Store
    from sag_tui.cli.opening import environment_and_tasks
    from sag_tui.cli.progress import ProgressDriver
    from sag_tui.cli.tables import metrics_table

    with environment_and_tasks(settings) as (environment, tasks), closing(Store(db)) as store:
        store.check_name_is_free(settings.name)
        agent = load_agent(settings, _say_loading, progress_bars=sys.stderr.isatty())
        runner = Runner(agent, environment, tasks, store)
        for warning in [*agent.warnings, *runner.run.caveats]:
            say(warning)
        try:
            with ProgressDriver(store, runner.run) as driver:
                asyncio.run(runner.play_all(driver))
        except BudgetSpentError as stop:
            say(str(stop))
        except BaseException:
            say(f"Stopped. Every finished step is in {store.path} as run {runner.run.id}.")
            raise
        run = store.run(runner.run.id)
        summary = summarise(store, run)
    if as_json:
        print_json(summary)
    else:
        console().print(metrics_table(run, summary))


def _say_loading(model: str, settings: Settings) -> None:
    say(f"Loading {model} on {settings.device} in {settings.dtype}.")
