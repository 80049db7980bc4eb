"""The errors that reach a user as a message instead of a traceback."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class BadInputError(Exception):
    """Something the user gave is wrong. The message names the cause and the fix."""


class MissingDataError(BadInputError):
    """A benchmark's data is not on this machine, so its starter split is all that can be played."""


class TooFewTasksError(BadInputError):
    """The data has only part of a split, which no score may pass for but a person may well look at."""

    def __init__(self, message: str, available: int = 0) -> None:
        super().__init__(message)
        self.available = available


class RunError(Exception):
    """Something broke while running. What was finished before it is kept."""


class RunHaltedError(RunError):
    """The run cannot go on for now, through no fault of the agent, so the episode in play is not counted."""


class BudgetSpentError(RunHaltedError):
    """The run has reached the cost that the user allowed."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> BadInputError:
    """Refuse a name that is not in a short list, pointing at the nearest one."""
    names = list(known)
    nearest = get_close_matches(name, names, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else ""
    choices = f"Choose from: {', '.join(names)}." if len(names) <= 12 else ""
    return BadInputError(" ".join(filter(None, [f"Unknown {kind} {name!r}.", hint, choices])))


def first_sentence(error: Exception) -> str:
    """Of a library's message, without its full stop. The rest is usually advice for programmers."""
    return re.split(r"\.\s|\n", str(error).strip())[0].rstrip(".")
