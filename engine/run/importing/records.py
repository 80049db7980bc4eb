"""A log's conversations as JSON values, one at a time and each with its line, however the file is laid out."""

import errno
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

_CHUNK = 2**20
_LONGEST_RECORD = 64 * 2**20
_SPACE = re.compile(r"\s*")


class RecordError(Exception):
    """Its message says what is wrong with a record, and how to mend it."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem)
        self.line = line


def records_in(file: Path) -> Iterator[tuple[int, Any]]:
    """Messages that follow one another, in an array or a line each, are one conversation."""
    if file.exists() and not file.is_file():
        raise OSError(errno.EINVAL, "it is a folder or a pipe, and not a file")
    with file.open("rb") as start:
        encoding = json.detect_encoding(start.read(4))
    with file.open(encoding=encoding, errors="surrogateescape") as stream:
        first_line, messages = 0, list[Any]()
        for line, value in _Reader(stream).values():
            if isinstance(value, dict) and "role" in value:
                first_line = first_line if messages else line
                messages.append(value)
                continue
            if messages:
                yield first_line, messages
                messages = []
            if value is not _BOUNDARY:
                yield line, value


_BOUNDARY = object()


class _Reader:
    """The json module reads only whole texts, and the streaming libraries give no line numbers."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._text, self._place, self._line = stream, "", 0, 1
        self._decode = json.JSONDecoder().raw_decode

    def values(self) -> Iterator[tuple[int, Any]]:
        """Each value at the top of the file or, for an array, each of its items. `_BOUNDARY` marks what parts them."""
        while sign := self._next_sign():
            if sign != "[":
                yield self._line, self._value()
                continue
            yield self._line, _BOUNDARY
            self._move_to(self._place + 1)
            while self._next_sign() != "]":
                yield self._line, self._value()
                if (sign := self._next_sign()) not in (",", "]"):
                    raise RecordError("the array has no comma or end here. Mend its JSON.", self._line)
                self._move_to(self._place + (sign == ","))
            self._move_to(self._place + 1)
            yield self._line, _BOUNDARY
        yield self._line, _BOUNDARY

    def _next_sign(self) -> str:
        """The first character that is not white space, or nothing at the file's end."""
        while True:
            space = _SPACE.match(self._text, self._place)
            self._move_to(space.end() if space else self._place)
            if self._place < len(self._text) or not self._read_more():
                return self._text[self._place : self._place + 1]

    def _value(self) -> Any:
        while True:
            try:
                value, end = self._decode(self._text, self._place)
            except json.JSONDecodeError as error:
                # No token spans lines, so only a fault on the last line that was read can come of the text's end.
                if self._text.find("\n", error.pos) < 0 and self._read_more():
                    continue
                line = self._line + self._text[self._place : error.pos].rstrip().count("\n")
                raise RecordError(
                    f"this is not JSON ({error.msg.lower()}). Mend it, or take the record out.", line
                ) from None
            except (ValueError, RecursionError):
                raise RecordError(
                    "a number is too long here, or the nesting too deep. Take the record out.", self._line
                ) from None
            self._move_to(end)
            return value

    def _read_more(self) -> bool:
        held = len(self._text) - self._place
        if held > _LONGEST_RECORD:
            raise RecordError(
                f"a record is longer than {_LONGEST_RECORD // 2**20} MB. Write a conversation a line.", self._line
            )
        try:
            more = self._stream.read(max(_CHUNK, held))
        except UnicodeError:
            raise RecordError("the file is not valid Unicode. Save it as UTF-8.", self._line) from None
        if more:
            self._text, self._place = self._text[self._place :] + more, 0
        return bool(more)

    def _move_to(self, place: int) -> None:
        self._line += self._text.count("\n", self._place, place)
        self._place = place
