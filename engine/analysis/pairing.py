"""Two runs on the tasks that both played."""

from engine.analysis.metrics import totals
from engine.analysis.run_data import Metrics, RunData, won
from engine.analysis.statistics import efficiency, mcnemar_p, ratio
from engine.core.records import EpisodeSummary


def _on_common_tasks(played: RunData, other: RunData) -> list[tuple[EpisodeSummary, EpisodeSummary]]:
    return [(episode, other.by_task[task]) for task, episode in played.by_task.items() if task in other.by_task]


def efficiency_against(played: RunData, baseline: RunData) -> float | None:
    common = _on_common_tasks(played, baseline)
    ours, theirs = totals([episode for episode, _ in common]), totals([episode for _, episode in common])
    return efficiency(ours.success_rate, ours.tokens, theirs.success_rate, theirs.tokens)


def pair(played: RunData, other: RunData) -> Metrics:
    common = _on_common_tasks(played, other)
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
