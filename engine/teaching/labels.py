"""Turn an episode and the expert's advice at each step into examples: a role's prompts, with the right answers."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace

from engine.agent.actor import thought_fragment, with_thought
from engine.agent.context import EpisodeModels, StepContext
from engine.agent.critics.model import ModelCritic
from engine.core.actions import verb_of
from engine.core.events import Driver
from engine.core.prompt import Prompt
from engine.core.records import Episode, Step
from engine.core.settings import Settings
from engine.models.calls import ModelSession
from envs.protocol import Advice, Briefing

# While the actor loops or wanders the advice stays the same, and more of it teaches nothing new.
_MOST_REPEATS = 3
_LEAST_SHARE_OF_EASY_STEPS = 0.25
# A long list of actions costs more than all else in a label. A few stay whole, as they are when the critic is asked.
_SHARE_OF_WHOLE_LISTS = 0.1
_LONG_LIST, _THINNING, _LEAST_OF_A_VERB = 12, 4, 2


def relabelled_for_actor(
    episode: Episode, advice: Sequence[Advice | None], settings: Settings, session: ModelSession
) -> list[Step]:
    """The actor's own steps, each with the expert's thought and action in place of its own."""
    examples = []
    for step, right in _advised(episode, advice):
        assert step.prompt is not None
        prompt = step.prompt
        if settings.think:
            thought = None if settings.chooses_to_think and right.is_guess else right.reason
            prompt = with_thought(session.chat, Prompt(prompt.fragments[:-1]), thought)
        examples.append(_example(step, prompt, right))
    return examples


def labelled_for_critic(
    episode: Episode,
    advice: Sequence[Advice | None],
    briefing: Briefing,
    settings: Settings,
    session: ModelSession,
    draw: random.Random,
) -> list[Step]:
    """The critic's prompt at each step that is not easy, and at some of the others."""
    examples, critic = [], ModelCritic(session)
    for step, advised in _advised(episode, advice):
        right = Advice(advised.review_action or advised.action, advised.review or advised.reason)
        so_far = replace(episode, steps=episode.steps[: step.number])
        tried = {past.action for past in so_far.steps}
        shown = replace(step.observation, actions=_thinned(step.observation.actions, right.action, tried, draw))
        asked = replace(step, observation=shown)
        prompt = critic.prompt(StepContext(settings, briefing, so_far, asked, EpisodeModels(), Driver(), advice=None))
        # The history is computed anyway, so an easy step is kept as far as its question is cheap beside that.
        turn, question = (len(fragment.tokens) for fragment in prompt.fragments[-2:])
        is_easy = _is_easy(step, right.action, settings.tau)
        if not is_easy or draw.random() < max(_LEAST_SHARE_OF_EASY_STEPS, turn / question):
            rationale = thought_fragment(session.chat, right.reason)
            examples.append(_example(step, prompt.then(rationale), right))
    return examples


def _is_easy(step: Step, right: str, tau: float) -> bool:
    """Whether the critic got the step right or, where it was not asked, the actor did so without doubt."""
    if step.critique and not step.critique.simulated:
        return step.critique.action == right
    return bool(step.gate and not step.gate.stuck and step.gate.score <= tau and step.actor_action == right)


def _thinned(actions: tuple[str, ...], right: str, tried: Set[str | None], draw: random.Random) -> tuple[str, ...]:
    """A sample that holds the right action, and those that were tried, which the critic must learn to pass over.

    Every verb stays, so that being offered says nothing of being right.
    """
    if len(actions) <= _LONG_LIST or draw.random() < _SHARE_OF_WHOLE_LISTS:
        return actions
    by_verb = defaultdict(list)
    for action in sorted(draw.sample(actions, len(actions)), key=lambda action: action != right):
        by_verb[verb_of(action)].append(action)
    kept = {one for alike in by_verb.values() for one in alike[: max(_LEAST_OF_A_VERB, len(alike) // _THINNING)]}
    return tuple(action for action in actions if action in kept or action in tried)


def _advised(episode: Episode, advice: Sequence[Advice | None]) -> list[tuple[Step, Advice]]:
    seen: Counter[Advice] = Counter()
    kept = []
    for step, right in zip(episode.steps, advice, strict=True):
        if right:
            seen[right] += 1
            if seen[right] <= _MOST_REPEATS:
                kept.append((step, right))
    return kept


def _example(step: Step, prompt: Prompt, right: Advice) -> Step:
    action = right.action
    return Step(
        step.number,
        step.observation,
        prompt=prompt,
        actor_action=action,
        proposed_action=action,
        action=action,
        outcome=step.outcome,
    )
