"""Repeats: an action taken again on seeing the same thing, within one attempt."""

from collections.abc import Sequence
from itertools import pairwise

from engine.core.records import Step


def times_taken(history: Sequence[Step], observation: str, action: str | None) -> int:
    """How often this action has already answered this observation."""
    return sum(past.action == action and past.observation.text == observation for past in history)


def repeated_steps(steps: Sequence[Step]) -> list[int]:
    """The numbers of the steps that did again what an earlier one did."""
    first: dict[tuple[int, str, str | None], int] = {}
    return [step.number for step in steps if first.setdefault(_key(step), step.number) != step.number]


def loop_starts(steps: Sequence[Step]) -> set[int]:
    """The first step that repeats another, and that other. Empty if none does."""
    first: dict[tuple[int, str, str | None], int] = {}
    for step in steps:
        if (earlier := first.setdefault(_key(step), step.number)) != step.number:
            return {earlier, step.number}
    return set()


def returning_steps(steps: Sequence[Step]) -> set[int]:
    """The numbers of the steps that led back to an earlier observation, with the same actions on offer.

    An open step must also be a repeat: it has no list of actions to show progress by, and many calls answer "ok".
    """
    seen, returns, repeats = set(), set(), set(repeated_steps(steps))
    for step, following in pairwise(steps):
        seen.add(_state(step))
        if _state(following) in seen and (step.number in repeats or not step.observation.is_open):
            returns.add(step.number)
    return returns


def _state(step: Step) -> tuple[int, str, tuple[str, ...]]:
    seen = step.observation
    return step.attempt, seen.text, () if seen.is_open else seen.actions


def _key(step: Step) -> tuple[int, str, str | None]:
    return step.attempt, step.observation.text, step.action
