"""Which admissible action a text names."""

import re
from collections.abc import Sequence

from envs.protocol import Observation
from envs.tool_calls import parse_call, valid_call

_DECORATION = "\"'`*_ "


def is_admissible(action: str, observation: Observation) -> bool:
    """Whether it is offered, fills the blank where the agent writes its own, or is a valid call in canonical form."""
    if observation.tools and valid_call(action, observation.tools) == action:
        return True
    if action in observation.actions or observation.blank is None:
        return action in observation.actions
    before, after = observation.blank
    words = action.removeprefix(before).removesuffix(after)
    return action == f"{before}{words}{after}" and bool(words.strip())


def named_action(answer: str, observation: Observation) -> str | None:
    """The admissible action that an answer states: a valid call, a listed action, or words in the blank."""
    if observation.tools and (call := valid_call(answer, observation.tools)):
        return call
    if listed := parse_action(answer, observation.actions):
        return listed
    stated = " ".join(answer.split()).strip(_DECORATION).removesuffix(".")
    return stated if is_admissible(stated, observation) else None


def parse_action(answer: str, actions: Sequence[str]) -> str | None:
    """The admissible action that an answer states, or None. Case, quotes and a remark after it are forgiven."""
    stated = " ".join(answer.split()).lstrip(_DECORATION)
    if stated in actions:
        return stated
    named = [
        action
        for action in actions
        if re.match(rf"{re.escape(action)}[{_DECORATION}]*($|[.,;!](\s|$)|[.!][{_DECORATION}]+$|\(|- )", stated, re.I)
    ]
    return max(named, key=len, default=None)


def verb_of(action: str) -> str:
    """An action's kind, which is its first word: `go` for "go to shelf 1", and `click` for "click[buy now]".

    A call's is its tool's name.
    """
    if call := parse_call(action):
        return call[0]
    return re.split(r"[^\w-]", action.strip().lower(), maxsplit=1)[0]
