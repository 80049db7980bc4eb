"""What the text of --model, --critic and --gate means. The text is what a run stores, and only this module parses it.

Parsing never fails, so that a later release's run can be read. `setting_values` refuses what a user may not give.
"""

import math
from dataclasses import dataclass
from functools import cache

from engine.core.gate import RULES
from envs.custom import split_location


@dataclass(frozen=True)
class Local:
    """A model whose weights are loaded here. With no name, the one that fits the device."""

    name: str | None


@dataclass(frozen=True)
class Hosted:
    name: str


@dataclass(frozen=True)
class Function:
    location: str


@dataclass(frozen=True)
class Expert:
    reliability: float


@dataclass(frozen=True)
class Rule:
    name: str
    chance: float = 0.0


@dataclass(frozen=True)
class Fitted:
    path: str


@cache
def parse_model(text: str | None) -> Local | Hosted:
    kind, _, name = (text or "").partition(":")
    return Hosted(name.strip()) if kind.lower() == "api" else Local(text)


@cache
def parse_critic(text: str, model: str | None = None) -> Local | Hosted | Function | Expert:
    """`model` is the actor's, which `self` stands for."""
    kind, colon, number = text.lower().partition(":")
    if kind == "expert":
        return Expert(_number(number) if colon else 1.0)
    return Function(text) if _names_function(text) else parse_model(model if text.lower() == "self" else text)


@cache
def parse_gate(text: str) -> Rule | Fitted | Function:
    if text.lower().endswith(".json"):
        return Fitted(text)
    if _names_function(text):
        return Function(text)
    kind, _, number = text.lower().partition(":")
    return Rule(kind, _number(number)) if kind == "random" else Rule(text.lower())


def _names_function(text: str) -> bool:
    """Whether it is `FILE.py:NAME` or `MODULE:NAME`, and not a word of ours or a model's folder."""
    source, name = split_location(text)
    if source.lower().partition(":")[0] in (*RULES, "api", "expert"):
        return False
    return source.endswith(".py") or (bool(source) and name.strip("<>").isidentifier())


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
