"""A table with a cursor. Unlike `DataTable` it formats only the rows in view, so thousands open at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message

from sag_tui.inspector.lines import BLANK, Line, fit
from sag_tui.inspector.widgets.pane import Pane

Row = TypeVar("Row")


@dataclass(frozen=True)
class Column(Generic[Row]):
    heading: str
    text: Callable[[Row], str]
    width: int = 0
    """0 shares what the others leave."""
    order: Callable[[Row], Any] | None = None
    """A sort key, for a column of figures. Others sort by their text."""


class Table(Pane, Generic[Row]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "turn_page(-1)", show=False),
        Binding("pagedown", "turn_page(1)", show=False),
        Binding("home", "move(-1000000000)", show=False),
        Binding("end", "move(1000000000)", show=False),
        Binding("enter", "choose", "Open"),
    ]

    @dataclass
    class Chosen(Message):
        row: Any

    def __init__(self, columns: Sequence[Column[Row]], title: str = "", empty: str = "Nothing matches.") -> None:
        super().__init__(title)
        self.rows: list[Row] = []
        self.cursor = 0
        self._columns, self._empty = columns, empty
        self._heading_rows = int(any(column.heading for column in columns))
        self._sorted_by: int | None = None
        self._descending = False

    def fill(self, rows: Sequence[Row]) -> None:
        self.rows = list(rows)
        if self._sorted_by is not None:
            column = self._columns[self._sorted_by]
            self.rows.sort(key=column.order or column.text, reverse=self._descending)
        self.cursor = max(0, min(self.cursor, len(self.rows) - 1))
        self._redraw()

    def sort_by(self, column: int) -> None:
        """Sorting by the same column again reverses the order."""
        self._sorted_by, self._descending = column, column == self._sorted_by and not self._descending
        self.fill(self.rows)
        self.action_move(-self.cursor)

    def sort_by_next(self) -> None:
        self.sort_by(((self._sorted_by or 0) + 1) % len(self._columns))

    def reverse(self) -> None:
        self._sorted_by = self._sorted_by or 0
        self.sort_by(self._sorted_by)

    def action_move(self, rows: int) -> None:
        self.cursor = max(0, min(self.cursor + rows, len(self.rows) - 1))
        top = min(self.cursor, max(self.scroll_offset.y, self.cursor - self._page + 1))
        self.scroll_to(y=top, animate=False, immediate=True)
        self.refresh()

    def action_turn_page(self, pages: int) -> None:
        self.action_move(pages * self._page)

    def action_choose(self) -> None:
        if self.rows:
            self.post_message(self.Chosen(self.rows[self.cursor]))

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) is None:
            return
        if at.y < self._heading_rows:
            widths = self._widths()
            self.sort_by(sum(at.x >= sum(widths[:n]) + n for n in range(1, len(widths))))
        elif (row := self.scroll_offset.y + at.y - self._heading_rows) < len(self.rows):
            self.action_move(row - self.cursor)
            self.action_choose()

    @property
    def _page(self) -> int:
        return max(1, self.scrollable_content_region.height - self._heading_rows)

    def _redraw(self) -> None:
        self._set_length(len(self.rows) + self._heading_rows)
        self.refresh()

    def _line_at(self, y: int) -> Line:
        if y < self._heading_rows:
            arrows = {self._sorted_by: "↓" if self._descending else "↑"}
            return self._format(
                [arrows.get(at, "") + column.heading for at, column in enumerate(self._columns)], "muted bold"
            )
        index = self.scroll_offset.y + y - self._heading_rows
        if index >= len(self.rows):
            return [(self._empty, "muted")] if index == 0 else BLANK
        cells = [column.text(self.rows[index]) for column in self._columns]
        return self._format(cells, "cursor" if index == self.cursor else "")

    def _format(self, cells: list[str], tone: str) -> Line:
        fitted = [
            fit(cell.rjust(width) if column.order else cell, width)
            for cell, column, width in zip(cells, self._columns, self._widths(), strict=True)
        ]
        return [(" ".join(fitted), tone)]

    def _widths(self) -> list[int]:
        fixed = [column.width for column in self._columns]
        spare = self.scrollable_content_region.width - sum(fixed) - len(fixed) + 1
        return [width or max(4, spare // fixed.count(0)) for width in fixed]
