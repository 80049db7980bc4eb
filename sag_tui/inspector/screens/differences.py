"""Two runs: what differs between them, and their common tasks."""

from typing import Any

from textual.app import ComposeResult

from engine.analysis.differences import differences
from engine.core.records import Run
from engine.store import Store
from sag_tui.inspector.lines import Line, fit
from sag_tui.inspector.navigation import OpenComparison
from sag_tui.inspector.screens.base import Page
from sag_tui.inspector.widgets.pane import Note, Pane
from sag_tui.inspector.widgets.table import Column, Table
from sag_tui.text import differing_values, outcome_word, tasks_in_common

Task = dict[str, Any]


class DifferencesScreen(Page):
    AUTO_FOCUS = "Table"

    def __init__(self, store: Store, a: Run, b: Run) -> None:
        super().__init__()
        self._store, self._runs, self._found = store, {"a": a, "b": b}, differences(store, a, b)
        self._values = differing_values(self._found)
        columns: list[Column[Task]] = [
            Column("task", lambda task: task["goal"]),
            Column(f"run {a.id}", lambda task: outcome_word(task["a"]["ending"]), 10),
            Column(f"run {b.id}", lambda task: outcome_word(task["b"]["ending"]), 10),
            Column("part at", _parting, 8, lambda task: (task["first_difference"] is None, task["first_difference"])),
        ]
        self._table = Table(columns, "Common tasks, flipped first", empty="They have finished no task in common.")

    def compose(self) -> ComposeResult:
        yield Note(id="heading")
        yield Pane("What differs", id="values")
        yield self._table
        yield Note(id="status")
        yield self.footer()

    def on_mount(self) -> None:
        a, b = (" ".join(filter(None, [str(run.id), run.name])) for run in self._runs.values())
        self.write_note("heading", (f"Run {a} against run {b}", "bold"))
        self.write_note("status", (tasks_in_common(self._found["tasks"]), ""), "enter opens both")
        values = self.query_one("#values", Pane)
        values.styles.height = 2 + max(1, min(len(self._values), self.app.size.height // 4))
        values.show(self._value_lines)
        self._table.fill(self._found["tasks"])

    def on_table_chosen(self, event: Table.Chosen) -> None:
        step = event.row["first_difference"]
        sides = [
            (run.name or f"Run {run.id}", self._store.episode(run.id, event.row[side]["episode"]))
            for side, run in self._runs.items()
        ]
        remark = "Their actions are the same." if step is None else f"They part at step {step}."
        self.app.post_message(OpenComparison(sides, step or 0, remark))

    def _value_lines(self, width: int, height: int) -> list[Line]:
        names = min(width // 3, max((len(name) for name, *_ in self._values), default=0)) + 2
        each = (width - names) // 2
        lines: list[Line] = [
            [(fit(name, names), "muted"), (fit(a, each - 1) + " ", "actor"), (fit(b, each), "critic")]
            for name, a, b in self._values
        ]
        return lines or [[("Their settings, versions and data are the same.", "muted")]]


def _parting(task: Task) -> str:
    return "-" if task["first_difference"] is None else f"step {task['first_difference']}"
