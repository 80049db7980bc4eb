"""A run's single steps: how ambiguous they were, and how the gate and the critic fared against the expert."""

import heapq
import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from statistics import median

from engine.analysis.run_data import Metrics, RunData, won
from engine.analysis.statistics import auroc, mean, ratio
from engine.core.gate import DEFAULT_TAU
from engine.core.settings import Settings
from engine.store import Store
from engine.store.steps import Row

_LISTED_MISTAKES = 10
_OF_A_MISTAKE = ("episode", "step", "gate_score", "actor_action", "expert_action", "rescue", "loop", "lost")
_SCORED_STEPS = """
SELECT episode, step, gate_score, entropy, margin, gate_open, tau, actor_action, expert_action
FROM steps WHERE run = ? AND gate_score IS NOT NULL ORDER BY episode, step
"""
_CRITIC_VERDICTS = """
SELECT episode, CASE
    WHEN critiques.action IS NULL THEN 'unanswered'
    WHEN critiques.action = actor_action THEN 'agreed'
    WHEN outweighed THEN 'outweighed'
    WHEN critiques.action = expert_action THEN 'helped'
    WHEN actor_action = expert_action THEN 'hurt'
    WHEN expert_action IS NULL THEN 'unjudged'
    ELSE 'neither' END AS verdict
FROM critiques JOIN steps USING (run, episode, step) WHERE run = ?
"""
_LOOPED_STEPS = """
SELECT episode, min(step) AS step FROM steps
WHERE run = :run AND episode IN (SELECT episode FROM episodes WHERE run = :run AND repeats)
GROUP BY episode, attempt, observation, action HAVING count(*) > 1
"""
VERDICTS = ("agreed", "outweighed", "helped", "hurt", "neither", "unjudged", "unanswered")


def judge_decisions(store: Store, played: RunData) -> Metrics:
    """Each part is None where the run has nothing for it: no scores, no advice or no critic calls."""
    outcomes = {episode.number: won(episode) for episode in played.episodes}
    scored, answers = (
        [row for row in store.query(sql, [played.run.id]) if row["episode"] in outcomes]
        for sql in (_SCORED_STEPS, _CRITIC_VERDICTS)
    )
    advised = [step for step in scored if step["expert_action"] is not None]
    looped = {(row["episode"], row["step"]) for row in store.query(_LOOPED_STEPS, {"run": played.run.id})}
    rescued = {(rollout.episode, rollout.step) for rollout in store.rescues(played.run.id).values()}
    for step in advised:
        place = step["episode"], step["step"]
        step |= {"rescue": place in rescued, "loop": place in looped, "lost": not outcomes[step["episode"]]}
    verdicts = Counter(answer["verdict"] for answer in answers)
    ambiguity = {
        name: _ambiguity([step for step in scored if outcomes[step["episode"]] is outcome])
        for name, outcome in (("successes", True), ("failures", False))
    }
    return {
        "ambiguity": ambiguity if scored else None,
        "gate_quality": _gate_quality(advised, played.run.settings) if advised else None,
        "critic_quality": _critic_quality(verdicts) if answers else None,
    }


def _critic_quality(verdicts: Counter[str]) -> Metrics:
    changed = verdicts.total() - verdicts["agreed"] - verdicts["outweighed"] - verdicts["unanswered"]
    return {"calls": verdicts.total(), "changed": changed} | {name: verdicts[name] for name in VERDICTS}


def _ambiguity(steps: Sequence[Row]) -> Metrics:
    margins = [step["margin"] for step in steps if step["margin"] is not None]
    return {
        "steps": len(steps),
        "gate_score": mean(step["gate_score"] for step in steps),
        "entropy": mean(step["entropy"] for step in steps),
        "median_margin": median(margins) if margins else None,
        "open_rate": mean(step["gate_open"] for step in steps),
    }


def _gate_quality(steps: Sequence[Row], settings: Settings) -> Metrics:
    wrong = [step["actor_action"] != step["expert_action"] for step in steps]
    scores = [step["gate_score"] for step in steps]
    missed = [step for step, is_wrong in zip(steps, wrong, strict=True) if is_wrong and not step["gate_open"]]
    # A budget may raise tau to the top of the scale, which makes no step confident.
    ceiling = DEFAULT_TAU if settings.critic_budget and not settings.has_own_gate else math.inf
    confident = [step for step in missed if step["gate_score"] <= min(step["tau"], ceiling)]
    signals = {
        "gate_score": scores,
        "entropy": [step["entropy"] for step in steps],
        "margin": [-math.inf if step["margin"] is None else -step["margin"] for step in steps],
    }
    return {
        "steps": len(steps),
        "open_rate": mean(step["gate_open"] for step in steps),
        "mistakes": sum(wrong),
        "missed": len(missed),
        "confident": len(confident),
        "auroc": {name: auroc(signal, wrong) for name, signal in signals.items()},
        "quartiles": _quartiles(scores, wrong),
        "most_confident": [
            {name: step[name] for name in _OF_A_MISTAKE}
            for step in heapq.nsmallest(_LISTED_MISTAKES, confident, key=_harmlessness)
        ],
    }


def _harmlessness(step: Row) -> tuple[bool, bool, bool, float]:
    """Most departures from the expert only search in another order, so those that are known to cost come first."""
    return not step["rescue"], not step["loop"], not step["lost"], step["gate_score"]


def _quartiles(scores: Sequence[float], wrong: Sequence[bool]) -> Metrics:
    """Equal scores stay together in the lower quartile, so a higher one may be empty."""
    ordered = sorted(scores)
    cuts = [ordered[(len(ordered) - 1) * quarter // 4] for quarter in (1, 2, 3, 4)]
    parts: list[list[bool]] = [[] for _ in cuts]
    for score, is_wrong in zip(scores, wrong, strict=True):
        parts[bisect_left(cuts, score)].append(is_wrong)
    return {
        f"q{number}": {"up_to": cut, "steps": len(part), "disagreement": ratio(sum(part), len(part))}
        for number, (cut, part) in enumerate(zip(cuts, parts, strict=True), 1)
    }
