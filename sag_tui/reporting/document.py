"""What a report says, apart from how it looks. Every string is plain text, which a format must escape."""

import math
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[dict[str, str]]
    """Cells by heading. There is at least one row."""
    words: int = 1
    """How many columns name the row. The others hold figures."""
    note: str = ""
    commands: tuple[str, ...] = ()
    """The headings of the columns that hold shell commands."""
    name: str = ""
    """What `--table` calls it."""

    @property
    def headings(self) -> list[str]:
        return list(self.rows[0])

    def is_figure(self, heading: str) -> bool:
        return heading not in self.commands and self.headings.index(heading) >= self.words

    def shortened(self, limit: int) -> "Table":
        """For a format that cannot scroll or fold a long list of commands."""
        if not self.commands or len(self.rows) <= limit:
            return self
        note = f"The first {limit} of {len(self.rows)}: Markdown, HTML and JSON have them all. {self.note}"
        return replace(self, rows=self.rows[:limit], note=note.strip())


@dataclass(frozen=True)
class Point:
    x: float
    rate: float
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Series:
    label: str
    index: int
    """The run's place in the report, which keeps its colour the same in every plot."""
    points: list[Point]


@dataclass(frozen=True)
class Plot:
    """Rates from 0 to 1. With `stages`, a point's x is the index of its stage; without, a series is one point."""

    title: str
    x_label: str
    series: list[Series]
    stages: tuple[str, ...] = ()
    from_never_to_always: bool = False
    """Whether x is a share of the steps."""
    chord: tuple[float, float] | None = None
    """The rates at never and at always, between which a gate that asks at random would lie."""


@dataclass(frozen=True)
class Section:
    title: str
    tables: list[Table]
    plots: list[Plot] = field(default_factory=list)


@dataclass(frozen=True)
class Document:
    title: str
    answer: list[str]
    warnings: list[str]
    sections: list[Section]
    findings: dict[str, Any]
    """The unrounded figures, for the formats that programs read."""


def cost_ticks(plot: Plot) -> list[tuple[float, str]]:
    """Places and labels, from 0 to beyond the dearest point."""
    if plot.from_never_to_always:
        return [(0, "never"), (0.25, "25%"), (0.5, "50%"), (0.75, "75%"), (1, "always")]
    most = 1.05 * max(point.x for series in plot.series for point in series.points) or 1
    power = 10.0 ** math.floor(math.log10(most / 5))
    step = next(power * multiple for multiple in (1, 2, 5, 10, 20) if 5 * power * multiple >= most)
    unit, suffix = (1e6, "M") if most >= 1e6 else (1e3, "k") if most >= 1e3 else (1, "")
    places = [index * step for index in range(math.ceil(most / step) + 1)]
    return [(place, f"{place / unit:g}{suffix if place else ''}") for place in places]
