"""The learning rate of online updates, where the user gave none."""

from engine.core.settings import Settings
from engine.core.validation import changed

PAPER_LEARNING_RATE = 5e-5
# A small model with a new adapter has the whole task to learn, in a hundred optimiser steps or so.
_BEGINNERS_LEARNING_RATE = 1.5e-3
_SMALL_MODEL_PARAMETERS = 1e9


def with_learning_rate(settings: Settings, parameters: int | None = None) -> Settings:
    """The settings with the learning rate spelled out. `parameters` is the size of a local actor."""
    is_beginner = parameters is not None and parameters < _SMALL_MODEL_PARAMETERS and not settings.adapter
    default = _BEGINNERS_LEARNING_RATE if is_beginner else PAPER_LEARNING_RATE
    return changed(settings, learning_rate=settings.learning_rate or default)
