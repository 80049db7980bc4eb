"""CSV that a spreadsheet or a terminal can show without running any of it."""

import csv
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# What a terminal would obey, the marks that reverse the direction of text, and what UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def write_csv(rows: Iterable[Mapping[str, Any]], stream: TextIO) -> None:
    """Write a heading and the rows, which all have the same keys."""
    writer = csv.writer(stream)
    for number, row in enumerate(rows):
        if number == 0:
            writer.writerow(map(_cell, row))
        writer.writerow(map(_cell, row.values()))


def _cell(value: object) -> object:
    if isinstance(value, bool | list | tuple | dict):
        value = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    # JSON's form of escape, so that a cell which holds JSON reads back the same.
    text = _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", value)
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
