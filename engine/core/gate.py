"""The actor's distribution, its ambiguity, and the rule that decides whether to ask the critic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

RULES = ("sag", "entropy", "margin", "always", "never", "random")


def softmax(scores: Sequence[float]) -> list[float]:
    best = max(scores)
    weights = [math.exp(score - best) for score in scores]
    total = math.fsum(weights)
    return [weight / total for weight in weights]


def normalised_entropy(scores: Sequence[float]) -> float:
    """From 0 when one action is certain to 1 when all are equally likely."""
    if len(scores) < 2:
        return 0.0
    entropy = math.fsum(-prob * math.log(prob) for prob in softmax(scores) if prob > 0)
    return min(1.0, max(0.0, entropy / math.log(len(scores))))


def top_two_margin(scores: Sequence[float]) -> float:
    """ln q1 - ln q2, taken from the scores so that it holds where q2 would underflow."""
    if len(scores) < 2:
        return math.inf
    first, second = sorted(scores, reverse=True)[:2]
    return first - second


@dataclass(frozen=True)
class Gate:
    """Everything that goes into one step's gate decision."""

    entropy: float
    margin: float
    tau: float
    delta: float
    rule: str = "sag"
    random_draw: bool = False
    """The random rule's draw."""
    cooling: bool = False
    """The critic was asked too recently."""
    forced: bool | None = None
    """A person's decision, which beats everything else."""

    @property
    def narrow(self) -> bool:
        return self.margin < self.delta

    @property
    def score(self) -> float:
        """The rules that ignore ambiguity still report SAG's score, so that runs can be compared."""
        if self.rule == "entropy":
            return self.entropy
        if self.rule == "margin":
            return float(self.narrow)
        return self.entropy + self.narrow

    @property
    def open(self) -> bool:
        if self.forced is not None:
            return self.forced
        fixed = {"always": True, "never": False, "random": self.random_draw}
        return not self.cooling and fixed.get(self.rule, self.score > self.tau)
