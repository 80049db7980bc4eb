"""From stored runs to a document."""

from collections.abc import Sequence

from engine.analysis.findings import analyse
from engine.store import Store
from envs.paths import without_home
from sag_tui.reporting.cells import one_line
from sag_tui.reporting.comparisons import paired
from sag_tui.reporting.document import Document
from sag_tui.reporting.gating import gate
from sag_tui.reporting.learning import learning
from sag_tui.reporting.losses import lost
from sag_tui.reporting.outcomes import by_task, results, setups
from sag_tui.reporting.subjects import MARKS, Subjects
from sag_tui.reporting.thresholds import choosing
from sag_tui.text import plural, world_name


def compose(
    store: Store, runs: Sequence[str | int], *, baseline: str | int | None = None, reference: str | int | None = None
) -> Document:
    findings = without_home(analyse(store, runs, baseline=baseline, reference=reference))
    subjects = Subjects(store, findings)
    worlds = dict.fromkeys(f"{world_name(run['env'])} {run['split']}" for run in findings["runs"])
    sections = [section(subjects) for section in (results, paired, by_task, lost, learning, gate, choosing, setups)]
    return Document(
        title=one_line(f"{plural(len(findings['runs']), 'run')} on {', '.join(worlds)}"),
        warnings=[one_line(f"{MARKS.get(it['kind'], '')} {it['message']}") for it in findings["warnings"]],
        sections=[section for section in sections if section.tables],
        findings=findings,
    )
