"""Which admissible action a text names."""

import re
from collections.abc import Sequence

from envs.protocol import Observation

_DECORATION = "\"'`*_ "


def is_admissible(action: str, observation: Observation) -> bool:
    """Whether it is offered, or fills the blank where the agent writes its own."""
    if action in observation.actions or observation.blank is None:
        return action in observation.actions
    before, after = observation.blank
    words = action.removeprefix(before).removesuffix(after)
    return action == f"{before}{words}{after}" and bool(words.strip())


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
    """An action's kind, which is its first word: `go` for "go to shelf 1", and `click` for "click[buy now]"."""
    return re.split(r"[^\w-]", action.strip().lower(), maxsplit=1)[0]
