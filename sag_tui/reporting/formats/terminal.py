"""Tables and plots that fit the terminal's width."""

import math
from collections.abc import Iterator
from typing import TextIO

from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.rule import Rule
from rich.table import Table as Grid
from rich.text import Text

from sag_tui.reporting.document import Document, Table
from sag_tui.reporting.text_plots import text_plot

_GAP, _WIDEST_WORDS, _LONGEST_LIST = 2, 28, 3


def write(document: Document, stream: TextIO) -> None:
    console = Console(file=stream, markup=False, emoji=False, highlight=False)
    # Written by Rich itself, a pipe that `head` closed would end the command as a failure.
    with console.capture() as captured:
        _print(document, console)
    stream.write(captured.get())


def _print(document: Document, console: Console) -> None:
    gist = [*map(Text, document.answer), *(Text(f"Warning: {warning}", "bold yellow") for warning in document.warnings)]
    for line in [Text(document.title, "bold"), *gist]:
        console.print(line)
    for section in document.sections:
        console.print("", Rule(Text(section.title, "bold cyan"), align="left", characters="═", style="cyan"))
        for table in (whole.shortened(_LONGEST_LIST) for whole in section.tables):
            console.print(Text(f"\n{table.title}", "bold"))
            if table.commands:
                console.print("\n".join(_listed(table)), soft_wrap=True)
            else:
                console.print(*_grids(table, console.width))
            if table.note:
                console.print(Text(table.note, "dim"))
        for plot in section.plots:
            console.print(Text(f"\n{plot.title}", "bold"))
            console.print("\n".join(text_plot(plot)), no_wrap=True, overflow="ellipsis")
    # The top has scrolled away by now.
    for line in [Text(), *gist] if gist else ():
        console.print(line)


def _listed(table: Table) -> Iterator[str]:
    """A command folded into a cell could not be copied, so each gets a line."""
    width = max(map(len, table.commands))
    for row in table.rows:
        yield ", ".join(f"{heading}: {cell}" for heading, cell in row.items() if heading not in table.commands)
        yield from (f"  {heading:<{width}}  {row[heading]}" for heading in table.commands)


def _grids(table: Table, width: int) -> Iterator[RenderableType]:
    """A table that is too wide goes on below, with its figures shared evenly among the parts."""

    def needs(heading: str) -> int:
        widest = max(*map(cell_len, heading.split()), *(cell_len(row[heading]) for row in table.rows))
        return _GAP + min(widest, _WIDEST_WORDS)

    words, figures = table.headings[: table.words], table.headings[table.words :]
    parts = [table.headings]
    for count in range(2, len(figures) + 1):
        if all(sum(map(needs, part)) - _GAP <= width for part in parts):
            break
        size = math.ceil(len(figures) / count)
        parts = [words + figures[start : start + size] for start in range(0, len(figures), size)]
    for number, part in enumerate(parts):
        roomy = sum(max(needs(heading), _GAP + len(heading)) for heading in part) - _GAP <= width
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for heading in part:
            if table.is_figure(heading):
                grid.add_column(heading if roomy else heading.replace(" ", "\n"), justify="right", no_wrap=True)
            else:
                grid.add_column(heading, overflow="fold")
        for row in table.rows:
            grid.add_row(*(Text(row[heading]) for heading in part))
        if number:
            yield ""
        yield grid
