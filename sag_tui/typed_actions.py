"""Which action a person means by what they typed."""

from engine.core.actions import is_admissible
from envs.errors import unknown_name
from envs.protocol import Observation
from envs.registry import Benchmark
from envs.tool_calls import checked_call
from sag_tui.text import printable

_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def as_offered(typed: str, observation: Observation, benchmark: Benchmark) -> str:
    """The action to send, with case, spacing, colours and curly quotes forgiven. A user's world must offer it."""
    if typed in observation.actions:
        return typed
    if matches := [offered for offered in observation.actions if _plain(offered) == _plain(typed)]:
        return matches[0]
    if is_admissible(typed, observation):
        return typed
    if observation.tools:
        return checked_call(typed, observation.tools)
    if benchmark.built_in:
        return _plain(typed)
    before, after = observation.blank or ("", "")
    filled = f"{before}{typed[len(before) : len(typed) - len(after)]}{after}"
    if _plain(filled) == _plain(typed) and is_admissible(filled, observation):
        return filled
    raise unknown_name("action", typed, observation.actions)


def _plain(action: str) -> str:
    return " ".join(printable(action).translate(_STRAIGHT_QUOTES).lower().split())
