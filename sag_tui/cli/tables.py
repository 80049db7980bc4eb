"""Run summaries as terminal tables."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from engine.core.method_table import find_method
from engine.core.records import Run
from engine.core.settings import Settings, flag
from sag_tui.text import (
    NOT_A_BENCHMARK_SCORE,
    abbreviated,
    agent_in_full,
    agent_name,
    dollars,
    duration,
    origin_words,
    pass_labels,
    plural,
    printable,
    race_words,
    won_of,
    world_name,
)

Summary = dict[str, Any]
_LONG_NAME = 17


def metrics_table(run: Run, summary: Summary) -> Group:
    rows = {name: _metric_cells(totals) for name, totals in [*summary["by_task_type"].items(), ("all", summary)]}
    # Where the reward is just success again, as on ALFWorld, its long type names need the room more.
    scored = not math.isclose(summary["score"], 100 * summary["success_rate"]) or run.settings.env == "webshop"
    wanted = {"score": scored, "critic": run.settings.has_critic, "invalid": summary["inadmissible"] == "wasted"}
    headings = [heading for heading in rows["all"] if wanted.get(heading, True)]
    table = _table(["task type"], headings)
    if max(map(len, rows)) > _LONG_NAME:
        table.padding = (0, 0, 0, 0)
    for name, cells in rows.items():
        if name == "all":
            table.add_section()
        table.add_row(Text(printable(name)), *map(cells.get, headings), style="bold" if name == "all" else None)

    settings = run.settings
    title = f"Run {run.id}: {world_name(settings.env)} {settings.split}, {agent_in_full(settings)}"
    notes = ["Horizon is the mean steps of the episodes won; the rest are means over all."]
    notes.append("Score is 100 times the last reward. Computed tokens are those really put through a model.")
    if summary["model"]:
        speed = f", at {summary['tokens_per_pass']:.1f} tokens per forward pass" if summary["tokens_per_pass"] else ""
        notes.append(
            f"{duration(summary['seconds'])} of model time{speed}; {plural(summary['updates'], 'update')}"
            f" on {abbreviated(summary['training_tokens'])} training tokens."
        )
    notes += _method_notes(run, summary)
    if summary["errors"]:
        notes.append(f"{plural(summary['errors'], 'episode')} ended in an error, and count as failed.")
    if settings.hosted_roles == ["critic"]:
        cost = "" if summary["cost"] is None else f" cost {dollars(summary['cost'])} and"
        notes.append(f"The hosted critic{cost} failed {plural(summary['critic_failures'], 'time')}.")
    elif settings.hosted_roles:
        if summary["cost"] is not None:
            notes.append(f"The hosted {' and '.join(settings.hosted_roles)} cost {dollars(summary['cost'])}.")
        if summary["critic_failures"]:
            notes.append(f"The hosted critic failed {plural(summary['critic_failures'], 'time')}.")
    if summary["estimated_calls"]:
        notes.append(f"The server gave no token counts for {plural(summary['estimated_calls'], 'call')}: estimated.")
    caveats = [Text(printable(caveat), "bold yellow") for caveat in [*run.caveats, *run.notices]]
    passes = [Text(pass_labels(summary["pass_at"]), "bold")] if settings.attempts > 1 else []
    passes += [Text(race_words(summary["against"], len(run.tasks)), "bold")] if summary["against"] else []
    return Group(Text(printable(title), "bold"), table, *passes, *caveats, Text("\n".join(notes), "dim"))


def _method_notes(run: Run, summary: Summary) -> list[str]:
    settings, notes = run.settings, []
    if settings.attempts > 1:
        notes.append(f"The rate is pass@{settings.attempts}. Horizon counts the winning attempt; the rest count all.")
    if summary["inadmissible"] == "wasted":
        notes.append("Invalid is the share of steps whose command was not admissible.")
    if prepared := summary["preparation"]:
        work = f"{plural(prepared['updates'], 'update')} on {plural(prepared['transitions'], 'step')}"
        notes.append(
            f"Preparation, counted apart: {work} of run {settings.experience} in {duration(prepared['seconds'])}."
        )
    elif "examples" in find_method(settings.method).options:
        source = f"run {settings.experience}, frozen" if settings.experience else "this run's earlier successes"
        notes.append(f"Examples came from {source}.")
    if summary["embedded_tokens"]:
        notes.append(f"Embeddings, counted apart: {abbreviated(summary['embedded_tokens'])} tokens.")
    return notes


def runs_table(runs: list[Run], summaries: list[Summary]) -> Table:
    table = _table(["run", "name", "env", "agent", "status"], ["won", "critic", "tokens"])
    for run, summary in zip(runs, summaries, strict=True):
        table.add_row(
            str(summary["run"]),
            Text(printable(", ".join(filter(None, [run.name, origin_words(run.origin)]))), overflow="fold"),
            Text(world_name(summary["env"])),
            Text(agent_name(run.settings), overflow="fold"),
            summary["status"],
            won_of(
                summary["successes"],
                summary["episodes"] - summary["unjudged"],
                summary["steered_episodes"],
                marked=bool(summary["caveats"]),
            ),
            abbreviated(summary["critic_calls"]),
            abbreviated(summary["tokens"]),
        )
    marked = [NOT_A_BENCHMARK_SCORE] * any(summary["caveats"] for summary in summaries)
    table.caption, table.caption_justify = (
        "\n".join([*marked, "Critic calls and tokens are each run's totals."]),
        "left",
    )
    return table


def plain_table(words: list[str], figures: list[str], rows: Iterable[Sequence[str]]) -> Table:
    table = _table(words, figures)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def _table(words: list[str], figures: list[str]) -> Table:
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in words:
        table.add_column(heading, overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _metric_cells(totals: Summary) -> dict[str, str]:
    episodes = max(1, totals["episodes"])
    return {
        "won": f"{totals['successes']}/{totals['episodes']}",
        "rate": f"{totals['success_rate']:.0%}",
        "score": f"{totals['score']:.1f}",
        "horizon": "-" if totals["horizon"] is None else f"{totals['horizon']:.1f}",
        "steps": f"{totals['steps'] / episodes:.1f}",
        "critic": f"{totals['critic_calls'] / episodes:.1f}",
        "invalid": f"{totals['invalid_rate'] or 0:.0%}",
        "tokens": abbreviated(totals["tokens"] / episodes),
        "computed": abbreviated(totals["computed_tokens"] / episodes),
    }


def settings_table(settings: dict[str, dict[str, Any]]) -> Table:
    """Those that some layer above the defaults gave."""
    table = Table("option", "value", "from", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, found in settings.items():
        if found["source"] != "default" and Settings.model_fields[name].description:
            value = "the starter's" if name == "model" and found["value"] is None else found["value"]
            words = ", ".join(value) if isinstance(value, list) else "none" if value is None else str(value)
            table.add_row(flag(name), Text(printable(words), overflow="fold"), found["source"])
    return table
