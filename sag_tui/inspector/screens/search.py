"""Text found in any run, each hit leading to its step."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from engine.store import Store
from engine.store.search import Hit
from envs.errors import BadInputError
from sag_tui.inspector.navigation import OpenEpisode
from sag_tui.inspector.screens.base import Page
from sag_tui.inspector.widgets.pane import Note
from sag_tui.inspector.widgets.search_box import SearchBox
from sag_tui.inspector.widgets.table import Column, Table
from sag_tui.text import plural

_MOST_HITS = 1_000
_COLUMNS: list[Column[Hit]] = [
    Column("run", lambda hit: str(hit.run), 3, lambda hit: hit.run),
    Column("episode", lambda hit: str(hit.episode), 7, lambda hit: hit.episode),
    Column("step", lambda hit: str(hit.step), 4, lambda hit: hit.step),
    Column("in", lambda hit: hit.field.removeprefix("next_"), 12),
    Column("text", lambda hit: hit.text),
]


class SearchScreen(Page):
    AUTO_FOCUS = "SearchBox"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, f"move({rows})", name, show=False, tooltip=f"{name}.", priority=True)
        for key, rows, name in [
            ("up", -1, "The hit before"),
            ("down", 1, "The next hit"),
            ("pageup", -10, "Ten hits back"),
            ("pagedown", 10, "Ten hits on"),
        ]
    ]

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store
        self._table = Table(_COLUMNS, "Hits, the latest run first", empty="")
        self._table.can_focus = False

    def compose(self) -> ComposeResult:
        yield Note(id="heading")
        yield SearchBox(self._find)
        yield self._table
        yield Note(id="status")
        yield self.footer()

    def on_mount(self) -> None:
        self.write_note("heading", ("Search every run", "bold"))
        self._find("")

    def on_input_submitted(self) -> None:
        self._table.action_choose()

    def on_table_chosen(self, event: Table.Chosen) -> None:
        hit: Hit = event.row
        try:
            self.app.post_message(OpenEpisode(self._store, self._store.run(hit.run), hit.episode, step=hit.step))
        except BadInputError as error:
            self.tell(str(error))

    def action_move(self, rows: int) -> None:
        self._table.action_move(rows)

    def _find(self, text: str) -> None:
        hits = self._store.search(text, limit=_MOST_HITS) if text else []
        self._table.fill(hits)
        self._table.action_move(-self._table.cursor)
        count = f"The first {_MOST_HITS:,} hits" if len(hits) == _MOST_HITS else plural(len(hits), "hit")
        self.write_note("status", (count if text else "", ""), "enter opens the step · esc goes back")
