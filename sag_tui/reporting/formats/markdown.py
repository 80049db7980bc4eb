"""GitHub's Markdown, with plots as text."""

import re
from collections.abc import Iterable, Iterator
from typing import TextIO

from sag_tui.markdown import escaped
from sag_tui.reporting.document import Document, Table
from sag_tui.reporting.text_plots import text_plot


def write(document: Document, stream: TextIO) -> None:
    print("\n\n".join(_blocks(document)), file=stream)


def write_fragment(document: Document, stream: TextIO) -> None:
    """The tables with their notes and the warnings, under no heading."""
    blocks = [
        block for table in document.sections[0].tables for block in ("\n".join(_rows(table)), escaped(table.note))
    ]
    print("\n\n".join(filter(None, [*blocks, *_warnings(document)])), file=stream)


def _warnings(document: Document) -> list[str]:
    return [f"> **Warning:** {escaped(warning)}" for warning in document.warnings]


def _blocks(document: Document) -> Iterator[str]:
    yield f"# {escaped(document.title)}"
    yield from [*map(escaped, document.answer), *_warnings(document)]
    for section in document.sections:
        yield f"## {section.title}"
        for table in section.tables:
            yield from filter(None, [f"### {escaped(table.title)}", "\n".join(_rows(table)), escaped(table.note)])
        for plot in section.plots:
            drawn = "\n".join(text_plot(plot))
            fence = "``" + _backticks_around(drawn)
            yield f"### {plot.title}\n\n{fence}text\n{drawn}\n{fence}"


def _rows(table: Table) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    yield line(table.headings)
    yield line("---:" if table.is_figure(heading) else "---" for heading in table.headings)
    for row in table.rows:
        yield line(_code(cell) if heading in table.commands else escaped(cell) for heading, cell in row.items())


def _code(text: str) -> str:
    ticks = _backticks_around(text)
    return ticks + text.replace("|", "\\|") + ticks


def _backticks_around(text: str) -> str:
    return "`" + max(re.findall("`+", text), key=len, default="")
