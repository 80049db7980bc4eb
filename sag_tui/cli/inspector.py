"""The commands that open the inspector."""

from contextlib import closing
from typing import Annotated, Any

import typer

from engine.core.settings import Settings
from engine.core.specs import Expert
from engine.core.validation import changed
from envs.errors import BadInputError, MissingDataError, TooFewTasksError
from envs.registry import benchmark_name
from sag_tui.cli.completion import run_references
from sag_tui.cli.home import open_inspector, require_terminal
from sag_tui.cli.options import DbOption
from sag_tui.cli.output import say
from sag_tui.cli.run_options import with_settings
from sag_tui.database import DEFAULT_DB
from sag_tui.first_run import settings_to_play


@with_settings()
def watch(given: dict[str, Any], db: DbOption = DEFAULT_DB) -> None:
    from engine.agent.agent import check_agent
    from engine.store import Store

    require_terminal()
    settings, about_adapter = settings_to_play(given, db, watched=True)
    settings, about_data = _playable(settings)
    notice = " ".join(filter(None, [about_data, about_adapter])) or None
    # The check imports torch, so the screen waits for it only if something was named that could be wrong.
    own_model = settings.model and not about_adapter
    if (
        own_model
        or settings.device != "auto"
        or not (settings.critic == "self" or isinstance(settings.critic_spec, Expert))
    ):
        say("Checking the model and the device.")
        check_agent(settings)
    with closing(Store(db)) as store:
        store.check_name_is_free(settings.name)
    open_inspector(db, lambda app: app.watch_live(settings, notice))


def replay(
    run: Annotated[
        str | None, typer.Argument(metavar="RUN", help="A run's id, its name, or last.", autocompletion=run_references)
    ] = None,
    other: Annotated[
        str | None, typer.Argument(metavar="OTHER", help="A run to compare it with.", autocompletion=run_references)
    ] = None,
    episode: Annotated[int | None, typer.Option(metavar="N", help="Open this episode of the run, from 0.")] = None,
    step: Annotated[int | None, typer.Option(metavar="N", help="Open that episode at this step, from 0.")] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Show the recordings that ship with sag-tui.")] = False,
    db: DbOption = DEFAULT_DB,
) -> None:
    from engine.store import Store

    if demo and run:
        raise BadInputError("Give a run or --demo, not both.")
    if (episode is not None and not run) or (step is not None and episode is None):
        raise BadInputError("--episode needs a run, and --step an episode, as in: sag-tui replay last --episode 0")
    if other and episode is not None:
        raise BadInputError("--episode is for one run. Leave it out to compare two, and choose the task from the list.")
    if not demo:
        with closing(Store(db, create=False)) as store:
            for reference in filter(None, [run, other]):
                # An episode with no steps still opens at its start.
                store.check_place(store.run(reference).id, episode, step or None)
    require_terminal()
    if run and other:
        open_inspector(db, lambda app: app.compare_runs(run, other))
    else:
        open_inspector(db, lambda app: app.show_demo() if demo else app.browse(run, episode, step))


def _playable(settings: Settings) -> tuple[Settings, str | None]:
    """The settings once their tasks are known to exist, fitted to what data there is, and a word on that."""
    from sag_tui.cli.opening import environment_and_tasks

    try:
        with environment_and_tasks(settings):
            return settings, None
    except TooFewTasksError as few:
        if settings.episodes or not few.available:
            raise
        fewer = changed(settings, episodes=few.available)
        return fewer, f"This data has only {few.available} such tasks of the {settings.split} split."
    except MissingDataError:
        if settings.data or settings.task:
            raise
    split = "starter_train" if settings.split == "train" else "starter"
    starter, _ = _playable(changed(settings, split=split))
    missing = f"No {benchmark_name(settings.env)} data was found"
    return starter, f"{missing}, so this is the {split} split. See `sag-tui doctor`."
