"""`--output`: a file in place of standard output."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, TextIO

import typer

from envs.errors import BadInputError
from envs.paths import expanded

OutputOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Write here, not to standard output.")]


def check_output(output: Path | None, db: Path) -> None:
    if output and expanded(output).resolve() == db.resolve():
        raise BadInputError(f"--output {output} is the database itself. Choose another file.")


@contextmanager
def writing_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BadInputError(f"Cannot write {error.filename or 'the output'}: {error.strerror}.") from None


@contextmanager
def destination(output: Path | None) -> Iterator[TextIO]:
    with (
        writing_errors(),
        expanded(output).open("w", encoding="utf-8", newline="") if output else nullcontext(sys.stdout) as stream,
    ):
        yield stream
        stream.flush()
