"""Plots, drawn by matplotlib. The colours are mid-tones, which read on light and dark pages alike."""

import io
import re
import warnings
from collections.abc import Sequence
from textwrap import fill
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sag_tui.reporting.document import Plot, cost_ticks

_INK = "#737b85"
_COLOURS = ("#2f7fe0", "#d2661a", "#1f9658", "#a866dc", "#dd4a6a", "#1592a3", "#a0810c", "#7a7fb8")
# One more than the colours, so that no pair comes twice in 72 series.
_MARKERS = "osD^vP*Xp"
_INCHES, _LINE_INCHES, _LETTERS_A_PLOT = (4.6, 3.3), 0.19, 74
_UNDATED: dict[str, Any] = {
    "svg": dict.fromkeys(("Date", "Creator", "Format", "Type")),
    "pdf": {"CreationDate": None},
    "png": {},
}
# Text stays text, and dollar signs in a run's name start no formula. Publishers refuse the default's Type 3 fonts.
_STYLE: dict[Any, Any] = {"svg.fonttype": "none", "text.parse_math": False, "pdf.fonttype": 42, "font.size": 9}
_STYLE |= {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}
_INKED = ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color", "grid.color")


def picture(plots: Sequence[Plot], form: str, notes: Sequence[str] = ()) -> bytes:
    """The plots side by side, over one legend and any notes, as svg, pdf or png."""
    style = _STYLE | dict.fromkeys(_INKED, _INK if form == "svg" else "black") | {"svg.hashsalt": plots[0].title}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((_INCHES[0] * len(plots), _INCHES[1]), layout="constrained")
        entries: dict[tuple[int, str], Any] = {}
        for axes, plot in zip(figure.subplots(1, len(plots), squeeze=False)[0], plots, strict=True):
            entries |= _draw(axes, plot)
        columns = max(1, _LETTERS_A_PLOT * len(plots) // (8 + max(len(label) for _, label in entries)))
        handles, labels = zip(*((entries[key], key[1]) for key in sorted(entries)), strict=True)
        figure.legend(handles, labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns)
        below = (-(-len(labels) // columns) + 1.5) * _LINE_INCHES / _INCHES[1]
        text = "\n".join(fill(note, _LETTERS_A_PLOT * len(plots)) for note in notes)
        figure.text(0.01, -below, text, va="top", fontsize=8)
        options = {"bbox_inches": "tight", "dpi": 200, "transparent": form == "svg", "metadata": _UNDATED[form]}
        figure.savefig(drawn := io.BytesIO(), format=form, **options)
    return drawn.getvalue()


def svg_element(plots: Sequence[Plot], notes: Sequence[str] = (), *, inline: bool = False) -> str:
    """`inline` is for a page, whose own colour the text then takes."""
    svg = picture(plots, "svg", notes).decode()
    svg = svg[svg.index("<svg") :]
    if not inline:
        return svg
    # The style is for every element of the page, and the ids of groups would recur in each plot.
    return re.sub(r'<style.*?</style>|(?<=<g) id="[^"]*"', "", svg, flags=re.DOTALL).replace(_INK, "currentColor")


def _draw(axes: Axes, plot: Plot) -> dict[tuple[int, str], Any]:
    """Returns the legend's entries."""
    axes.set(title=plot.title, xlabel=plot.x_label, ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", alpha=0.2)
    ticks, labels = zip(*(enumerate(plot.stages) if plot.stages else cost_ticks(plot)), strict=True)
    margin = 0.5 if plot.stages else 0.03 * ticks[-1]
    axes.set(xticks=ticks, xticklabels=labels, xlim=(-margin, ticks[-1] + margin))
    if plot.chord:
        axes.plot((0, 1), plot.chord, color=_COLOURS[-1], dashes=(4, 4), linewidth=0.8)
    entries = {}
    for place, series in enumerate(plot.series):
        # Runs stand side by side within a stage, so that their bars can be told apart.
        aside = (place - (len(plot.series) - 1) / 2) * min(0.06, 0.5 / len(plot.series)) if plot.stages else 0
        places, rates = [point.x + aside for point in series.points], [point.rate for point in series.points]
        colour, marker = _COLOURS[series.index % len(_COLOURS)], _MARKERS[series.index % len(_MARKERS)]
        lows, highs = zip(*(point.interval or (point.rate, point.rate) for point in series.points), strict=True)
        axes.vlines(places, lows, highs, colors=colour, linewidth=1, alpha=0.6)
        line = "-" if plot.stages else ""
        (entries[series.index, series.label],) = axes.plot(places, rates, marker + line, color=colour, clip_on=False)
    return entries
