"""What an episode's prompts say before its task."""

from dataclasses import replace

from engine.records import Episode, Run
from engine.store import Store
from envs.protocol import Briefing, Demonstration, Turn


def brief(offered: Briefing, episode: Episode, run: Run, store: Store) -> Briefing:
    """As many of the environment's demonstrations as the run wants, then its own successes before this episode."""
    settings = run.settings
    demonstrations = list(offered.demonstrations[: settings.demos])
    if settings.recent_demos:
        successes = store.successes(run.id, with_steered=settings.train_on_steered)
        alike = [past for past in successes if past.task.type == episode.task.type and past.number < episode.number]
        demonstrations += [
            _demonstration(store.episode(run.id, past.number)) for past in alike[-settings.recent_demos :]
        ]
    return replace(offered, demonstrations=tuple(demonstrations))


def _demonstration(episode: Episode) -> Demonstration:
    turns = (Turn(step.observation.text, step.thought or "", step.action or "") for step in episode.steps)
    return Demonstration(episode.goal, tuple(turns))
