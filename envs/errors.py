"""The two kinds of error that reach a user as a message instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class BadInputError(Exception):
    """Something the user gave is wrong. The message names the cause and the fix."""


class MissingDataError(BadInputError):
    """A benchmark's data is not on this machine, so its starter split is all that can be played."""


class RunError(Exception):
    """Something broke while running. What was finished before it is kept."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> BadInputError:
    """Refuse a name that is not in a short list, pointing at the nearest one."""
    names = list(known)
    nearest = get_close_matches(name, names, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else ""
    choices = f"Choose from: {', '.join(names)}." if len(names) <= 12 else ""
    return BadInputError(" ".join(filter(None, [f"Unknown {kind} {name!r}.", hint, choices])))
