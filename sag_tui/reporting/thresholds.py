"""The section on where to set the gate: what other thresholds would ask, and what asking is worth."""

from collections import defaultdict
from dataclasses import replace

from engine.analysis.run_data import Metrics
from engine.analysis.statistics import ratio
from sag_tui.reporting.cells import MISSING, Cells, shown, success_cells, table
from sag_tui.reporting.document import Plot, Section, Table
from sag_tui.reporting.outcomes import success_at
from sag_tui.reporting.subjects import Subjects

_RATES_NOTE = "The share of the run's steps that each tau would send to the critic. Asking would change later steps."
_VALUE_NOTE = "calibrate played on from each step with and without one call. Gain is the episodes that a call wins."


def choosing(subjects: Subjects) -> Section:
    values = (_value_cells(label, value) for label, run in subjects for value in run["call_values"])
    tables = [*_trade_off(subjects), *_call_rates(subjects), *_budgets(subjects)]
    tables += table("value", "The measured value of a call", values, words=2, note=_VALUE_NOTE)
    return Section("Choosing a threshold", tables, _plot(subjects))


def _share(run: Metrics) -> float | None:
    return ratio(run["critic_calls"], run["steps"]) if run["thresholds"] else None


def _ends(subjects: Subjects) -> tuple[Metrics, Metrics] | None:
    """The runs that never and always ask, if there are both."""
    never, always = (next((run for _, run in subjects.groups if _share(run) == share), None) for share in (0, 1))
    return (never, always) if never and always else None


def _is_comparison(subjects: Subjects) -> bool:
    shares = [_share(group) for _, group in subjects.groups]
    return sum(share is not None for share in shares) > 1 and any(shares)


def _stuck(runs: list[Metrics]) -> int:
    return sum(run["thresholds"]["opened_when_stuck"] for run in runs if run["thresholds"])


def _trade_off(subjects: Subjects) -> list[Table]:
    never, always = (run["success_rate"] for run in ends) if (ends := _ends(subjects)) else (0, 0)
    rows = (
        {subjects.row: label, "steps that ask": shown(_share(run), ".1%")}
        | {"for being stuck": shown(_stuck(subjects.members(run)) / run["steps"] or None, ".1%")}
        | success_cells(run)
        | {"gap recovered": f"{(run['success_rate'] - never) / (always - never):.0%}" if always > never else MISSING}
        for label, run in sorted(subjects.groups, key=lambda one: _share(one[1]) or 0)
        if _share(run) is not None
    )
    note = "The gap is that between never asking and always asking." if always > never else ""
    return table("asking", "Success and asking", rows, note=note) if _is_comparison(subjects) else []


def _plot(subjects: Subjects) -> list[Plot]:
    if not _is_comparison(subjects):
        return []
    ends = _ends(subjects)
    chord = (ends[0]["success_rate"], ends[1]["success_rate"]) if ends else None
    plots = subjects.plot(
        "Success against asking", "share of the steps that ask", lambda run: success_at(_share(run), run)
    )
    return [replace(plot, from_never_to_always=True, chord=chord) for plot in plots]


def _call_rates(subjects: Subjects) -> list[Table]:
    """A gate with a scale of its own gets a table of its own."""
    by_scale = defaultdict(list)
    for label, run in subjects:
        if run["thresholds"]:
            rates = {f"{part['tau']:g}": f"{part['rate']:.0%}" for part in run["thresholds"]["call_rates"]}
            by_scale[tuple(rates)].append({"run": label} | rates)
    return [one for rows in by_scale.values() for one in table("tau", "Call rate by tau", rows, note=_RATES_NOTE)]


def _budgets(subjects: Subjects) -> list[Table]:
    rows = (
        {"run": label, "budget": f"{subjects.store.run(run['run']).settings.critic_budget:.0%}"}
        | {"steps that ask": shown(_share(run), ".1%")}
        | {f"{name} tau": f"{tau:.3g}" for name, tau in run["thresholds"]["budget_tau"].items()}
        for label, run in subjects
        if run["thresholds"] and run["thresholds"]["budget_tau"]
    )
    return table("budget", "The tau that a budget chose", rows)


def _value_cells(label: str, value: Metrics) -> Cells:
    counts = {name: f"{value[name]:,}" for name in ("steps", "episodes", "helped", "hurt")}
    critic = f"another, {value['critic']}" if value["critic"] else "its own"
    return {"run": label, "critic": critic} | counts | {"gain": f"{value['gain']:+.3f}"}
