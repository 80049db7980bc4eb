"""The won episodes of a run in which a search or a person put an action right, and the lost ones that went round."""

from collections import Counter
from dataclasses import dataclass, field

from engine.analysis.rescues import lost_episodes
from engine.core.loops import returning_steps
from engine.core.records import Episode, Run, Step
from engine.store import Store
from envs.tool_calls import parse_call


@dataclass
class Corrections:
    episodes: list[Episode] = field(default_factory=list)
    loops: list[Episode] = field(default_factory=list)
    """The agent's own episodes that ran out of steps after it had led itself back to where it had been."""
    used: Counter[str] = field(default_factory=Counter)
    """How many there are of each kind: rescues, steered, forks and loops."""
    left_out: Counter[str] = field(default_factory=Counter)
    """By the reason."""

    def add(self, kind: str, episode: Episode) -> None:
        self.episodes.append(episode)
        self.used[kind] += 1


def corrections_of(store: Store, runs: list[Run]) -> Corrections:
    """Their rescues, and their steered episodes and forks that won. Each counts once."""
    found, models = Corrections(), {run.id: run.settings.model for run in runs}
    # A fork comes after the run that it left.
    for run in store.runs():
        if run.id not in models and run.origin and run.origin.run in models:
            if run.settings.model == models[run.origin.run]:
                models[run.id] = run.settings.model
            else:
                found.left_out["forks under another model"] += 1
        if run.id in models:
            _add_own(found, store, run)
    return found


def own_returns(episode: Episode) -> list[int]:
    """The numbers of the steps at which the actor's own choice led back to where it had been."""
    returns = returning_steps(episode.steps)
    return [step.number for step in episode.exemplary_steps if step.number in returns and _is_own_choice(step)]


def _is_own_choice(step: Step) -> bool:
    had_choice = len(step.observation.actions) > 1 or parse_call(step.action or "") is not None
    return had_choice and step.action == step.actor_action


def _add_own(found: Corrections, store: Store, run: Run) -> None:
    rescues, unproven = store.rescues(run.id), {win.episode for win in store.unproven_wins(run.id)}
    for summary in store.successes(run.id, with_steered=True):
        if summary.steered:
            found.add("forks" if run.origin else "steered", store.episode(run.id, summary.number))
    for lost in lost_episodes(store, run, None):
        is_own = lost.ending == "step_limit" and not (lost.steered or run.origin)
        looped = is_own and own_returns(episode := store.episode(run.id, lost.number))
        if looped:
            found.loops.append(episode)
            found.used["loops"] += 1
        if lost.number in rescues:
            found.add("rescues", store.rescued(run.id, rescues[lost.number]))
        elif lost.number in unproven:
            found.left_out["rescues that `why` has yet to check"] += 1
        elif not looped:
            found.left_out["steered episodes and forks that lost" if lost.steered else "losses with no rescue"] += 1
