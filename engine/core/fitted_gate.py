"""A gate that `calibrate` fitted: the gain that it expects of a critic call, as a sum of one part a feature."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, field_validator

from engine.core.actions import verb_of
from engine.core.gate import normalised_entropy, top_two_margin
from engine.core.loops import times_taken
from engine.core.records import Step
from envs.paths import with_home

FEATURES = (
    *("entropy", "margin", "narrow"),
    *("repeats", "first_repeat", "tried"),
    *("steps_used", "steps_left", "earlier_calls"),
)
KIND = "action:"
"""Followed by a verb, it names the feature that is 1 when the actor proposes an action of that kind."""
AVERAGE = "average"
# Past these, more says nothing new, and a few extreme steps would decide a linear fit.
_WIDEST_MARGIN, _MOST_REPEATS = 5.0, 2


def features_of(step: Step, history: Sequence[Step], max_steps: int, delta: float) -> dict[str, float]:
    """What is known of a scored step with no further model call. `history` is the attempt's earlier steps."""
    scores = [action.score for action in step.scores]
    margin, repeats = top_two_margin(scores), times_taken(history, step.observation.text, step.actor_action)
    return {
        "entropy": normalised_entropy(scores),
        "margin": min(margin, _WIDEST_MARGIN),
        "narrow": float(margin < delta),
        "repeats": min(repeats, _MOST_REPEATS),
        # A call is worth most as a loop begins, which no line through the count of repeats can say.
        "first_repeat": float(repeats == 1),
        "tried": float(any(past.action == step.actor_action for past in history)),
        "steps_used": len(history),
        "steps_left": max_steps - len(history),
        "earlier_calls": sum(bool(past.critiques) for past in history),
        KIND + verb_of(step.actor_action or ""): 1.0,
    }


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Term(_Record):
    weight: float
    mean: float
    """The feature's mean over the fitted steps, at which it adds nothing."""


# A gate's file has `~` for the home folder.
_MaybePath = Annotated[str, AfterValidator(with_home)]


class FittedOn(_Record):
    env: _MaybePath
    split: str
    tasks: tuple[_MaybePath, ...]


class FittedGate(_Record):
    format: Literal[1] = 1
    average: float
    """The mean gain of a call, in episodes won."""
    terms: dict[str, Term]
    tau: float
    delta: float
    fitted_on: FittedOn

    @field_validator("terms")
    @classmethod
    def _known(cls, terms: dict[str, Term]) -> dict[str, Term]:
        for name in terms:
            if name not in FEATURES and not name.startswith(KIND):
                raise ValueError(f"{name!r} is not {', '.join(FEATURES)} or {KIND}VERB")
        return terms

    def parts(self, features: dict[str, float]) -> dict[str, float]:
        """They add up to the score."""
        own = {name: term.weight * (features.get(name, 0.0) - term.mean) for name, term in self.terms.items()}
        return {AVERAGE: self.average} | own
