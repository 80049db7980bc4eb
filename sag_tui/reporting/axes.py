"""Round numbers for a plot's axis."""

import math

from sag_tui.reporting.document import Plot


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
