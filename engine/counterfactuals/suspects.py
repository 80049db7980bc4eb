"""The changes of one action that are most likely to win a lost episode, best first. It needs no model."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from engine.core.gate import normalised_entropy
from engine.core.loops import loop_starts, repeated_steps
from engine.core.records import Episode, Step

# All are factors of a change's weight.
_ADVISED, _OVERRULED = 8.0, 4.0
_NEVER_TAKEN, _NAMES_THE_GOAL = 2.0, 2.0
_AT_A_LOOPS_START, _INSIDE_A_LOOP = 2.0, 0.4
# Once a change has failed, those like it are less likely to work.
_SAME_STEP, _SAME_BUT_FOR_NUMBERS = 0.6, 0.5
_LEAST_DOUBT, _AMBIGUOUS = 0.3, 0.3


class Suspect(NamedTuple):
    step: int
    action: str
    source: str
    """Why it is tried: expert, overruled, loop, ambiguous or other."""


def suspects(episode: Episode, *, with_expert: bool = True) -> Iterator[Suspect]:
    """Every other action at every step of the last attempt."""
    weights = dict(_weighed(episode, with_expert))
    stems = {suspect.action: re.sub(r"\d+", "", suspect.action) for suspect in weights}
    while weights:
        best = max(weights, key=weights.__getitem__)
        del weights[best]
        yield best
        for other in weights:
            weights[other] *= _SAME_STEP if other.step == best.step else 1
            weights[other] *= _SAME_BUT_FOR_NUMBERS if stems[other.action] == stems[best.action] else 1


def _weighed(episode: Episode, with_expert: bool) -> Iterator[tuple[Suspect, float]]:
    steps = [step for step in episode.steps if step.attempt == episode.attempt]
    starts, repeats = loop_starts(steps), set(repeated_steps(steps))
    taken, goal_words = {step.action for step in steps}, _long_words(episode.goal)
    for place, step in enumerate(steps):
        entropy = normalised_entropy([action.score for action in step.scores])
        # An early change leaves more steps in which to win.
        of_step = (_LEAST_DOUBT + entropy) * (1 - place / len(steps) / 2)
        of_step *= _AT_A_LOOPS_START if step.number in starts else _INSIDE_A_LOOP if step.number in repeats else 1
        kind = "loop" if step.number in starts else "ambiguous" if entropy > _AMBIGUOUS else "other"
        overruled = [step.actor_action, *(critique.action for critique in step.critiques)]
        advised = step.expert_action if with_expert else None
        for rank, action in enumerate(_alternatives(step, advised), 1):
            weight, source = (
                (_ADVISED, "expert")
                if action == advised
                else (_OVERRULED, "overruled")
                if action in overruled
                else (rank**-0.5, kind)
            )
            if action not in taken:
                weight *= _NEVER_TAKEN * (_NAMES_THE_GOAL if goal_words & _long_words(action) else 1)
            yield Suspect(step.number, action, source), of_step * weight


def _alternatives(step: Step, advised: str | None) -> list[str]:
    """In the actor's order, where it scored them."""
    ranked = [action.text for action in sorted(step.scores, key=lambda action: -action.score)]
    actions = dict.fromkeys([*ranked, *step.observation.actions, advised])
    return [action for action in actions if action is not None and action != step.action]


def _long_words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d]{3,}", text.lower())) - {"the", "and", "with", "from", "put", "examine", "look"}
