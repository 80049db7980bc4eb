"""What a run says about where to set its gate: call rates at other taus, and what calls were measured to be worth."""

from bisect import bisect_right
from collections.abc import Sequence

from engine.analysis.rescues import rescue_findings
from engine.analysis.run_data import Metrics, RunData
from engine.analysis.statistics import mean
from engine.core.records import CallValue
from engine.store import Store

_TAUS = (0.1, 0.2, 0.3, 0.5, 0.7, 1.0, 1.25, 1.5, 1.75)
_SHARES = (0.5, 0.4, 0.3, 0.2, 0.1, 0.05)
_SCORES = """
SELECT episode, gate_score, gate_stuck, gate_reason, tau, json_type(gate_answer) = 'real' AS own_scale
FROM steps WHERE run = ? AND gate_score NOTNULL ORDER BY episode, step
"""


def thresholds(store: Store, played: RunData) -> Metrics | None:
    """None if no step was gated. The rates are those of the steps as they were played, which another tau changes."""
    counted = {episode.number for episode in played.episodes}
    steps = [row for row in store.query(_SCORES, [played.run.id]) if row["episode"] in counted]
    if not steps:
        return None
    scores = sorted(step["gate_score"] for step in steps)
    free = sorted(step["gate_score"] for step in steps if not step["gate_stuck"])
    taus = list(_TAUS)
    if any(step["own_scale"] for step in steps):
        taus = sorted({float(f"{scores[int((1 - share) * len(scores))]:.3g}") for share in _SHARES})
    # A budget shuts the gate with the highest tau, as in its first episode.
    settings = played.run.settings
    chosen = [step["tau"] for step in steps if step["tau"] < settings.highest_tau] if settings.critic_budget else []
    return {
        "call_rates": [{"tau": tau, "rate": 1 - bisect_right(free, tau) / len(steps)} for tau in taus],
        "budget_tau": {"last": chosen[-1], "lowest": min(chosen), "highest": max(chosen)} if chosen else None,
        "opened_when_stuck": sum(step["gate_reason"] == "stuck" for step in steps),
    }


def measured_values(store: Store, played: RunData) -> list[Metrics]:
    """For each critic that `calibrate` has measured on the run, the value of its calls. The run's own is None."""
    critics = store.query("SELECT DISTINCT critic FROM call_values WHERE run = ? ORDER BY critic", [played.run.id])
    return [
        {"critic": row["critic"] or None} | value_of_calls(values)
        for row in critics
        if (values := store.call_values(played.run.id, row["critic"]))
    ]


def losses(store: Store, played: RunData) -> Metrics:
    """How the lost episodes ended, how many looped, and what `why` has found, if it has run."""
    lost = [episode for episode in played.episodes if episode.ending != "success"]
    endings = {name: sum(episode.ending == name for episode in lost) for name in ("step_limit", "failure", "error")}
    searched = store.rollouts(played.run.id) or store.unrepeated(played.run.id)
    rescues = rescue_findings(store, played.run)["summary"] if searched else None
    return {"lost": len(lost), **endings, "looped": sum(episode.repeats > 0 for episode in lost), "rescues": rescues}


def value_of_calls(values: Sequence[CallValue]) -> Metrics:
    """`gain` is the episodes won by a call, on average."""
    return {
        "steps": len(values),
        "episodes": len({value.episode for value in values}),
        "helped": sum(value.gain > 0 for value in values),
        "hurt": sum(value.gain < 0 for value in values),
        "gain": mean(value.gain for value in values),
    }
