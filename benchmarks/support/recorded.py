"""The recorded ALFWorld transcripts, with the prompts that the actor has for them under the default settings."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from engine.agent.actor import attach_prompts
from engine.config.options import build_settings
from engine.core.prompt import Fragment, Prompt, shared_length
from engine.core.records import Episode, Step
from engine.models.local.loading import LocalModel
from envs.alfworld.briefing import brief
from envs.alfworld.wording import Wording
from envs.protocol import Observation, Task

Item = TypeVar("Item")
TRANSCRIPTS = Path(__file__).parents[1] / "alfworld_transcripts.json"
STARTER_GAMES = {"env": "alfworld", "split": "starter"}
DEFAULTS = build_settings(STARTER_GAMES)


@dataclass(frozen=True)
class Question:
    """A context, and the actions to score after it."""

    prompt: Prompt
    actions: tuple[str, ...]
    continuations: tuple[Fragment, ...]
    """Each action as it follows the prompt, with its end marker."""

    @property
    def before_thought(self) -> Prompt:
        return Prompt(self.prompt.fragments[:-1])

    @property
    def tree(self) -> list[int]:
        """The last token of each distinct proper prefix of an action. The first action's come first."""
        paths = [action.tokens[:end] for action in self.continuations for end in range(1, len(action.tokens))]
        return [path[-1] for path in dict.fromkeys(paths)]


@dataclass(frozen=True)
class RecordedStep(Question):
    previous: Question
    """The step before, which an episode has just scored."""
    cached: int
    """The positions of the prompt that scoring the step before has computed."""

    def __str__(self) -> str:
        context, nodes = len(self.prompt.tokens), len(self.tree)
        new = f"{context - self.cached + nodes} new positions ({nodes} of them the actions')"
        return f"{context} tokens of context, {new}, {len(self.actions)} actions"


def evenly_spaced(items: Sequence[Item], count: int) -> list[Item]:
    """The middle item of each of `count` equal parts, or all the items if there are no more than that."""
    count = min(count, len(items))
    return [items[(2 * part + 1) * len(items) // (2 * count)] for part in range(count)]


def recorded_episodes(model: LocalModel, transcripts: Path = TRANSCRIPTS) -> list[Episode]:
    actor, episodes = model.session("actor", DEFAULTS.max_context), []
    for number, game in enumerate(json.loads(transcripts.read_text(encoding="utf-8"))):
        played = Episode(0, number, Task(game["task"], game["type"]), game["goal"])
        for index, step in enumerate(game["steps"]):
            seen = Observation(game["goal"], step["observation"], tuple(step["actions"]))
            played.steps.append(Step(index, seen, thought=step["thought"], action=step["action"]))
        offered = brief(game["type"], Wording.NEW)
        briefing = replace(offered, demonstrations=offered.demonstrations[: DEFAULTS.demos])
        episodes.append(attach_prompts(played, briefing, DEFAULTS, actor))
    return episodes


def recorded_steps(model: LocalModel, count: int, transcripts: Path = TRANSCRIPTS) -> list[RecordedStep]:
    """Evenly spaced among all steps but each episode's first, whose cost is that of reading the prompt."""
    pairs = [pair for episode in recorded_episodes(model, transcripts) for pair in pairwise(episode.steps)]
    chosen = []
    for before, step in evenly_spaced(pairs, count):
        previous, now = _question(model, before), _question(model, step)
        computed = previous.prompt.tokens + model.chat.action(str(before.action)).tokens[:-1]
        cached = shared_length(computed, now.prompt.tokens)
        chosen.append(RecordedStep(now.prompt, now.actions, now.continuations, previous, cached))
    return chosen


def _question(model: LocalModel, step: Step) -> Question:
    assert step.prompt is not None
    actions = step.observation.actions
    return Question(step.prompt, actions, tuple(map(model.chat.action, actions)))
