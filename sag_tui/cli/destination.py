"""Where a command's result goes: `--output` or standard output, whole or not at all."""

import os
import re
import stat
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TextIO

import typer

from envs.errors import BadInputError, RunError
from envs.paths import expanded, whole_file
from sag_tui.cli.output import NO_ROOM, discard_standard_output, no_room

OutputOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Write here, not to standard output.")]

_SQLITE_HEADER = b"SQLite format 3\0"
_BESIDE_A_DATABASE = re.compile(r"-(wal|shm|journal)$")
# Each promises a binary file, which only a format of that name can keep.
_BINARY_SUFFIXES = re.compile(
    r"\.(parquet|pq|arrow|feather|avro|orc|h5|hdf5?|np[yz]|pkl|pickle|pth?|safetensors|msgpack|bson|mat|rds|dta|sav"
    r"|db|sqlite3?|duckdb|xls[xmb]?|docx?|pptx?|od[st]|pdf|png|jpe?g|gif|gz|bz2|xz|zst|lz4|zip|7z|rar|tar|tgz)"
)
# Each promises text of a certain form, which a command's usual format is not.
_TEXT_FORMAT_SUFFIXES = re.compile(r"\.([ct]sv|tab|x?html?|xml|svg|ya?ml|toml|ini|md|markdown|rst|rtf|tex|sql|ipynb)")


def check_output(output: Path | None, formats: Mapping[str, Sequence[str]]) -> None:
    """Refuse to replace a database, or to put text under a name that promises something else.

    Call it before opening a store: closing any handle on a file drops the process's locks on it.
    """
    if output is None:
        return
    with writing_errors(output):
        path = Path(os.path.realpath(expanded(output)))
        if _is_database(path) or _is_database(Path(_BESIDE_A_DATABASE.sub("", str(path)))):
            raise BadInputError(f"--output {output} is a database, or part of one. Choose another file.")
    if _BINARY_SUFFIXES.fullmatch(suffix := output.suffix.lower()) and not any(
        suffix in own for own in formats.values()
    ):
        raise BadInputError(f"Cannot write a {output.suffix} file. Give --output one of: {_suffixes(formats)}.")


def implied_format(output: Path, formats: Mapping[str, Sequence[str]], usual: str | None = None) -> str:
    """The format that has the file's suffix, or else the `usual` one, unless the suffix promises another."""
    for name, suffixes in formats.items():
        if output.suffix.lower() in suffixes:
            return name
    if usual and not _TEXT_FORMAT_SUFFIXES.fullmatch(output.suffix.lower()):
        return usual
    raise BadInputError(
        f"The name {output.name} implies no format. Add --format with one of: {', '.join(formats)}. "
        f"Or end it in one of: {_suffixes(formats)}."
    )


def is_json_file(output: Path | None, form: str, able: Sequence[str]) -> bool:
    """Whether the name promises one JSON document. Only the `able` formats can keep that promise."""
    if output is None or output.suffix.lower() != ".json":
        return False
    if form not in able:
        raise BadInputError(f"{output.name} would hold {form}, and not JSON. Choose another name or --format.")
    return True


@contextmanager
def writing_errors(place: Path | str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        if error.errno in NO_ROOM:
            raise RunError(no_room(place, error)) from None
        raise BadInputError(f"Cannot write {place}: {error.strerror}. Choose another path.") from None


@contextmanager
def destination(output: Path | None) -> Iterator[TextIO]:
    with (
        writing_errors(output or "to standard output"),
        whole_file(expanded(output)) if output else _standard_output() as stream,
    ):
        yield stream
        stream.flush()


@contextmanager
def _standard_output() -> Iterator[TextIO]:
    """If it leads to a file and the disk fills up, the file is cut back to what it held before."""
    before = os.fstat(1)
    try:
        yield sys.stdout
    except OSError as error:
        if error.errno in NO_ROOM:
            if stat.S_ISREG(before.st_mode):
                os.ftruncate(1, os.lseek(1, before.st_size, os.SEEK_SET))
            discard_standard_output()
        raise


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _suffixes(formats: Mapping[str, Sequence[str]]) -> str:
    return ", ".join(suffix for suffixes in formats.values() for suffix in suffixes if suffix)
