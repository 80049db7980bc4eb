"""The section on each method against the baseline."""

from engine.analysis.run_data import Metrics
from sag_tui.reporting.cells import MISSING, Cells, comparison_cells, points, shown, table
from sag_tui.reporting.document import Section, Table
from sag_tui.reporting.subjects import Subjects

_TESTS = {
    "mcnemar": "p is from McNemar's exact two-sided test.",
    "tasks and seeds": "Over several seeds, p is the larger of an exact test over the tasks and a t-test that allows "
    "for the seeds, and each seed's flips count.",
    "anytime": "For a run that --against could stop early, p is from the anytime-valid test.",
}
_POWER = (
    "Where p is not below 0.05, could find is the least difference that this many tasks find four times in five, "
    "and more tasks is how many more the difference that was seen would need."
)


def paired(subjects: Subjects) -> Section:
    compared = [(label, group) for label, group in subjects.groups if group["tasks"] is not None]
    if not compared:
        return Section("Paired", [])
    against, tested = subjects.baseline, [group for _, group in compared if group["test"]]
    notes = [f"Gained tasks were won by the {subjects.row} and lost by {against}; lost tasks the reverse."]
    notes += dict.fromkeys(_TESTS[group["test"]] for group in tested)
    notes += [f"It is corrected for the {len(tested)} comparisons, by Holm's method."] * (len(tested) > 1)
    notes += [_POWER] * any(group["detectable_difference"] for group in tested)
    rows = ({subjects.row: label} | _test_cells(group) for label, group in compared)
    flips = [flipped for pair in subjects.findings["pairs"] for flipped in _flipped(subjects, pair)]
    return Section(
        "Paired", [*table("paired", f"Against {against}, on common tasks", rows, note=" ".join(notes)), *flips]
    )


def _test_cells(group: Metrics) -> Cells:
    no_number = "more seeds" if group["detectable_difference"] and group["difference"] else MISSING
    return {
        **{name: str(group[name]) for name in ("tasks", "gained", "lost")},
        **comparison_cells(group),
        "could find": shown(group["detectable_difference"], points).lstrip("+"),
        "more tasks": f"{group['more_tasks']:,}" if group["more_tasks"] else no_number,
    }


def _flipped(subjects: Subjects, pair: Metrics) -> list[Table]:
    def cells(flip: Metrics) -> Cells:
        ours, theirs = (
            subjects.replay(pair["run"], flip["episode"]),
            subjects.replay(pair["against"], flip["against_episode"]),
        )
        win, loss = (ours, theirs) if flip["gained"] else (theirs, ours)
        return {"task": flip["task"], "flip": "gained" if flip["gained"] else "lost", "win": win, "loss": loss}

    title = f"Tasks that flipped in {subjects.label(pair['run'])}"
    return table("flips", title, map(cells, pair["flipped"]), words=2, commands=("win", "loss"))
