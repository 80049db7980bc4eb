"""How a run went, over its episodes and over its adapter's versions."""

from collections.abc import Callable, Sequence
from math import ceil
from statistics import fmean

from engine.analysis.run_data import Metrics
from engine.core.records import EpisodeSummary, Update
from sag_tui.inspector.lines import Line, Span, column

_LABEL_WIDTH = 18
Measure = Callable[[EpisodeSummary], float | None]
_LABEL_WIDTH, _COLUMN_WIDTH = 17, 9
_ROWS = {"adapter": "human bold", "last loss": "", "won": "good", "calls an episode": "critic"}


def progress_lines(
    episodes: Sequence[EpisodeSummary], updates: Sequence[Update], width: int, height: int, *, gated: bool
) -> list[Line]:
    """Three plots over one axis. Where episodes outnumber columns, a column is the mean of several."""
    if not episodes:
        return [[("No episode has finished unsteered yet.", "muted")]]
    room = max(1, width - _LABEL_WIDTH)
    size, cells = ceil(len(episodes) / room), max(1, min(4, room // len(episodes)))
    groups = [episodes[start : start + size] for start in range(0, len(episodes), size)]

    def plot(name: str, measure: Measure, tone: str, top: float | None = None) -> list[Line]:
        samples = [[value for value in map(measure, group) if value is not None] for group in groups]
        means = [fmean(values) if values else None for values in samples]
        top = top or max(1, *(ceil(mean or 0) for mean in means))
        rows = max(1, (height - 1) // 3)
        columns = [[" "] * rows if mean is None else column(mean / top, rows) for mean in means]
        labels = [f"{name} 0-{top}", *[""] * (rows - 1)]
        return [
            [(label.ljust(_LABEL_WIDTH), ""), ("".join(blocks[row] * cells for blocks in columns), tone)]
            for row, label in enumerate(labels)
        ]

    starts = [group[0].number for group in groups]
    marked = {sum(start <= update.after_episode for start in starts) - 1 for update in updates}
    # An update that followed only steered episodes comes before the first column.
    axis: list[Span] = [("▲ update".ljust(_LABEL_WIDTH - 1), "muted"), ("▲" if -1 in marked else " ", "human")]
    axis += [("▲".rjust(cells, "─"), "human") if at in marked else ("─" * cells, "faint") for at in range(len(groups))]
    if gated:
        second = plot("critic calls", lambda episode: episode.critic_calls, "critic")
        third = plot("ambiguity", lambda episode: episode.mean_gate_score, "actor", 2)
    else:
        second = plot("steps", lambda episode: episode.steps, "actor")
        third = plot("invalid", lambda episode: episode.invalid_actions, "bad")
    return [
        *plot(
            "success", lambda episode: None if episode.ending == "unknown" else episode.ending == "success", "good", 1
        ),
        *second,
        *third,
        axis,
    ]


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
