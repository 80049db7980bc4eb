"""The actor's distribution, its ambiguity, and the rule that decides whether to ask the critic."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from typing import Literal, NamedTuple, Protocol

DEFAULT_TAU = 0.3
HIGHEST_SCORE = 2.0
"""Of SAG's gate, whose lowest is 0."""
Reason = Literal["rule", "stuck", "person"]


def softmax(scores: Sequence[float]) -> list[float]:
    best = max(scores)
    weights = [math.exp(score - best) for score in scores]
    total = math.fsum(weights)
    return [weight / total for weight in weights]


def normalised_entropy(scores: Sequence[float], places: int = 0) -> float:
    """From 0 when one action is certain to 1 when all are equally likely, or as many as there are `places` for."""
    if len(scores) < 2:
        return 0.0
    entropy = math.fsum(-prob * math.log(prob) for prob in softmax(scores) if prob > 0)
    return min(1.0, max(0.0, entropy / math.log(max(len(scores), places))))


def entropy_range(known: Sequence[float], rest: Sequence[float]) -> tuple[float, float]:
    """The least and the most that `normalised_entropy` can be, if the `rest` have at most their scores' mass."""
    count = len(known) + len(rest)
    within = normalised_entropy(known) * math.log(len(known))
    if not rest:
        return (normalised_entropy(known),) * 2
    most = math.fsum(softmax([*known, *rest])[len(known) :])

    def entropy(share: float, spread: float) -> float:
        split = -math.fsum(part * math.log(part) for part in (share, 1 - share) if part > 0)
        return min(1.0, ((1 - share) * within + share * spread + split) / math.log(count))

    # Entropy is concave in the rest's share. So it is least at an end, and most at its peak if that can be reached.
    peak = len(rest) / (len(rest) + math.exp(within))
    return min(entropy(0, 0), entropy(most, 0)), entropy(min(most, peak), math.log(len(rest)))


def top_two_margin(scores: Sequence[float]) -> float:
    """ln q1 - ln q2, taken from the scores so that it holds where q2 would underflow."""
    if len(scores) < 2:
        return math.inf
    first, second = sorted(scores, reverse=True)[:2]
    return first - second


class Rule(Protocol):
    def __call__(self, gate: "Gate", /) -> float | bool:
        """A score, which asks the critic if it is above tau, or a plain yes or no."""


def _sag_score(gate: "Gate") -> float:
    return gate.entropy + gate.narrow


RULES: dict[str, Rule] = {
    "sag": _sag_score,
    # The same rule under a name that brings other defaults.
    "starter": _sag_score,
    "entropy": lambda gate: gate.entropy,
    "margin": lambda gate: float(gate.narrow),
    "always": lambda gate: True,
    "never": lambda gate: False,
    "random": lambda gate: gate.random_draw,
}


class Verdict(NamedTuple):
    score: float
    """A rule that answers yes or no still reports SAG's score, so that runs can be compared."""
    reason: Reason | None
    """What opened the gate, or None if it is shut. Where the rule asks, being stuck as well adds nothing."""


@dataclass(frozen=True)
class Gate:
    """One step's gate decision, and all that went into it. `dataclasses.replace` decides anew."""

    entropy: float
    margin: float
    tau: float
    delta: float
    rule: str = "sag"
    random_draw: bool = False
    """The random rule's draw."""
    cooling: bool = False
    """The critic was asked too recently, or too often about this observation."""
    forced: bool | None = None
    """A person's decision, which beats everything else."""
    stuck: bool = False
    """Under --ask-when-stuck, the actor is about to repeat itself."""
    answer: float | bool | None = None
    """What a user's function or a fitted gate said, in place of a rule of ours."""
    parts: Mapping[str, float] = field(default_factory=dict, hash=False)
    """What each feature adds to a fitted gate's answer."""
    stored: InitVar[Verdict | None] = None
    """The verdict of a step that is read back, whose rule may be unknown here."""
    verdict: Verdict = field(init=False)

    def __post_init__(self, stored: Verdict | None) -> None:
        object.__setattr__(self, "verdict", stored or self._decide())

    def _decide(self) -> Verdict:
        answer = RULES[self.rule](self) if self.answer is None else self.answer
        score, asks = (_sag_score(self), answer) if isinstance(answer, bool) else (answer, answer > self.tau)
        reason: Reason | None = None if self.cooling else "rule" if asks else "stuck" if self.stuck else None
        if self.forced is None:
            return Verdict(score, reason)
        return Verdict(score, (reason or "person") if self.forced else None)

    @property
    def narrow(self) -> bool:
        return self.margin < self.delta

    @property
    def ambiguous(self) -> bool:
        """Whether SAG's gate would ask at the default tau, whatever this one's rule and tau are."""
        return _sag_score(self) > DEFAULT_TAU

    @property
    def score(self) -> float:
        return self.verdict.score

    @property
    def open(self) -> bool:
        return self.verdict.reason is not None

    @property
    def has_own_scale(self) -> bool:
        """Whether its score is a user's or a fitted one, which may be of any size."""
        return isinstance(self.answer, float)

    @property
    def can_decide(self) -> bool:
        """Whether it can be put to other thresholds, which a stored rule that is unknown here cannot."""
        return self.answer is not None or self.rule in RULES
