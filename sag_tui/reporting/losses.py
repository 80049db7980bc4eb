"""The section on the lost episodes."""

from engine.analysis.run_data import Metrics
from sag_tui.reporting.cells import MISSING, Cells, table
from sag_tui.reporting.document import Section
from sag_tui.reporting.subjects import Subjects

_LOSSES = {"step_limit": "step cap", "failure": "wrong final action", "error": "error", "looped": "looped"}
_RESCUES = {"unrepeated": "do not repeat", "searched": "searched", "rescued": "rescued"}
_RESCUES |= {"gate_shut": "gate shut", "critic_wrong": "critic wrong"}
_LOOPED = "An episode looped if it answered the same observation with the same action twice."
_RESCUED = (
    "One changed action wins a rescued episode, so that is what a perfect call is worth. At its step the gate was "
    "shut, or the critic named another action."
)


def lost(subjects: Subjects) -> Section:
    runs = [(label, run["losses"]) for label, run in subjects if run["losses"]["lost"]]
    endings = ({"run": label, "lost": str(part["lost"])} | _counts(part, _LOSSES) for label, part in runs)
    rescues = (
        {"run": label} | {heading: str(part["rescues"][name]) for name, heading in _RESCUES.items()}
        for label, part in runs
        if part["rescues"]
    )
    tables = table("losses", "How episodes were lost", endings, note=_LOOPED)
    return Section("Losses", tables + table("rescues", "What why found", rescues, note=_RESCUED))


def _counts(figures: Metrics, headings: dict[str, str]) -> Cells:
    return {heading: str(figures[name] or MISSING) for name, heading in headings.items()}
