"""Repeats: an action taken again on seeing the same thing, within one attempt."""

from collections.abc import Sequence
from itertools import pairwise

from engine.core.records import Step
from envs.tool_calls import parse_call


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

    A tool call must be a repeat instead: many calls answer "ok", and those on offer are only the actor's guesses.
    """
    # A stored step has no tools, so a call is known by its form.
    calls = {step.number for step in steps if parse_call(step.action or "")}
    states = [(step.attempt, step.observation.text, () if calls else step.observation.actions) for step in steps]
    seen, returns, new_calls = set(), set(), calls.difference(repeated_steps(steps))
    for step, (state, following) in zip(steps, pairwise(states), strict=False):
        seen.add(state)
        if following in seen and step.number not in new_calls:
            returns.add(step.number)
    return returns


def _key(step: Step) -> tuple[int, str, str | None]:
    return step.attempt, step.observation.text, step.action
