"""Plots in characters."""

from itertools import cycle
from string import ascii_letters

from rich.cells import cell_len, set_cell_size

from sag_tui.reporting.document import Plot, cost_ticks

_ROWS, _COLUMNS, _BAR, _LONGEST_LABEL = 10, 60, 30, 24
_SHARED = "#"


def text_plot(plot: Plot) -> list[str]:
    return _bars(plot) if plot.stages else _scatter(plot)


def _scatter(plot: Plot) -> list[str]:
    """Each run is a letter on a line that spans its interval."""
    ticks = cost_ticks(plot)
    grid = [[" "] * (_COLUMNS + 1) for _ in range(_ROWS + 1)]
    legend, letters = [], dict[tuple[int, int], str]()
    for series, letter in zip(plot.series, cycle(ascii_letters.swapcase())):
        (point,) = series.points
        row, column = round(point.rate * _ROWS), round(point.x / ticks[-1][0] * _COLUMNS)
        low, high = point.interval or (point.rate, point.rate)
        for spanned in range(round(low * _ROWS), round(high * _ROWS) + 1):
            grid[spanned][column] = "│"
        letters[row, column] = letters.get((row, column), "") + letter
        legend.append(f"{letter} {series.label}")
    for (row, column), here in letters.items():
        grid[row][column] = here if len(here) == 1 else _SHARED
        if len(here) > 1:
            legend.append(f"{_SHARED} at {row / _ROWS:.0%}: {', '.join(here)}")
    lines = [
        f"{f'{row / _ROWS:.0%} ┤' if row % 5 == 0 else '│':>6} {''.join(grid[row])}".rstrip()
        for row in range(_ROWS, -1, -1)
    ]
    gap = _COLUMNS // (len(ticks) - 1)
    axis = "     └─" + "┬".ljust(gap, "─") * (len(ticks) - 1) + "┬"
    scale = " " * 7 + "".join(label.ljust(gap) for _, label in ticks).rstrip()
    return [*lines, axis, scale, *(f"       {line}" for line in [plot.x_label, *_packed(legend)])]


def _packed(entries: list[str]) -> list[str]:
    lines = entries[:1]
    for entry in entries[1:]:
        if cell_len(lines[-1] + entry) + 3 <= _COLUMNS + 10:
            lines[-1] += f"   {entry}"
        else:
            lines.append(entry)
    return lines


def _bars(plot: Plot) -> list[str]:
    width = min(_LONGEST_LABEL, max(cell_len(series.label) for series in plot.series))
    lines = []
    for series in plot.series:
        if too_long := cell_len(series.label) > width:
            lines.append(series.label)
        for point in series.points:
            label = set_cell_size(series.label if point is series.points[0] and not too_long else "", width)
            bar = "━" * round(point.rate * _BAR)
            lines.append(f"{label}  {plot.stages[int(point.x)]:<7}  {bar:·<{_BAR}} {point.rate:4.0%}")
    return [*lines, f"{'':{width}}  by {plot.x_label}"]
