"""`sag-tui doctor`."""

import asyncio
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table
from rich.text import Text

from engine.config.options import build_settings
from envs.errors import BadInputError
from sag_tui.cli.options import DbOption, JsonOption
from sag_tui.cli.output import console, print_json, slow_work_bar
from sag_tui.cli.run_options import with_settings
from sag_tui.database import DEFAULT_DB
from sag_tui.text import printable

if TYPE_CHECKING:
    from sag_tui.doctor import Finding


@with_settings("device", "dtype", "quantize", model="The model for --self-test. Default: a tiny random one.")
def doctor(
    given: dict[str, Any],
    self_test: Annotated[
        bool, typer.Option("--self-test", help="Try scoring, generation and training. Exits with 1 if any fails.")
    ] = False,
    db: DbOption = DEFAULT_DB,
    as_json: JsonOption = False,
) -> None:
    from sag_tui.doctor import examine, try_device

    if given and not self_test:
        raise BadInputError(f"--{next(iter(given))} is for the self-test. Add --self-test.")
    with slow_work_bar() as on_progress:
        if self_test:
            findings = asyncio.run(try_device(build_settings(given), on_progress))
        else:
            findings = examine(db, on_progress)
    if as_json:
        print_json({"checks": list(map(asdict, findings))})
    else:
        _show(findings)
    if self_test and not all(finding.ok for finding in findings):
        raise typer.Exit(1)


def _show(findings: list["Finding"]) -> None:
    table = Table.grid(padding=(0, 1))
    for _ in range(3):
        table.add_column(overflow="fold")
    for finding in findings:
        detail = Text(printable(finding.detail))
        if finding.fix:
            detail.append(f"\n$ {finding.fix}", "cyan")
        table.add_row(Text("✓", "green") if finding.ok else Text("✗", "yellow"), Text(finding.name, "bold"), detail)
    console().print(table)
