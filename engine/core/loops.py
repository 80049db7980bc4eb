"""Repeats: an action taken again on seeing the same thing, within one attempt."""

from collections.abc import Sequence

from engine.core.records import Step


def times_taken(history: Sequence[Step], observation: str, action: str | None) -> int:
    """How often this action has already answered this observation."""
    return sum(past.action == action and past.observation.text == observation for past in history)


def repeated_steps(steps: Sequence[Step]) -> list[int]:
    """The numbers of the steps that did again what an earlier one did."""
    first: dict[tuple[int, str, str | None], int] = {}
    return [
        step.number
        for step in steps
        if first.setdefault((step.attempt, step.observation.text, step.action), step.number) != step.number
    ]
