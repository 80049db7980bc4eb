"""Plots as SVG. The colours are mid-tones on no background, so they read on light and dark pages alike.

They are drawn here because matplotlib's text cannot take the page's colour, and it does not keep labels apart.
"""

from collections.abc import Iterator
from html import escape
from itertools import chain
from typing import NamedTuple

from rich.cells import cell_len

from sag_tui.reporting.document import Plot, Point, Series, cost_ticks

WIDTH = 460
INK = "#737b85"
_COLOURS = ("#2f7fe0", "#d2661a", "#1f9658", "#a866dc", "#dd4a6a", "#1592a3", "#a0810c", "#7a7fb8")
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, WIDTH - 16, 44, 274
_LINE, _LETTER = 16, 7.4
_BELOW_AXIS = _BOTTOM + 46


class _Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overlap(self, other: "_Box") -> float:
        across = min(self.right, other.right) - max(self.left, other.left)
        return max(0, across) * max(0, min(self.bottom, other.bottom) - max(self.top, other.top))


def tag(name: str, content: str = "", **attributes: str | float) -> str:
    """An element around content that is already escaped."""
    values = {key: f"{value:.1f}" if isinstance(value, float) else str(value) for key, value in attributes.items()}
    written = "".join(f' {key.replace("_", "-")}="{escape(value)}"' for key, value in values.items())
    return f"<{name}{written}>{content}</{name}>"


def text(words: str, x: float, y: float, **attributes: str | float) -> str:
    return tag("text", escape(words), x=x, y=y, **attributes)


def picture(title: str, content: str, width: int, height: int, **attributes: str) -> str:
    """Text takes the colour of the page that holds the picture inline."""
    return tag(
        "svg",
        tag("title", escape(title)) + content,
        viewBox=f"0 0 {width} {height}",
        width=width,
        height=height,
        role="img",
        fill="currentColor",
        font_family="system-ui, Helvetica, Arial, sans-serif",
        font_size=12,
        **attributes,
    )


def draw(plot: Plot) -> tuple[str, int]:
    """A plot's elements, and their height."""
    if not plot.stages:
        ticks = cost_ticks(plot)
        scale = (_RIGHT - _LEFT - 12) / ticks[-1][0]
        frame = _frame(plot, [(_LEFT + 12 + place * scale, label) for place, label in ticks])
        spots = [(series, _LEFT + 12 + series.points[0].x * scale) for series in plot.series]
        if plot.chord:
            chord = f"M{_LEFT + 12} {_y(plot.chord[0]):.1f}L{_RIGHT} {_y(plot.chord[1]):.1f}"
            frame = chain(frame, [tag("path", d=chord, stroke=INK, stroke_dasharray="4 4")])
        return "\n".join([*frame, *_labelled_points(spots)]), _BELOW_AXIS
    band = (_RIGHT - _LEFT) / len(plot.stages)
    centres = [_LEFT + (index + 0.5) * band for index in range(len(plot.stages))]
    legend, height = _legend(plot)
    frame = _frame(plot, list(zip(centres, plot.stages, strict=True)))
    return "\n".join([*frame, *_lines(plot, centres, band), *legend]), height


def _y(rate: float) -> float:
    return _BOTTOM - rate * (_BOTTOM - _TOP)


def _colour(series: Series) -> str:
    return _COLOURS[series.index % len(_COLOURS)]


def _frame(plot: Plot, ticks: list[tuple[float, str]]) -> Iterator[str]:
    yield text(plot.title, 4, 18, font_size=14, font_weight=600)
    for rate in (0, 0.25, 0.5, 0.75, 1):
        yield tag("path", d=f"M{_LEFT} {_y(rate)}H{_RIGHT}", stroke=INK, stroke_opacity=0.2 if rate else 0.8)
        yield text(f"{rate:.0%}", _LEFT - 7, _y(rate) + 4, text_anchor="end")
    for x, label in ticks:
        yield tag("path", d=f"M{x:.1f} {_BOTTOM}v4", stroke=INK)
        yield text(label, min(x, WIDTH - _LETTER * len(label) / 2), _BOTTOM + 18, text_anchor="middle")
    yield text(plot.x_label, (_LEFT + _RIGHT) / 2, _BOTTOM + 37, text_anchor="middle")


def _marker(series: Series, point: Point, x: float) -> Iterator[str]:
    if point.interval:
        low, high = map(_y, point.interval)
        bar = f"M{x - 3:.1f} {low:.1f}h6m-3 0V{high:.1f}m-3 0h6"
        yield tag("path", d=bar, fill="none", stroke=_colour(series), stroke_width=1.4, stroke_opacity=0.6)
    hover = tag("title", escape(f"{series.label}: {point.rate:.1%}"))
    yield tag("circle", hover, cx=x, cy=_y(point.rate), r=4, fill=_colour(series))


def _labelled_points(spots: list[tuple[Series, float]]) -> Iterator[str]:
    """Each label takes the nearest place that covers no bar and no earlier label, or else the one that covers least."""
    taken = []
    for series, x in spots:
        (point,) = series.points
        low, high = point.interval or (point.rate, point.rate)
        taken.append(_Box(x - 5, _y(high) - 2, x + 5, _y(low) + 2))
        yield from _marker(series, point, x)
    for series, x in spots:
        y, width = _y(series.points[0].rate), _LETTER * cell_len(series.label)
        places = [
            (_Box(left, y + rise - 7, left + width, y + rise + 7), abs(rise) + gap)
            for rise in (0, -14, 14, -28, 28, -42, 42, -56, 56)
            for gap in (8, 22, 36)
            for left in (x + gap, x - gap - width)
        ]
        room = _Box(_LEFT, _TOP - 14, WIDTH - 4, _BOTTOM)
        box, distance = min(
            places,
            key=lambda place: place[1] + sum(map(place[0].overlap, taken)) - place[0].overlap(room),
        )
        taken.append(box)
        edge, anchor = (box.left, "start") if box.left > x else (box.right, "end")
        if distance > 8:
            leader = f"M{x:.1f} {y:.1f}L{edge + (-2 if box.left > x else 2):.1f} {box.top + 7:.1f}"
            yield tag("path", d=leader, stroke=_colour(series), stroke_dasharray="1 2")
        yield text(series.label, edge, box.bottom - 3, fill=_colour(series), font_weight=600, text_anchor=anchor)


def _lines(plot: Plot, centres: list[float], band: float) -> Iterator[str]:
    """Runs stand side by side within a stage, so that their bars can be told apart."""
    gap = min(9, 0.6 * band / len(plot.series))
    for place, series in enumerate(plot.series):
        aside = (place - (len(plot.series) - 1) / 2) * gap
        spots = [(point, centres[int(point.x)] + aside) for point in series.points]
        path = " ".join(f"{x:.1f},{_y(point.rate):.1f}" for point, x in spots)
        yield tag("polyline", points=path, fill="none", stroke=_colour(series), stroke_width=2)
        for point, x in spots:
            yield from _marker(series, point, x)


def _legend(plot: Plot) -> tuple[list[str], int]:
    entries, x, y = [], float(_LEFT), _BELOW_AXIS + 12
    for series in plot.series:
        width = 22 + _LETTER * cell_len(series.label)
        if x > _LEFT and x + width > WIDTH:
            x, y = _LEFT, y + _LINE
        entries += [tag("circle", cx=x + 4, cy=y - 4, r=4, fill=_colour(series)), text(series.label, x + 12, y)]
        x += width
    return entries, y + 8
