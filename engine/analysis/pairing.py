"""Two runs on the tasks that both played."""

from engine.analysis.metrics import totals
from engine.analysis.run_data import Metrics, RunData, won
from engine.analysis.statistics import efficiency, mcnemar_p, ratio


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
    return {
        "run": played.run.id,
        "against": other.run.id,
        "tasks": len(common),
        "both_won": both,
        "both_lost": len(common) - both - len(flipped),
        "gained": gained,
        "lost": lost,
        "difference": ratio(gained - lost, len(common)),
        "p_value": mcnemar_p(gained, lost) if common else None,
        "flipped": flipped,
    }
