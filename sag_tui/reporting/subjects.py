"""The runs of a report: what each is called, and how to open it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from engine.analysis.run_data import Metrics
from engine.store import Store
from sag_tui.database import command_line
from sag_tui.reporting.cells import one_line
from sag_tui.reporting.document import Plot, Point, Series

# A table is often copied without the warnings, so a run's label carries their marks.
MARKS = {
    "not_a_benchmark": "*",
    "simulated_critic": "†",
}
MARKS |= dict.fromkeys(("unfinished", "errors", "fitted_on_these", "stopped_early"), "‡")


@dataclass(frozen=True)
class Subjects:
    store: Store
    findings: Metrics

    def __iter__(self) -> Iterator[tuple[str, Metrics]]:
        return ((self.label(run["run"]), run) for run in self.findings["runs"])

    @cached_property
    def groups(self) -> list[tuple[str, Metrics]]:
        """Each has its own figures and, for all that its seeds share, those of its first run."""
        runs = {run["run"]: run for run in self.findings["runs"]}
        return [(self._marked(one["name"], one["runs"]), runs[one["runs"][0]] | one) for one in self.findings["groups"]]

    @property
    def has_seeds(self) -> bool:
        return len(self.groups) < len(self.findings["runs"])

    @property
    def row(self) -> str:
        """What a row of groups is called."""
        return "method" if self.has_seeds else "run"

    @property
    def baseline(self) -> str | None:
        return None if (place := self.findings["baseline_group"]) is None else self.groups[place][0]

    def members(self, group: Metrics) -> list[Metrics]:
        return [run for run in self.findings["runs"] if run["run"] in group["runs"]]

    def label(self, run: int) -> str:
        stored = self.store.run(run)
        return self._marked(stored.name or f"{stored.settings.method} ({run})", [run])

    def _marked(self, name: str, runs: Sequence[int]) -> str:
        kinds = [warning["kind"] for warning in self.findings["warnings"] if set(runs) & set(warning["runs"])]
        return one_line(name) + "".join(sorted({MARKS.get(kind, "") for kind in kinds}))

    def parts(self, analysis: str, *, by_run: bool = False) -> Iterator[tuple[str, str, Metrics]]:
        """Each group's label, with the name and the figures of each part of an analysis that it has."""
        rows = self if by_run else self.groups
        return ((label, name, part) for label, one in rows for name, part in (one[analysis] or {}).items())

    def plot(
        self,
        title: str,
        x_label: str,
        points_of: Callable[[Metrics], list[Point]],
        stages: tuple[str, ...] = (),
        *,
        by_run: bool = False,
    ) -> list[Plot]:
        """A plot in a list, or an empty list if no group has a point."""
        rows = self if by_run else self.groups
        series = [Series(label, index, points_of(one)) for index, (label, one) in enumerate(rows)]
        drawn = [line for line in series if line.points]
        return [Plot(title, x_label, drawn, stages)] if drawn else []

    def replay(self, run: int, episode: int, step: int | None = None) -> str:
        return command_line(self.store.path, "replay", run, "--episode", episode, *(["--step", step] if step else []))
