"""Where output goes, and how a command ends. Results go to standard output, everything else to standard error."""

import json
import os
import signal
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import typer
from rich.console import Console
from rich.text import Text

from envs.errors import BadInputError, RunError
from sag_tui.text import printable

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def console(*, stderr: bool = False) -> Console:
    """A console that takes strings as they are."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(message: str) -> None:
    console(stderr=True).print(printable(message), soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Turn expected errors into a message and an exit status."""

    @wraps(command)
    def reporting(**arguments: Any) -> None:
        # A scheduler's SIGTERM gets the same orderly stop as Ctrl-C, even in a script's job, which ignores Ctrl-C.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
        try:
            command(**arguments)
        except (BadInputError, RunError) as error:
            console(stderr=True).print(Text.assemble(("Error: ", "bold red"), printable(str(error))), soft_wrap=True)
            raise typer.Exit(BAD_INPUT if isinstance(error, BadInputError) else FAILED) from None
        except KeyboardInterrupt:
            raise typer.Exit(INTERRUPTED) from None
        except BrokenPipeError:
            # The reader, such as `head`, has what it wanted. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    return reporting
