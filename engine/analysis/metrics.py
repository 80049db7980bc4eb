"""A run's figures, computed from its stored episodes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from engine.core.cost import hosted_cost
from engine.core.method_table import find_method
from engine.core.records import EpisodeSummary, Run
from engine.core.sequential import SequentialTest
from engine.core.settings import Settings
from engine.core.specs import Expert, Local
from engine.store import Store
from engine.store.summaries import settled

_OPTIONS = {name for name, field in Settings.model_fields.items() if field.description}


@dataclass(frozen=True)
class Totals:
    episodes: int
    successes: int
    unjudged: int
    """Imported ones whose outcome is unknown. They count in neither the success rate nor the score."""
    success_rate: float
    score: float
    """100 times the mean of the episodes' last rewards, which is WebShop's score. An error earns none."""
    errors: int
    """Episodes that an error ended. They count as failures."""
    steps: int
    horizon: float | None
    """Mean steps of the successful episodes, without their failed attempts."""
    mean_steps: float | None
    critic_calls: int
    tokens: int
    computed_tokens: int
    seconds: float
    invalid_actions: int
    invalid_rate: float | None
    """Their share of the steps."""
    embedded_tokens: int


def counted(episodes: Sequence[EpisodeSummary]) -> list[EpisodeSummary]:
    """The episodes that a benchmark figure may use: settled, and played by the agent alone."""
    return [episode for episode in settled(episodes) if not episode.steered]


def judged(episodes: Sequence[EpisodeSummary]) -> list[EpisodeSummary]:
    return [episode for episode in episodes if episode.ending != "unknown"]


def totals(episodes: Sequence[EpisodeSummary]) -> Totals:
    won = [episode for episode in episodes if episode.ending == "success"]
    steps = sum(episode.steps for episode in episodes)
    known = judged(episodes)
    invalid = sum(episode.invalid_actions for episode in episodes)
    return Totals(
        episodes=len(episodes),
        successes=len(won),
        unjudged=len(episodes) - len(known),
        success_rate=len(won) / len(known) if known else 0.0,
        score=100 * sum(episode.reward for episode in known) / len(known) if known else 0.0,
        errors=sum(episode.ending == "error" for episode in episodes),
        steps=steps,
        horizon=sum(episode.steps - episode.retried_steps for episode in won) / len(won) if won else None,
        mean_steps=steps / len(episodes) if episodes else None,
        critic_calls=sum(episode.critic_calls for episode in episodes),
        tokens=sum(episode.tokens for episode in episodes),
        computed_tokens=sum(episode.computed_tokens for episode in episodes),
        seconds=sum(episode.seconds for episode in episodes),
        invalid_actions=invalid,
        invalid_rate=invalid / steps if steps else None,
        embedded_tokens=sum(episode.embedded_tokens for episode in episodes),
    )


def pass_rates(episodes: Sequence[EpisodeSummary], attempts: int) -> dict[str, float]:
    """For each number of attempts, the share of the episodes that were won within it."""
    needed = [episode.attempts for episode in episodes if episode.ending == "success"]
    return {str(k): sum(used <= k for used in needed) / max(1, len(episodes)) for k in range(1, attempts + 1)}


def hosted_usage(store: Store, run: Run) -> dict[str, Any]:
    """What a hosted model cost, over every reply: money is spent whether or not a step or an episode counts."""
    estimated, failed = store.hosted_faults(run)
    cost = hosted_cost(run.settings, store.bills(run.id))
    return {"cost": cost, "critic_failures": failed, "estimated_calls": estimated}


def kind_of_scores(settings: Settings) -> str | None:
    """How the actor's distribution is had. None for a method that has none."""
    if isinstance(settings.actor_spec, Local):
        return "exact" if find_method(settings.method).scores_actions else None
    return settings.scores


def tokens_per_pass(store: Store, run: Run) -> float | None:
    """Generated tokens over the forward passes that chose them: 1 without drafts, and None if there were none."""
    query = "SELECT 1.0 * sum(generated_tokens) / sum(generation_passes) AS ratio FROM calls WHERE run = ?"
    ratio: float | None = store.query(query, [run.id])[0]["ratio"]
    return ratio


def summarise(store: Store, run: Run, *, judged_only: bool = False) -> dict[str, Any]:
    """The object that `eval --json` and `runs --json` print. It has each option that no figure is named after."""
    stored, updates, settings = store.episodes(run.id), store.updates(run.id), run.settings
    episodes, method = judged(counted(stored)) if judged_only else counted(stored), find_method(settings.method)
    prepared = store.query("SELECT transitions, updates, seconds FROM preparations WHERE run = ?", [run.id])
    summary = {
        "run": run.id,
        "name": run.name,
        "status": run.status,
        "created_at": run.created_at,
        "forked_from": run.origin and asdict(run.origin),
        "env": settings.env,
        "split": settings.split,
        "dataset": run.provenance.get("dataset", {}).get("facts", {}),
        "caveats": run.caveats,
        "notices": run.notices,
        "method": settings.method,
        "model": settings.model if run.provenance["actor"] else None,
        "scores": kind_of_scores(settings),
        "critic": settings.critic if settings.has_critic else None,
        "critic_simulated": isinstance(settings.critic_spec, Expert),
        "sees_actions": method.sees_actions,
        "inadmissible": method.inadmissible,
        "experience": int(settings.experience) if settings.experience and settings.experience.isdecimal() else None,
        "against": _race(store, settings, episodes),
        "preparation": prepared[0] if prepared else None,
        **_figures(episodes),
        "pass_at": pass_rates(judged(episodes), settings.attempts),
        **hosted_usage(store, run),
        "tokens_per_pass": tokens_per_pass(store, run),
        "steered_episodes": sum(episode.steered for episode in stored),
        "adapter": settings.adapter,
        "critic_adapter": settings.critic_adapter,
        "updates": len(updates),
        "diverged_updates": sum(update.diverged for update in updates),
        "training_tokens": sum(update.training_tokens for update in updates),
        "by_task_type": {
            task_type: _figures([episode for episode in episodes if episode.task.type == task_type])
            for task_type in sorted({episode.task.type for episode in episodes})
        },
    }
    options = settings.model_dump(mode="json", include=_OPTIONS - summary.keys(), warnings=False)
    return summary | options


def _race(store: Store, settings: Settings, episodes: Sequence[EpisodeSummary]) -> dict[str, Any] | None:
    if not settings.against:
        return None
    theirs = store.wins_by_task(int(settings.against))
    test = SequentialTest.of(
        (one.ending == "success", theirs[one.task.id]) for one in episodes if one.task.id in theirs
    )
    return {"run": int(settings.against), **asdict(test), "decided": test.is_decided}


def _figures(episodes: Sequence[EpisodeSummary]) -> dict[str, Any]:
    is_unknown = bool(episodes) and not judged(episodes)
    return asdict(totals(episodes)) | ({"success_rate": None, "score": None} if is_unknown else {})
