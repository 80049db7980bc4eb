"""From stored runs to a document."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from engine.analysis.findings import analyse
from engine.analysis.run_data import Metrics
from engine.store import Store
from envs.paths import without_home
from sag_tui.reporting.answer import answer
from sag_tui.reporting.cells import one_line
from sag_tui.reporting.comparisons import paired
from sag_tui.reporting.document import Document, Section
from sag_tui.reporting.gating import gate
from sag_tui.reporting.learning import learning
from sag_tui.reporting.outcomes import by_task, lost, results, setups
from sag_tui.reporting.subjects import MARKS, Subjects
from sag_tui.reporting.thresholds import choosing
from sag_tui.text import plural, world_name

_FEWEST_STEPS, _FEWEST_CALLS = 50, 10
# What at least one run must have for a table to say anything.
_NEEDS: dict[str, Callable[[Metrics], object]] = {
    # It repeats the results in fewer columns.
    "paper": lambda run: False,
    "types": lambda run: len(run["by_task_type"]) > 1,
    "payoff": lambda run: (run["critic_payoff"] or {}).get("against"),
    "critic": lambda run: run["critic_calls"] >= _FEWEST_CALLS,
    **dict.fromkeys(("caught", "ambiguity", "tau"), lambda run: run["steps"] >= _FEWEST_STEPS),
}
_A_ROW_A_RUN = {"flips", "adapters", "payoff", "signal", "caught", "critic", "ambiguity", "mistakes", "tau", "setup"}


def compose(
    store: Store, runs: Sequence[str | int], *, baseline: str | int | None = None, reference: str | int | None = None
) -> Document:
    findings = without_home(analyse(store, runs, baseline=baseline, reference=reference))
    subjects = Subjects(store, findings)
    worlds = dict.fromkeys(f"{world_name(run['env'])} {run['split']}" for run in findings["runs"])
    sections = [section(subjects) for section in (results, paired, by_task, lost, learning, gate, choosing, setups)]
    return Document(
        title=one_line(f"{plural(len(findings['runs']), 'run')} on {', '.join(worlds)}"),
        answer=list(map(one_line, answer(subjects))),
        warnings=[one_line(f"{MARKS.get(it['kind'], '')} {it['message']}") for it in findings["warnings"]],
        sections=[section for section in sections if section.tables],
        findings=findings,
    )


def well_supported(document: Document) -> Document:
    """Without the tables that rest on too little, the plots of one point, and in a study each seed's details.

    `--table` and JSON still have them.
    """
    thin = {name for name, has in _NEEDS.items() if not any(map(has, document.findings["runs"]))}
    if 1 < len(document.findings["groups"]) < len(document.findings["runs"]):
        thin |= _A_ROW_A_RUN
    sections = [
        Section(
            section.title,
            [table for table in section.tables if table.name not in thin],
            [plot for plot in section.plots if sum(len(series.points) for series in plot.series) > 1],
        )
        for section in document.sections
    ]
    return replace(document, sections=[section for section in sections if section.tables])
