"""The section on pairs of runs."""

from engine.analysis.run_data import Metrics
from sag_tui.reporting.cells import Cells, shown, table
from sag_tui.reporting.document import Section, Table
from sag_tui.reporting.subjects import Subjects


def paired(subjects: Subjects) -> Section:
    pairs = subjects.findings["pairs"]
    if not pairs:
        return Section("Paired", [])
    against = subjects.label(pairs[0]["against"])
    note = (
        f"Gained tasks were won by the run and lost by {against}; lost tasks the reverse. "
        "p is from McNemar's exact two-sided test, with no correction for several comparisons."
    )
    rows = ({"run": subjects.label(pair["run"])} | _test_cells(pair) for pair in pairs)
    flips = [flipped for pair in pairs for flipped in _flipped(subjects, pair)]
    return Section("Paired", [*table("paired", f"Against {against}, on common tasks", rows, note=note), *flips])


def _test_cells(pair: Metrics) -> Cells:
    counts = {name.replace("_", " "): str(pair[name]) for name in ("tasks", "both_won", "both_lost", "gained", "lost")}
    return counts | {
        "difference": shown(pair["difference"], lambda share: f"{100 * share:+.1f} pts"),
        "p": shown(pair["p_value"], lambda p: "<0.001" if p < 0.001 else f"{p:.3f}"),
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
