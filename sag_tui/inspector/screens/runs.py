"""The stored runs, the latest first."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from engine.analysis.metrics import Totals, counted, totals
from engine.core.records import Run
from engine.store import Store
from sag_tui.inspector.navigation import OpenDifferences, OpenRun, OpenSearch
from sag_tui.inspector.screens.base import POLL_SECONDS, Page, key
from sag_tui.inspector.widgets.pane import Note
from sag_tui.inspector.widgets.table import Column, Table
from sag_tui.text import NOT_A_BENCHMARK_SCORE, abbreviated, agent_name, won_of, world_name


def _name(run: Run) -> str:
    return run.name or (f"fork of {run.origin.run}" if run.origin else run.created_at[5:16].replace("T", " "))


def _won(run: Run, total: Totals, steered: int) -> str:
    return won_of(total.successes, total.episodes - total.unjudged, steered, marked=bool(run.caveats))


_COLUMNS: list[Column[tuple[Run, Totals, int]]] = [
    Column("run", lambda row: str(row[0].id), 4, lambda row: row[0].id),
    Column("name", lambda row: _name(row[0]), 12),
    Column("env", lambda row: world_name(row[0].settings.env), 8),
    Column("agent", lambda row: agent_name(row[0].settings)),
    Column("status", lambda row: row[0].status, 11),
    Column(
        "won",
        lambda row: _won(*row),
        9,
        lambda row: row[1].success_rate,
    ),
    Column("tokens", lambda row: abbreviated(row[1].tokens), 7, lambda row: row[1].tokens),
]


class RunsScreen(Page):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("slash", "search", "Search", "Find text in every run, and open the step that has it.", show=True),
        key("d", "compare", "Diff", "Choose this run, and then another to compare it with.", show=True),
    ]

    def __init__(self, store: Store, heading: str) -> None:
        super().__init__()
        self._store, self._heading = store, heading
        self._seen: object = None
        self._chosen: Run | None = None
        self._table = Table(_COLUMNS, "Runs", empty="There are no runs yet. Start an episode, or run `sag-tui eval`.")

    def compose(self) -> ComposeResult:
        yield Note(id="heading")
        yield self._table
        yield Note(id="status")
        yield self.footer()

    def on_mount(self) -> None:
        self.write_note("heading", (self._heading, "bold"))
        self.set_interval(POLL_SECONDS, self.on_screen_resume)

    def on_screen_resume(self) -> None:
        if self.is_active and self._seen != (seen := self._store.change_counter()):
            self._seen = seen
            self._table.fill(list(map(self._row, self._store.runs()[::-1])))
            marked = any(run.caveats for run, *_ in self._table.rows)
            self.write_note("status", (NOT_A_BENCHMARK_SCORE if marked else "", "muted"))

    def _row(self, run: Run) -> tuple[Run, Totals, int]:
        episodes = self._store.episodes(run.id)
        return run, totals(counted(episodes)), sum(episode.steered for episode in episodes)

    def on_table_chosen(self, event: Table.Chosen) -> None:
        self.app.post_message(OpenRun(self._store, event.row[0]))

    def action_search(self) -> None:
        self.app.post_message(OpenSearch(self._store))

    def action_compare(self) -> None:
        if not self._table.rows:
            return
        run = self._table.rows[self._table.cursor][0]
        if self._chosen is None or self._chosen.id == run.id:
            self._chosen = run
            self.tell(f"Now press d on the run to compare run {run.id} with.")
        else:
            self.app.post_message(OpenDifferences(self._store, self._chosen, run))
            self._chosen = None
