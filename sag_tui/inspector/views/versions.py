"""Loss, success and critic calls, for each version of a run's adapter."""

from collections.abc import Sequence
from math import ceil

from engine.analysis.run_data import Metrics
from sag_tui.inspector.lines import Line

_LABEL_WIDTH, _COLUMN_WIDTH = 17, 9
_ROWS = {"adapter": "human bold", "last loss": "", "won": "good", "calls an episode": "critic"}


def version_lines(versions: Sequence[Metrics], width: int, *, gated: bool) -> list[Line]:
    """A column a version. Where versions outnumber columns, a column pools several."""
    size = max(1, ceil(len(versions) / max(1, (width - _LABEL_WIDTH) // _COLUMN_WIDTH)))
    columns = [_cells(versions[start : start + size]) for start in range(0, len(versions), size)]
    lines: list[Line] = [
        [(label.ljust(_LABEL_WIDTH), ""), ("".join(cells[row].rjust(_COLUMN_WIDTH) for cells in columns), tone)]
        for row, (label, tone) in enumerate(_ROWS.items())
    ]
    return lines if gated else lines[:-1]


def _cells(versions: Sequence[Metrics]) -> tuple[str, str, str, str]:
    first, last = versions[0], versions[-1]
    episodes, won, calls = (sum(part[name] for part in versions) for name in ("episodes", "successes", "critic_calls"))
    return (
        str(last["version"]) if first is last else f"{first['version']}-{last['version']}",
        "diverged" if last["diverged"] else "-" if last["last_loss"] is None else f"{last['last_loss']:.3f}",
        f"{won}/{episodes}" if episodes else "-",
        f"{calls / episodes:.2f}" if episodes else "-",
    )
