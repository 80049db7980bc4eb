"""`sag-tui search`."""

from contextlib import closing
from typing import Annotated

import typer

from sag_tui.cli.completion import run_references
from sag_tui.cli.options import DbOption, JsonOption
from sag_tui.cli.output import console, print_json, say
from sag_tui.database import DEFAULT_DB, command_line
from sag_tui.text import printable

_LISTED = 50


def search(
    words: Annotated[list[str], typer.Argument(metavar="TEXT", help="Literal text, in any letter case.")],
    run: Annotated[
        str | None, typer.Option("--run", metavar="RUN", help="Only this run.", autocompletion=run_references)
    ] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", help=f"The most hits to give. Default: {_LISTED}, or all with --json.")
    ] = None,
    db: DbOption = DEFAULT_DB,
    as_json: JsonOption = False,
) -> None:
    from rich.text import Text

    from engine.analysis.export import search_findings
    from engine.store import Store

    text = " ".join(words)
    with closing(Store(db, create=False)) as store:
        found = search_findings(store, text, run, _LISTED if limit is None and not as_json else limit)
    if as_json:
        print_json(found)
        return
    out = console()
    for hit in found["hits"]:
        excerpt = Text(printable(hit["text"]))
        excerpt.highlight_words([" ".join(text.split())], "bold yellow", case_sensitive=False)
        place = f"run {hit['run']}, episode {hit['episode']}, step {hit['step']}, {hit['field']}: "
        out.print(Text.assemble((place, "dim"), excerpt), soft_wrap=True)
    if not found["hits"]:
        say(f"No goal, step or note holds {text!r}.")
        return
    if found["more"]:
        say("There are more. Raise --limit, or name a --run.")
    first = found["hits"][0]
    place = command_line(db, "replay", first["run"], "--episode", first["episode"], "--step", first["step"])
    say(f"To open the first: {place}")
