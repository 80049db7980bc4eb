"""The section on what changed as the runs went on."""

from engine.analysis.run_data import Metrics
from sag_tui.reporting.cells import MISSING, Cells, part_cells, per_episode, shown, success_cells, table
from sag_tui.reporting.document import Point, Section
from sag_tui.reporting.outcomes import success_at
from sag_tui.reporting.subjects import Subjects

_THIRDS_NOTE = "Each third has other tasks, so a run that never trains varies too."
_VERSIONS_NOTE = (
    "Adapter 0 is what the run began with. Loss is that of the first and the last step of the update that made the "
    "version. Critic is calls an episode. Each version played other tasks."
)


def learning(subjects: Subjects) -> Section:
    """Empty if every run is frozen. Beside one that learns, a frozen run shows how much the thirds vary by chance."""
    if not any(run["learns"] for _, run in subjects):
        return Section("Learning", [])
    thirds = (
        {subjects.row: run, "third": name} | part_cells(part) | {"gate score": shown(part["gate_score"], ".2f")}
        for run, name, part in subjects.parts("thirds")
        if part["episodes"]
    )
    versions = ({"run": label} | _version_cells(part) for label, run in subjects for part in run["by_adapter"])
    return Section(
        "Learning",
        [
            *table("thirds", "Over the run", thirds, words=2, note=_THIRDS_NOTE),
            *table("adapters", "By adapter version", versions, words=2, note=_VERSIONS_NOTE),
        ],
        subjects.plot("Success over the run", "third of the episodes", _success_by_third, ("early", "middle", "late")),
    )


def _version_cells(part: Metrics) -> Cells:
    loss = MISSING if part["last_loss"] is None else f"{part['first_loss']:.3f} to {part['last_loss']:.3f}"
    return {
        "adapter": str(part["version"]),
        "pairs": shown(part["pairs"], ","),
        "loss": "diverged" if part["diverged"] else loss,
        **success_cells(part),
        "critic": shown(per_episode(part, "critic_calls"), ".2f"),
    }


def _success_by_third(run: Metrics) -> list[Point]:
    return [point for index, part in enumerate(run["thirds"].values()) for point in success_at(index, part)]
