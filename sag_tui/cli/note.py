"""`sag-tui note`."""

from contextlib import closing
from typing import Annotated

import typer

from envs.errors import BadInputError
from sag_tui.cli.options import DbOption, JsonOption, RunArgument
from sag_tui.cli.output import print_json, say
from sag_tui.database import DEFAULT_DB
from sag_tui.text import printable


def note(
    run: RunArgument,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[TEXT]", help="It replaces the step's note. Without it, list notes.")
    ] = None,
    episode: Annotated[int | None, typer.Option(metavar="N", help="The episode, from 0.")] = None,
    step: Annotated[int | None, typer.Option(metavar="N", help="The step, from 0.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Remove the step's note, as an empty TEXT does.")] = False,
    db: DbOption = DEFAULT_DB,
    as_json: JsonOption = False,
) -> None:
    from engine.store import Store

    text = " ".join(words) if words else "" if remove else None
    if remove and text:
        raise BadInputError("Give a TEXT or --remove, not both.")
    if (step is not None and episode is None) or (text is not None and step is None):
        raise BadInputError('A note is on one step, as in: sag-tui note last --episode 0 --step 3 "It loops here."')
    with closing(Store(db, create=False)) as store:
        run_id = store.run(run).id
        store.check_place(run_id, episode, step)
        before = notes = store.annotation_rows(run_id, episode, step)
        if text is not None and episode is not None and step is not None:
            store.annotate(run_id, episode, step, text)
            notes = store.annotation_rows(run_id, episode, step)
            was = f" It was: {before[0]['text']}" if before else ""
            say(f"Noted.{was}" if notes else f"Removed the note.{was}" if before else "That step has no note.")
    if as_json:
        print_json({"notes": notes})
    elif text is None:
        for one in notes:
            print(printable(f"episode {one['episode']}, step {one['step']}: {one['text']}"))
        if not notes:
            say("There are no notes here.")
