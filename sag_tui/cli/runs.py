"""`sag-tui runs`, with `rename` and `delete`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from envs.errors import BadInputError
from envs.paths import expanded
from sag_tui.cli.options import DbOption, JsonOption, RunArgument, RunArguments
from sag_tui.cli.output import console, print_json, say
from sag_tui.database import DEFAULT_DB
from sag_tui.text import plural


def runs(context: typer.Context, db: DbOption = DEFAULT_DB, as_json: JsonOption = False) -> None:
    if context.invoked_subcommand:
        return
    from engine.analysis.metrics import summarise
    from engine.store import Store
    from sag_tui.cli.tables import runs_table

    stored, summaries = [], []
    if expanded(db).exists():
        with closing(Store(db)) as store:
            stored = store.runs()
            summaries = [summarise(store, run) for run in stored]
    if as_json:
        print_json({"runs": summaries})
    elif summaries:
        console().print(runs_table(stored, summaries))
    else:
        say(f"There are no runs in {db}. Make one with `sag-tui eval` or `sag-tui watch`.")


def rename(
    context: typer.Context,
    run: RunArgument,
    name: Annotated[str, typer.Argument(metavar="NAME", help="Its new name.")],
    db: DbOption = DEFAULT_DB,
) -> None:
    """Give a run another name."""
    from engine.store import Store
    from engine.store.upkeep import described, rename_run

    with closing(Store(_database(context, db), create=False)) as store:
        found = store.run(run)
        rename_run(store, found, name)
        say(f"Renamed {described(found)} to {store.run(found.id).name}.")


def delete(
    context: typer.Context,
    references: RunArguments,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    db: DbOption = DEFAULT_DB,
) -> None:
    """Delete runs, with their steps and adapters."""
    from engine.store import Store
    from engine.store.upkeep import check_deletable, delete_runs, described

    with closing(Store(_database(context, db), create=False)) as store:
        found = list({run.id: run for run in map(store.run, references)}.values())
        check_deletable(store, found)
        if not yes:
            for run in found:
                say(f"{described(run)}: {run.status}, {plural(len(store.episodes(run.id)), 'episode')}")
            if not _confirmed(f"Delete {plural(len(found), 'run')} from {store.path} for good?"):
                say("Nothing was deleted.")
                return
        delete_runs(store, found)
        say(f"Deleted {', '.join(map(described, found))}.")


def _confirmed(question: str) -> bool:
    say(f"{question} [y/N]")
    try:
        return input().strip().lower() in ("y", "yes")
    except EOFError:
        raise BadInputError("Nothing was deleted, because nobody answered. In a script, add --yes.") from None


def _database(context: typer.Context, own: Path) -> Path:
    """In `runs --db PATH delete 3` the option belongs to `runs`, and must not be lost."""
    for level in (context, context.parent):
        if level and (source := level.get_parameter_source("db")) and source.name == "COMMANDLINE":
            return Path(level.params["db"])
    return own
