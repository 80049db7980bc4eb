"""Whether a run's critic pays: the losses that it saved, against the wins that it spoiled."""

from engine.analysis.pairing import pair
from engine.analysis.run_data import Metrics, RunData
from engine.core.records import Run
from engine.core.settings import CriticSettings, GateSettings, HostedSettings, RunSettings
from engine.store import Store

_NOT_THE_ACTORS = {
    *(name for group in (GateSettings, CriticSettings, HostedSettings, RunSettings) for name in group.model_fields),
    *("episodes", "batch", "speculate"),
}


def critic_payoff(store: Store, played: RunData) -> Metrics | None:
    """Against the run of the same actor alone that shares the most tasks. None if the critic was never asked."""
    if not any(episode.critic_calls for episode in played.episodes):
        return None
    candidates = (RunData.read(store, run) for run in store.runs() if _plays_alone_as(run, played.run))
    pairs = [pair(played, alone) for alone in candidates if _has_same_weights(played, alone)]
    best = max(pairs, key=lambda paired: (paired["tasks"], paired["against"]), default=None)
    if best is None or not best["tasks"]:
        return dict.fromkeys(("against", "tasks", "saved", "spoiled", "p_value"))
    counts = {"saved": best["gained"], "spoiled": best["lost"]}
    return {"against": best["against"], "tasks": best["tasks"], **counts, "p_value": best["p_value"]}


def _plays_alone_as(run: Run, other: Run) -> bool:
    ours, theirs = (one.settings.model_dump(exclude=_NOT_THE_ACTORS) for one in (run, other))
    return run.settings.gate == "never" and not run.settings.ask_when_stuck and not run.origin and ours == theirs


def _has_same_weights(played: RunData, other: RunData) -> bool:
    ours, theirs = (
        (one.adapters["adapter"], (one.run.provenance.get("actor") or {}).get("revision")) for one in (played, other)
    )
    return ours == theirs
