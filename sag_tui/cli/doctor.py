"""`sag-tui doctor`."""

from dataclasses import asdict

from rich.table import Table
from rich.text import Text

from sag_tui.cli.options import DbOption, JsonOption
from sag_tui.cli.output import console, print_json, slow_work_bar
from sag_tui.database import DEFAULT_DB
from sag_tui.text import printable


def doctor(db: DbOption = DEFAULT_DB, as_json: JsonOption = False) -> None:
    from engine.run.doctor import examine

    with slow_work_bar() as on_progress:
        findings = examine(db, on_progress)
    if as_json:
        print_json({"checks": list(map(asdict, findings))})
        return
    table = Table.grid(padding=(0, 1))
    for _ in range(3):
        table.add_column(overflow="fold")
    for finding in findings:
        detail = Text(printable(finding.detail))
        if finding.fix:
            detail.append(f"\n$ {finding.fix}", "cyan")
        table.add_row(Text("✓", "green") if finding.ok else Text("✗", "yellow"), Text(finding.name, "bold"), detail)
    console().print(table)
