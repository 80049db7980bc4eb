"""One row a run, unrounded. A column's name is its path in the JSON."""

from collections.abc import Iterator
from typing import Any, TextIO

from engine.analysis.run_data import Metrics
from engine.analysis.spreadsheet import write_csv
from sag_tui.reporting.document import Document


def write(document: Document, stream: TextIO) -> None:
    rows = [dict(_leaves(_about(run, document.findings))) for run in document.findings["runs"]]
    names = dict.fromkeys(name for row in rows for name in row)
    # An analysis that one run lacks is a null there, beside the columns that the others fill.
    columns = [name for name in names if not any(other.startswith(f"{name}.") for other in names)]
    write_csv(({name: row.get(name) for name in columns} for row in rows), stream)


def _about(run: Metrics, findings: Metrics) -> Metrics:
    number = run["run"]
    return {
        "run": number,
        "name": run["name"],
        "warnings": " ".join(warning["message"] for warning in findings["warnings"] if number in warning["runs"]),
        **run,
        "baseline": findings["baseline"],
        "reference": findings["reference"],
        "seeds": next((group for group in findings["seeds"] if number in group["runs"]), None),
        "pair": next((pair for pair in findings["pairs"] if pair["run"] == number), None),
    }


def _leaves(figures: Metrics, path: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in figures.items():
        if name == "success_interval":
            value = dict(zip(("low", "high"), value, strict=True))
        if isinstance(value, dict):
            yield from _leaves(value, f"{path}{name}.")
        else:
            yield path + name, value
