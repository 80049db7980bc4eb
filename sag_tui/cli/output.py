"""Where output goes, and how a command ends. Results go to standard output, everything else to standard error."""

import errno
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any, TextIO

import typer
from rich.console import Console
from rich.text import Text

from engine.core.strict_json import strict_json
from envs.errors import BadInputError, RunError
from sag_tui.text import printable

if TYPE_CHECKING:
    from engine.core.settings import Settings

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_json_stream: TextIO | None = None


def console(stream: TextIO | None = None, *, stderr: bool = False) -> Console:
    """A console that takes strings as they are."""
    return Console(file=stream, stderr=stderr, markup=False, emoji=False, highlight=False)


def say(message: str) -> None:
    console(stderr=True).print(printable(message), soft_wrap=True)


def say_error(message: str) -> None:
    console(stderr=True).print(Text.assemble(("Error: ", "bold red"), printable(message)), soft_wrap=True)


def no_room(place: object, error: OSError) -> str:
    return f"Cannot write {place}: {error.strerror}. Make room, or write somewhere else."


def discard_standard_output() -> None:
    """Drop what could not be written, or Python would complain again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), (_json_stream or sys.stdout).fileno())


def reserve_standard_output() -> None:
    """Keep it for `print_json`. All else that Python, C or a child process prints goes to standard error.

    It is never given back, since they can also print as the process exits.
    """
    global _json_stream
    _json_stream, sys.stdout = sys.stdout, sys.stderr
    if _json_stream is sys.__stdout__:
        _json_stream = os.fdopen(os.dup(1), "w")
        os.dup2(sys.stderr.fileno(), 1)


def say_loading(model: str, settings: "Settings") -> None:
    weights = f", with {settings.quantize} weights" if settings.quantize else ""
    say(f"Loading {model} on {settings.device} in {settings.dtype}{weights}.")


@contextmanager
def slow_work_bar() -> Iterator[Callable[[str, float], None]]:
    """Somewhere to report slow work, as `stage` or `stage: detail`. Nothing shows unless there is some."""
    from rich.progress import Progress, TaskID

    stream, tenths_said = console(stderr=True), set()
    stages: dict[str, TaskID] = {}
    bar = Progress(console=stream, transient=True, disable=not stream.is_terminal)

    def report(doing: str, share: float) -> None:
        stage, _, detail = doing.partition(":")
        if stage not in stages:
            for earlier in stages.values():
                bar.update(earlier, completed=1)
            stages[stage] = bar.add_task(doing, total=1)
            bar.start()
        bar.update(stages[stage], completed=share, description=doing)
        tenth = stage, int(share * 10) if detail else 0
        if not stream.is_terminal and tenth not in tenths_said:
            tenths_said.add(tenth)
            say(f"{doing} ({share:.0%})" if detail else doing)

    try:
        yield report
    finally:
        if stages and stream.is_terminal:
            bar.stop()


def print_json(value: object) -> None:
    print(strict_json(value), file=_json_stream, flush=True)


def reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Turn expected errors into a message and an exit status."""

    @wraps(command)
    def reporting(**arguments: Any) -> None:
        # A scheduler's SIGTERM gets the same orderly stop as Ctrl-C, even in a script's job, which ignores Ctrl-C.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
        try:
            command(**arguments)
            print(end="", flush=True)
        except (BadInputError, RunError) as error:
            say_error(str(error))
            raise typer.Exit(BAD_INPUT if isinstance(error, BadInputError) else FAILED) from None
        except KeyboardInterrupt:
            raise typer.Exit(INTERRUPTED) from None
        except BrokenPipeError:
            # The reader, such as `head`, has what it wanted.
            discard_standard_output()

    return reporting
