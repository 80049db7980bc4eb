"""Run summaries as terminal tables."""

from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from engine.records import Run
from sag_tui.text import abbreviated, critic_name, duration, plural, printable

Summary = dict[str, Any]


def metrics_table(run: Run, summary: Summary) -> Group:
    table = _table(["task type"], ["won", "rate", "horizon", "steps", "critic", "tokens", "computed"])
    for task_type, totals in summary["by_task_type"].items():
        table.add_row(Text(printable(task_type)), *_metric_cells(totals))
    table.add_section()
    table.add_row("all", *_metric_cells(summary), style="bold")

    settings = run.settings
    title = f"Run {run.id}: {settings.env} {settings.split}, {settings.method}"
    notes = ["Horizon is the mean steps of the episodes won; the rest are means over all."]
    if summary["model"]:
        title += f", {settings.model}, critic {critic_name(settings)}"
        notes.append(
            f"{duration(summary['seconds'])} of model time; {plural(summary['updates'], 'update')}"
            f" on {abbreviated(summary['training_tokens'])} training tokens."
        )
    return Group(Text(printable(title), "bold"), table, Text("\n".join(notes), "dim"))


def runs_table(summaries: list[Summary]) -> Table:
    table = _table(["run", "name", "env", "agent", "status"], ["won", "critic", "tokens"])
    for summary in summaries:
        agent = " ".join([summary["method"], (summary["model"] or "").rstrip("/").rpartition("/")[2]])
        table.add_row(
            str(summary["run"]),
            Text(printable(summary["name"] or ""), overflow="fold"),
            summary["env"],
            Text(printable(agent) + (", simulated critic" if summary["critic_simulated"] else ""), overflow="fold"),
            summary["status"],
            f"{summary['successes']}/{summary['episodes']}",
            abbreviated(summary["critic_calls"]),
            abbreviated(summary["tokens"]),
        )
    return table


def _table(words: list[str], figures: list[str]) -> Table:
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in words:
        table.add_column(heading, overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _metric_cells(totals: Summary) -> list[str]:
    episodes = max(1, totals["episodes"])
    return [
        f"{totals['successes']}/{totals['episodes']}",
        f"{totals['success_rate']:.0%}",
        "-" if totals["horizon"] is None else f"{totals['horizon']:.1f}",
        f"{totals['steps'] / episodes:.1f}",
        f"{totals['critic_calls'] / episodes:.1f}",
        abbreviated(totals["tokens"] / episodes),
        abbreviated(totals["computed_tokens"] / episodes),
    ]
