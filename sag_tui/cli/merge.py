"""`sag-tui merge`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from sag_tui.cli.options import DbOption, JsonOption
from sag_tui.cli.output import print_json, slow_work_bar
from sag_tui.database import DEFAULT_DB
from sag_tui.text import plural, printable


def merge(
    files: Annotated[list[Path], typer.Argument(metavar="FILE.db...", help="The databases whose runs go into --db.")],
    db: DbOption = DEFAULT_DB,
    as_json: JsonOption = False,
) -> None:
    from engine.store.merging import merge_databases

    with slow_work_bar() as on_progress:
        merged = merge_databases(files, db, on_progress)
    if as_json:
        print_json({"runs": merged})
        return
    for run in merged:
        if run["name"] != run["was"]["name"]:
            print(printable(f"{run['was']['name']} of {run['file']} is run {run['run']} here, called {run['name']}."))
    counts = Counter(run["outcome"] for run in merged)
    others = {"updated": "brought up to date", "present": "already there"}
    also = "".join(f"; {counts[outcome]:,} {words}" for outcome, words in others.items() if counts[outcome])
    print(printable(f"Added {plural(counts['added'], 'run')} to {db}{also}."))
