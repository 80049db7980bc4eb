"""Two runs on the tasks that both played, which also tells whether a critic pays."""

from engine.analysis.metrics import totals
from engine.analysis.run_data import Metrics, RunData, won
from engine.analysis.statistics import efficiency, mcnemar_p, ratio
from engine.core.records import Run
from engine.core.sequential import SequentialTest
from engine.core.settings import CriticSettings, GateSettings, HostedSettings, RunSettings
from engine.store import Store

_NOT_THE_ACTORS = {
    *(name for group in (GateSettings, CriticSettings, HostedSettings, RunSettings) for name in group.model_fields),
    *("episodes", "batch", "speculate"),
}


def efficiency_against(played: RunData, baseline: RunData) -> float | None:
    common = played.common_with(baseline)
    ours, theirs = totals([episode for episode, _ in common]), totals([episode for _, episode in common])
    return efficiency(ours.success_rate, ours.tokens, theirs.success_rate, theirs.tokens)


def pair(played: RunData, other: RunData) -> Metrics:
    common = played.common_with(other)
    flipped = [
        {
            "task": ours.task.id,
            "goal": ours.goal,
            "gained": won(ours),
            "episode": ours.number,
            "against_episode": theirs.number,
        }
        for ours, theirs in common
        if won(ours) != won(theirs)
    ]
    gained = sum(bool(flip["gained"]) for flip in flipped)
    lost, both = len(flipped) - gained, sum(won(ours) and won(theirs) for ours, theirs in common)
    test, p_value = "mcnemar", mcnemar_p(gained, lost)
    if played.run.settings.against or other.run.settings.against:
        # It could have stopped on seeing these outcomes, which a test of fixed size does not allow for.
        in_order = sorted(common, key=lambda both: both[not played.run.settings.against].number)
        test, p_value = "anytime", SequentialTest.of((won(ours), won(theirs)) for ours, theirs in in_order).p_value
    return {
        "run": played.run.id,
        "against": other.run.id,
        "tasks": len(common),
        "both_won": both,
        "both_lost": len(common) - both - len(flipped),
        "gained": gained,
        "lost": lost,
        "difference": ratio(gained - lost, len(common)),
        "test": test,
        "p_value": p_value if common else None,
        "flipped": flipped,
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
    return not run.settings.may_ask and not run.origin and ours == theirs


def _has_same_weights(played: RunData, other: RunData) -> bool:
    ours, theirs = (
        (one.adapters["adapter"], (one.run.provenance.get("actor") or {}).get("revision")) for one in (played, other)
    )
    return ours == theirs
