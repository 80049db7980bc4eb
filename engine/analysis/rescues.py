"""What `why` has found for a run, as the object that `why --json` prints."""

from collections import Counter
from collections.abc import Sequence

from engine.analysis.run_data import Metrics
from engine.core.actions import verb_of
from engine.core.cost import hosted_cost
from engine.core.loops import loop_starts, repeated_steps
from engine.core.records import Episode, EpisodeSummary, Rollout, Run
from engine.store import Store
from engine.store.summaries import settled
from envs.errors import BadInputError


def is_lost(episode: EpisodeSummary) -> bool:
    """One that an error ended has no outcome, so no change can be said to have turned it."""
    return episode.ending in ("failure", "step_limit")


def lost_episodes(store: Store, run: Run, only: int | None = None) -> list[EpisodeSummary]:
    stored = store.episodes(run.id)
    episodes = settled(stored) if only is None else [episode for episode in stored if episode.number == only]
    lost = list(filter(is_lost, episodes))
    if only is not None and not lost:
        if episodes and episodes[0].ending == "error":
            raise BadInputError(f"Episode {only} of run {run.id} ended in an error. {how_to_retry(run.id)}")
        state = "does not exist" if not episodes else "was won" if episodes[0].complete else "has not ended"
        raise BadInputError(f"Episode {only} of run {run.id} {state}. Choose a lost one.")
    return lost


def how_to_retry(run: int) -> str:
    return f"That is no outcome. Play again first, with `sag-tui eval --resume {run} --retry-errors`."


def rescue_findings(store: Store, run: Run, only: int | None = None) -> Metrics:
    lost, rescues, unrepeated = lost_episodes(store, run, only), store.rescues(run.id), store.unrepeated(run.id)
    rollouts = [rollout for rollout in store.rollouts(run.id) if only in (None, rollout.episode)]
    tried = Counter(rollout.episode for rollout in rollouts)
    episodes = [
        {
            "episode": episode.number,
            "task": episode.task.id,
            "goal": episode.goal,
            "ending": episode.ending,
            "rollouts": tried[episode.number],
            "rescue": _rescue(store, run, rescues[episode.number]) if episode.number in rescues else None,
            "unrepeated": None if episode.number in rescues else unrepeated.get(episode.number),
        }
        for episode in lost
    ]
    cost = hosted_cost(run.settings, store.bills(run.id, "branches"))
    work = {name: sum(getattr(rollout, name) for rollout in rollouts) for name in ("tokens", "seconds")}
    errors = sum(episode.ending == "error" for episode in settled(store.episodes(run.id))) if only is None else 0
    summary = _summary(episodes) | {"errors": errors} | work | {"cost": cost}
    return {"run": run.id, "summary": summary, "episodes": episodes}


def _summary(episodes: Sequence[Metrics]) -> Metrics:
    found = [episode["rescue"] for episode in episodes if episode["rescue"]]
    return {
        "lost": len(episodes),
        "searched": sum(episode["rollouts"] > 0 and not episode["unrepeated"] for episode in episodes),
        "unrepeated": sum(bool(episode["unrepeated"]) for episode in episodes),
        "rescued": len(found),
        "rollouts": sum(episode["rollouts"] for episode in episodes),
        "by_kind": dict(Counter(rescue["kind"] for rescue in found).most_common()),
        "by_verb": dict(Counter(verb_of(rescue["action"]) for rescue in found).most_common()),
        "gate_shut": sum(rescue["gate_open"] is False for rescue in found),
        "critic_wrong": sum(rescue["critic_wrong"] for rescue in found),
    }


def _rescue(store: Store, run: Run, rollout: Rollout) -> Metrics:
    lost, won = store.episode(run.id, rollout.episode), store.rescued(run.id, rollout)
    step = lost.steps[rollout.step]
    return {
        "step": rollout.step,
        "action": rollout.action,
        "replaces": step.action,
        "actions": [one.action for one in won.steps if one.attempt == won.attempt and not one.synthetic_observation],
        "source": rollout.source,
        "kind": _kind(lost, rollout.step),
        "gate_score": step.gate and step.gate.score,
        "gate_open": step.gate and step.gate.open,
        "critic_wrong": bool(step.critique and not step.critique.error and step.critique.action != rollout.action),
    }


def _kind(episode: Episode, number: int) -> str:
    """Ambiguous is by SAG's terms, whatever gate the run had."""
    if number in {*loop_starts(episode.steps), *repeated_steps(episode.steps)}:
        return "loop"
    if (gate := episode.steps[number].gate) is None:
        return "other"
    return "ambiguous" if gate.ambiguous else "confident"
