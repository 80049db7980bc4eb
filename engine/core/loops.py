"""Repeats: an action taken again on seeing the same thing, within one attempt."""

from collections.abc import Sequence

from engine.core.records import Step


def times_taken(history: Sequence[Step], observation: str, action: str | None) -> int:
    """How often this action has already answered this observation."""
    return sum(past.action == action and past.observation.text == observation for past in history)
