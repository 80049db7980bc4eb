"""One table of a report, to go into a paper or a notebook."""

from dataclasses import replace
from pkgutil import resolve_name
from typing import TextIO

from engine.analysis.spreadsheet import write_csv
from engine.core.strict_json import strict_json
from envs.errors import BadInputError
from sag_tui.reporting.document import Document, Section

# These have a form for a table that another document includes.
_AS_A_FRAGMENT = ("latex", "markdown")


def write_table(document: Document, name: str, form: str, stream: TextIO) -> None:
    """A name that each run has a table of gives them all."""
    every = [table for section in document.sections for table in section.tables]
    tables = [table for table in every if name.strip().lower() in (table.name, table.title.lower())]
    if not tables:
        names = ", ".join(dict.fromkeys(table.name for table in every))
        raise BadInputError(f"This report has no table {name!r}. Choose from: {names}.")
    rows = [row for table in tables for row in table.rows]
    if form == "json":
        print(strict_json({"table": tables[0].name, "rows": rows, "warnings": document.warnings}), file=stream)
    elif form == "csv":
        headings = dict.fromkeys(heading for table in tables for heading in table.headings)
        write_csv((headings | row for row in rows), stream)
    else:
        function = "write_fragment" if form in _AS_A_FRAGMENT else "write"
        section = next(section for section in document.sections if tables[0] in section.tables)
        alone = replace(document, answer=[], sections=[Section(section.title, tables)])
        resolve_name(f"sag_tui.reporting.formats.{form}:{function}")(alone, stream)
