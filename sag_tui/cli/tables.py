"""Run summaries as terminal tables."""

from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from engine.records import Run
from sag_tui.text import (
    NOT_A_BENCHMARK_SCORE,
    abbreviated,
    critic_name,
    dollars,
    duration,
    plural,
    printable,
    world_name,
)

Summary = dict[str, Any]


def metrics_table(run: Run, summary: Summary) -> Group:
    table = _table(["task type"], ["won", "rate", "score", "horizon", "steps", "critic", "tokens", "computed"])
    for task_type, totals in summary["by_task_type"].items():
        table.add_row(Text(printable(task_type)), *_metric_cells(totals))
    table.add_section()
    table.add_row("all", *_metric_cells(summary), style="bold")

    settings = run.settings
    title = f"Run {run.id}: {world_name(settings.env)} {settings.split}, {settings.method}"
    notes = ["Means an episode. Score is 100 x reward; horizon is the steps of those won."]
    if summary["model"]:
        title += f", {settings.model}, critic {critic_name(settings)}"
        notes.append(
            f"{duration(summary['seconds'])} of model time; {plural(summary['updates'], 'update')}"
            f" on {abbreviated(summary['training_tokens'])} training tokens."
        )
    if settings.hosted_critic:
        cost = "" if summary["cost"] is None else f" cost {dollars(summary['cost'])} and"
        notes.append(f"The hosted critic{cost} failed {plural(summary['critic_failures'], 'time')}.")
    if summary["estimated_calls"]:
        notes.append(f"The server gave no token counts for {plural(summary['estimated_calls'], 'call')}: estimated.")
    caveats = [Text(printable(caveat), "bold yellow") for caveat in run.caveats]
    return Group(Text(printable(title), "bold"), table, *caveats, Text("\n".join(notes), "dim"))


def runs_table(summaries: list[Summary]) -> Table:
    table = _table(["run", "name", "env", "agent", "status"], ["won", "critic", "tokens"])
    for summary in summaries:
        agent = " ".join([summary["method"], (summary["model"] or "").rstrip("/").rpartition("/")[2]])
        table.add_row(
            str(summary["run"]),
            Text(printable(summary["name"] or ""), overflow="fold"),
            Text(world_name(summary["env"])),
            Text(printable(agent) + (", simulated critic" if summary["critic_simulated"] else ""), overflow="fold"),
            summary["status"],
            f"{summary['successes']}/{summary['episodes']}{'*' if summary['caveats'] else ''}",
            abbreviated(summary["critic_calls"]),
            abbreviated(summary["tokens"]),
        )
    if any(summary["caveats"] for summary in summaries):
        table.caption, table.caption_justify = NOT_A_BENCHMARK_SCORE, "left"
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
        f"{totals['score']:.1f}",
        "-" if totals["horizon"] is None else f"{totals['horizon']:.1f}",
        f"{totals['steps'] / episodes:.1f}",
        f"{totals['critic_calls'] / episodes:.1f}",
        abbreviated(totals["tokens"] / episodes),
        abbreviated(totals["computed_tokens"] / episodes),
    ]
