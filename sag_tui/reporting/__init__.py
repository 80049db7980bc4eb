"""Reports on stored runs. The findings become one document, which each format renders."""

import sys
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from engine.store import Store

FORMATS = {
    "terminal": (".txt",),
    "markdown": (".md", ".markdown"),
    "csv": (".csv",),
    "latex": (".tex",),
    "json": (".json",),
    "html": (".html", ".htm"),
    "svg": (".svg",),
}
"""Each is a module of `formats`, and is implied by these suffixes."""


def print_report(
    store: "Store",
    runs: Sequence[str | int],
    *,
    baseline: str | int | None = None,
    reference: str | int | None = None,
    form: str = "terminal",
    table: str | None = None,
    stream: TextIO | None = None,
) -> None:
    """Runs go by id, name or `last`. The stream is standard output unless given."""
    from sag_tui.reporting.compose import compose, well_supported
    from sag_tui.reporting.one_table import write_table

    with store.reading(*{store.run(run).id for run in (*runs, baseline, reference) if run is not None}):
        document = compose(store, runs, baseline=baseline, reference=reference)
    if table is not None:
        write_table(document, table, form, stream or sys.stdout)
    else:
        document = document if form == "svg" else well_supported(document)
        resolve_name(f"sag_tui.reporting.formats.{form}:write")(document, stream or sys.stdout)
