"""What an episode's prompts say before its task."""

from dataclasses import replace

from engine.core.records import Episode, Run
from engine.core.settings import Settings
from engine.store import Store
from envs.protocol import Briefing, Demonstration, Turn


def brief(offered: Briefing, episode: Episode, run: Run, store: Store) -> Briefing:
    """As many of the environment's demonstrations as the run wants, then its own successes before this episode."""
    settings = run.settings
    offered = as_set(offered, settings)
    demonstrations = list(offered.demonstrations)
    if settings.recent_demos:
        alike = store.success_numbers(
            run.id,
            range(episode.number),
            with_steered=settings.train_on_steered,
            task_type=episode.task.type,
            last=settings.recent_demos,
        )
        demonstrations += [demonstration_of(store.episode(run.id, number)) for number in alike]
    return replace(offered, demonstrations=tuple(demonstrations))


def as_set(offered: Briefing, settings: Settings) -> Briefing:
    """The environment's briefing under --instruction, --demos and --always-think."""
    shown = offered.demonstrations[: settings.demos]
    if settings.chooses_to_think:
        shown = tuple(map(_guessing_without_thought, shown))
    gist = offered.gist if shown and settings.critic_gist else ""
    return Briefing(settings.instruction_text or offered.instruction, shown, gist)


def _guessing_without_thought(shown: Demonstration) -> Demonstration:
    """The actor copies this: it reasons where that settles the action, and elsewhere lets its doubt show."""
    return replace(shown, turns=tuple(replace(turn, thought="") if turn.is_guess else turn for turn in shown.turns))


def demonstration_of(episode: Episode) -> Demonstration:
    """A success without its failed attempts and wasted steps."""
    turns = []
    for step in episode.exemplary_steps:
        # The answer to a wasted step does not say what the agent has before it, so look back to the last that did.
        seen = step.number
        while seen and episode.steps[seen - 1].wasted and episode.steps[seen - 1].attempt == step.attempt:
            seen -= 1
        turns.append(Turn(episode.steps[seen].observation.text, step.thought or "", step.action or ""))
    return Demonstration(episode.goal, tuple(turns))
