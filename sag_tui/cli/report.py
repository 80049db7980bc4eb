"""`sag-tui report`."""

from contextlib import closing
from typing import Annotated

import typer

from sag_tui.cli.options import DEFAULT_DB, DbOption
from sag_tui.cli.output import print_json


def report(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Each a run's id, its name, or last.")],
    db: DbOption = DEFAULT_DB,
) -> None:
    """Compare runs: success, cost, learning and the gate's quality."""
    from engine.analysis.findings import analyse
    from engine.store import Store

    with closing(Store(db, create=False)) as store:
        print_json(analyse(store, runs))
