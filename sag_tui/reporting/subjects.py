"""The runs of a report: what each is called, and how to open it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from engine.analysis.run_data import Metrics
from engine.store import Store
from sag_tui.database import command_line
from sag_tui.reporting.cells import one_line
from sag_tui.reporting.document import Plot, Point, Series

# A table is often copied without the warnings, so a run's label carries their marks.
MARKS = {"not_a_benchmark": "*", "simulated_critic": "†", "unfinished": "‡", "errors": "‡", "fitted_on_these": "‡"}


@dataclass(frozen=True)
class Subjects:
    store: Store
    findings: Metrics

    def __iter__(self) -> Iterator[tuple[str, Metrics]]:
        return ((self.label(run["run"]), run) for run in self.findings["runs"])

    def label(self, run: int) -> str:
        stored = self.store.run(run)
        kinds = [warning["kind"] for warning in self.findings["warnings"] if run in warning["runs"]]
        marks = "".join(sorted({MARKS.get(kind, "") for kind in kinds}))
        return one_line(stored.name or f"{stored.settings.method} ({run})") + marks

    def parts(self, analysis: str) -> Iterator[tuple[str, str, Metrics]]:
        """Each run's label, with the name and the figures of each part of an analysis that it has."""
        return ((label, name, part) for label, run in self for name, part in (run[analysis] or {}).items())

    def plot(
        self, title: str, x_label: str, points_of: Callable[[Metrics], list[Point]], stages: tuple[str, ...] = ()
    ) -> list[Plot]:
        """A plot in a list, or an empty list if no run has a point."""
        series = [Series(label, index, points_of(run)) for index, (label, run) in enumerate(self)]
        drawn = [line for line in series if line.points]
        return [Plot(title, x_label, drawn, stages)] if drawn else []

    def replay(self, run: int, episode: int, step: int | None = None) -> str:
        return command_line(self.store.path, "replay", run, "--episode", episode, *(["--step", step] if step else []))
