"""What critic calls were measured to be worth."""

from collections.abc import Sequence

from engine.analysis.run_data import Metrics
from engine.analysis.statistics import mean
from engine.core.records import CallValue


def value_of_calls(values: Sequence[CallValue]) -> Metrics:
    """`gain` is the episodes won by a call, on average."""
    return {
        "steps": len(values),
        "episodes": len({value.episode for value in values}),
        "helped": sum(value.gain > 0 for value in values),
        "hurt": sum(value.gain < 0 for value in values),
        "gain": mean(value.gain for value in values),
    }
