"""Figures as the text of a table's cells."""

from collections.abc import Callable, Iterable

from engine.analysis.run_data import Metrics
from engine.analysis.statistics import ratio
from envs.paths import without_home
from sag_tui.reporting.document import Table
from sag_tui.text import abbreviated, printable

MISSING = "-"
Cells = dict[str, str]


def shown(value: float | None, form: str | Callable[[float], str]) -> str:
    if value is None:
        return MISSING
    return format(value, form) if isinstance(form, str) else form(value)


def per_episode(totals: Metrics, name: str) -> float | None:
    return ratio(totals[name], totals["episodes"])


def success_cells(totals: Metrics) -> Cells:
    low, high = totals["success_interval"]
    return {
        "won": f"{totals['successes']}/{totals['episodes']}",
        "success": shown(per_episode(totals, "successes"), ".1%"),
        "95% CI": f"{100 * low:.1f}-{100 * high:.1f}" if totals["episodes"] else MISSING,
    }


def points(share: float) -> str:
    return f"{100 * share:+z.1f} pts"


def comparison_cells(group: Metrics) -> Cells:
    p = shown(group["p_value"], lambda p: "<0.001" if p < 0.001 else f"{p:.3f}")
    return {"difference": shown(group["difference"], points), "p": p}


def part_cells(totals: Metrics) -> Cells:
    """For some of a run's episodes."""
    return success_cells(totals) | {
        "horizon": shown(totals["horizon"], ".1f"),
        "critic": shown(per_episode(totals, "critic_calls"), ".2f"),
        "tokens": shown(per_episode(totals, "tokens"), abbreviated),
    }


def one_line(text: str) -> str:
    return " ".join(without_home(printable(text)).split())


def table(
    name: str, title: str, rows: Iterable[Cells], *, words: int = 1, note: str = "", commands: tuple[str, ...] = ()
) -> list[Table]:
    """A table without its empty columns, in a list; or an empty list if there are no rows."""
    listed = list(rows)
    if not listed:
        return []
    kept = [heading for heading in listed[0] if any(row[heading] != MISSING for row in listed)]
    words = sum(heading in kept for heading in list(listed[0])[:words])
    cells = [{heading: one_line(row[heading]) for heading in kept} for row in listed]
    return [Table(title, cells, words, note, commands, name)]
