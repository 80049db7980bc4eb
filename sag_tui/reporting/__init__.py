"""Reports on stored runs. The findings become one document, which each format renders."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from engine.store import Store
    from sag_tui.reporting.document import Document

PICTURES = {"svg": (".svg",), "pdf": (".pdf",), "png": (".png",)}
FORMATS = {
    "terminal": (".txt",),
    "markdown": (".md", ".markdown"),
    "csv": (".csv",),
    "latex": (".tex",),
    "json": (".json",),
    "html": (".html", ".htm"),
    **PICTURES,
}
"""Each is implied by these suffixes, and is a module of `formats` unless it is a picture."""


def report_on(
    store: "Store", runs: Sequence[str | int], *, baseline: str | int | None = None, reference: str | int | None = None
) -> "Document":
    """Runs go by id, name, `last`, pattern or group."""
    from engine.analysis.selection import runs_named
    from sag_tui.reporting.compose import compose

    named = (run.id for one in (*runs, baseline, reference) if one is not None for run in runs_named(store, one))
    with store.reading(*set(named)):
        return compose(store, runs, baseline=baseline, reference=reference)


def write_report(document: "Document", form: str, stream: TextIO, table: str | None = None) -> None:
    from sag_tui.reporting.compose import well_supported
    from sag_tui.reporting.one_table import write_table

    if form in PICTURES:
        resolve_name("sag_tui.reporting.formats.picture:write")(document, stream, form)
    elif table is not None:
        write_table(document, table, form, stream)
    else:
        resolve_name(f"sag_tui.reporting.formats.{form}:write")(well_supported(document), stream)
