"""The commands that open the inspector."""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from engine.settings import Settings
from envs.errors import BadInputError, MissingDataError
from sag_tui.cli.options import DEFAULT_DB, DbOption, with_settings
from sag_tui.cli.output import say

if TYPE_CHECKING:
    from engine.store import Store
    from sag_tui.inspector.app import Inspector


def home(context: typer.Context, db: DbOption = DEFAULT_DB) -> None:
    if context.invoked_subcommand is None:
        _require_terminal()
        _open(db, None)
    elif db != Path(os.environ.get("SAG_DB") or DEFAULT_DB):
        raise BadInputError(f"--db goes after the command, as in: sag-tui {context.invoked_subcommand} --db {db}")


@with_settings()
def watch(settings: Settings, db: DbOption = DEFAULT_DB) -> None:
    """Step an episode live in the inspector, and steer it."""
    from engine.agent import check_agent
    from engine.store import Store

    _require_terminal()
    settings, notice = _playable(settings)
    # The check imports torch, so the screen waits for it only if something was named that could be wrong.
    if settings.model or settings.device != "auto" or not (settings.critic == "self" or settings.critic_is_simulated):
        say("Checking the model and the device.")
        check_agent(settings)
    with closing(Store(db)) as store:
        store.check_name_is_free(settings.name)
    _open(db, lambda app: app.watch_live(settings, notice))


def replay(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="A run's id, its name, or last.")] = None,
    episode: Annotated[int | None, typer.Option(metavar="N", help="Open this episode of the run, from 0.")] = None,
    step: Annotated[int | None, typer.Option(metavar="N", help="Open that episode at this step, from 0.")] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Show the recordings that ship with sag-tui.")] = False,
    db: DbOption = DEFAULT_DB,
) -> None:
    """Browse stored runs step by step, with no model."""
    _import_sqlite_utils_alone()
    from engine.store import Store

    if demo and run:
        raise BadInputError("Give a run or --demo, not both.")
    if (episode is not None and not run) or (step is not None and episode is None):
        raise BadInputError("--episode needs a run, and --step an episode, as in: sag-tui replay last --episode 0")
    if not demo:
        with closing(Store(db, create=False)) as store:
            if run:
                _check_place(store, store.run(run).id, episode, step)
    _require_terminal()
    _open(db, lambda app: app.show_demo() if demo else app.browse(run, episode, step))


def _check_place(store: "Store", run: int, episode: int | None, step: int | None) -> None:
    if episode is None:
        return
    lengths = {summary.number: summary.steps for summary in store.episodes(run)}
    if episode not in lengths:
        raise BadInputError(f"Run {run} has no episode {episode}. `sag-tui replay {run}` lists those that it has.")
    if step and not 0 < step < lengths[episode]:
        raise BadInputError(f"Episode {episode} has no step {step}: it has {lengths[episode]}, counted from 0.")


def _playable(settings: Settings) -> tuple[Settings, str | None]:
    """The settings once their tasks are known to exist, on the starter split if there is no data, and a word on it."""
    from sag_tui.cli.opening import environment_and_tasks

    try:
        with environment_and_tasks(settings):
            return settings, None
    except MissingDataError:
        if settings.data or settings.task:
            raise
    split = "starter_train" if settings.split == "train" else "starter"
    starter, _ = _playable(settings.model_copy(update={"split": split}))
    return starter, f"No {settings.env} data was found, so this is the {split} split. See `sag-tui doctor`."


def _import_sqlite_utils_alone() -> None:
    """It tries numpy and pandas only to learn their column types, which takes longer than opening a run does."""
    hidden = [name for name in ("numpy", "pandas") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import_module("sqlite_utils")
    finally:
        for name in hidden:
            del sys.modules[name]


def _require_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise BadInputError(
            "The inspector needs a terminal. Without one, run with `sag-tui eval` and read with `sag-tui export`."
        )


def _open(db: Path, opening: Callable[["Inspector"], None] | None) -> None:
    # A key's answer waits for the next frame.
    os.environ.setdefault("TEXTUAL_FPS", "120")
    from sag_tui.inspector.app import Inspector

    # From here a pause shows, so collections should be small, and should skip all that the imports made.
    gc.freeze()
    gc.set_threshold(2000)
    app = Inspector(db, opening)
    app.run()
    # All is stored and closed by now, and a normal exit would wait for a download or a pass that cannot be stopped.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(app.return_code or 0)
