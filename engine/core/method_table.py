"""What settings and reports need to know of each method, without importing it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Method:
    location: str
    """Its `module:function` in `engine.methods`."""
    uses_model: bool = True
    has_critic: bool = False
    """Whether it has SAG's gate and critic."""
    is_sags_actor: bool = False
    """Whether its actor is SAG's, whose top score is its action."""
    options: tuple[str, ...] = ()
    """The settings that it takes and most methods do not."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    scores_actions: bool = True
    """Whether it may need a distribution over the admissible actions."""
    exact_because: str | None = None
    """What it does that a server allows only if it gives exact scores."""
    needs_thoughts: bool = False
    needs_experience: bool = False
    sees_actions: bool = True
    """Whether its choice draws on the list of admissible actions."""
    inadmissible: str | None = None
    """What becomes of an answer that is not admissible, if it can give one: wasted, dropped or replaced."""


METHODS = {
    "sag": Method("sag:decide", has_critic=True, is_sags_actor=True, defaults={"sft_every": 10}),
    "scored": Method("sag:decide_alone", is_sags_actor=True),
    "react": Method(
        "react:decide",
        options=("thought_turns",),
        defaults={"thought_tokens": 100},
        scores_actions=False,
        sees_actions=False,
        inadmissible="wasted",
    ),
    "reflexion": Method(
        "reflexion:decide",
        options=("thought_turns", "attempts"),
        defaults={"thought_tokens": 100, "attempts": 3},
        scores_actions=False,
        sees_actions=False,
        inadmissible="wasted",
    ),
    "debate": Method(
        "debate:decide",
        options=("samples", "temperature", "rounds"),
        defaults={"samples": 3, "temperature": 1.0},
        inadmissible="dropped",
    ),
    "cer": Method(
        "cer:decide",
        options=("samples", "temperature", "confidence"),
        defaults={"samples": 10, "temperature": 1.0},
        exact_because="weighs each answer by the probabilities of its tokens",
        inadmissible="dropped",
    ),
    "traj-bootstrap": Method(
        "traj_bootstrap:decide",
        options=("examples", "temperature", "experience", "embedder"),
        defaults={"temperature": 0.1},
        scores_actions=False,
        exact_because="changes the examples in the middle of a reply",
        needs_thoughts=True,
        sees_actions=False,
        inadmissible="wasted",
    ),
    "lac": Method(
        "lac:decide",
        options=("samples", "rollout_steps", "lac_alpha"),
        defaults={"samples": 5},
        exact_because="scores the words of its verdicts",
        needs_thoughts=True,
    ),
    "retrospex": Method(
        "retrospex:decide",
        options=("samples", "temperature", "experience", "embedder", "iql_epochs", "actor_decay", "actor_floor"),
        defaults={"samples": 4, "temperature": 0.9},
        exact_because="weighs each candidate by the probabilities of its tokens",
        needs_experience=True,
        inadmissible="replaced",
    ),
    "expert": Method("model_free:follow_expert", uses_model=False),
    "random": Method("model_free:pick_at_random", uses_model=False),
}
IMPORTED = "imported"
"""The method and the environment of a run that was made of logs. Neither can be played."""
# What a method that does not take these is stored with.
UNUSED_OPTIONS = {"samples": 1, "temperature": 0, "attempts": 1, "actor_decay": 1, "actor_floor": 1}


def find_method(name: str) -> Method:
    """A method's facts. For a stored run's method that is unknown here, those that hide none of its rows."""
    return METHODS.get(name) or Method("", uses_model=name != IMPORTED, has_critic=name != IMPORTED)
