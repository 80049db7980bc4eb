"""Reads the data files, one of which is too large to hold in memory.

The standard library's parser is the one that the files were made for. Streaming parsers such as ijson are stricter,
and stop at a bare NaN.
"""

import json
import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import Any

from envs.webshop.files import damaged_file

CHUNK = 1 << 22
LONGEST_ITEM = 1 << 25
_SEPARATOR = re.compile(r"[\s,]*")


def check_is_whole(path: Path, brackets: bytes) -> None:
    """A look at both ends catches nearly every broken download at once, and not after minutes of indexing."""
    with _reading(path), path.open("rb") as file:
        head = file.read(4096).removeprefix(BOM_UTF8).lstrip()
        file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
        tail = file.read().rstrip()
    if head and head[0] != brackets[0]:
        raise damaged_file(path, f"it is not a JSON {'array' if brackets == b'[]' else 'object'} in UTF-8")
    if not tail.endswith(brackets[1:]):
        raise damaged_file(path, "it is truncated")


def read_object(path: Path) -> dict[str, Any]:
    check_is_whole(path, b"{}")
    with _reading(path), path.open(encoding="utf-8-sig") as file:
        content: dict[str, Any] = json.load(file)
    return content


def stream_array(path: Path, on_share: Callable[[float], None]) -> Iterator[Any]:
    """The items of an array of objects, read a chunk at a time."""
    check_is_whole(path, b"[]")
    decoder = json.JSONDecoder()
    with _reading(path), path.open("rb") as raw, TextIOWrapper(raw, encoding="utf-8-sig") as file:
        size = path.stat().st_size
        text, place = file.read(CHUNK).lstrip(), 1
        while True:
            place = _SEPARATOR.match(text, place).end()  # type: ignore[union-attr]  # It matches the empty string.
            if text.startswith("]", place):
                return
            try:
                item, place = decoder.raw_decode(text, place)
            except json.JSONDecodeError as error:
                more = file.read(CHUNK)
                if not more or len(text) - place > LONGEST_ITEM:
                    raise damaged_file(path, f"it is truncated or damaged ({error.msg})") from error
                text, place = text[place:] + more, 0
                on_share(raw.tell() / size)
            else:
                yield item


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise damaged_file(path, error.strerror or str(error)) from error
    except ValueError as error:
        raise damaged_file(path, f"it is truncated or damaged ({error})") from error
