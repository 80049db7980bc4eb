"""A paired test that may be looked at after every task, and stopped as soon as it decides."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

SIGNIFICANT = 0.05
# Of a Beta prior on the share of the flips that are gains.
_PRIOR = 3


@dataclass
class SequentialTest:
    """Its e-value is a martingale if the agents are equal, so by Ville's inequality it seldom gets large at any time.

    The tasks must come in a random order, and meet agents that do not change.
    """

    tasks: int = 0
    gained: int = 0
    lost: int = 0
    p_value: float = 1.0
    """One over the largest e-value so far."""

    @classmethod
    def of(cls, outcomes: Iterable[tuple[bool, bool]]) -> "SequentialTest":
        test = cls()
        for ours, theirs in outcomes:
            test.add(ours, theirs)
        return test

    def add(self, ours: bool, theirs: bool) -> None:
        """Whether each side won the next task."""
        self.tasks, self.gained, self.lost = self.tasks + 1, self.gained + (ours > theirs), self.lost + (ours < theirs)
        mixed = _log_beta(self.gained + _PRIOR, self.lost + _PRIOR) - _log_beta(_PRIOR, _PRIOR)
        self.p_value = min(self.p_value, math.exp(-max(0, (self.gained + self.lost) * math.log(2) + mixed)))

    @property
    def is_decided(self) -> bool:
        return self.p_value <= SIGNIFICANT


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
