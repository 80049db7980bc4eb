"""Read the text and TOML files that people write, refusing quickly those that no person would."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envs.errors import BadInputError
from envs.paths import expanded

MAX_CHARACTERS = 1_000_000
MAX_BYTES = 256 * 1024
MAX_DEPTH = 8
# Text pasted from a page has no-break spaces, which TOML does not count as spaces.
_KEY_AND_SPACES = re.compile(r"^([\w-]++)\s*+=\s*")
# The parser's time and memory grow with the square of a dotted key's length, so a long one must not reach it.
_ENDLESS_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}""")


def read_text(path: Path, what: str) -> str:
    try:
        with expanded(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise BadInputError(f"Cannot read the {what} {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise BadInputError(f"The {what} {path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > MAX_CHARACTERS:
        raise BadInputError(f"The {what} {path} has more than {MAX_CHARACTERS:,} characters. Check the path.")
    return text


def read_toml(path: Path, what: str) -> dict[str, Any]:
    """Keys are spelled as the settings' fields are, and strings are stripped. `what` names the file in messages."""
    where = f"The {what} {path}"
    try:
        with expanded(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise BadInputError(f"{where} is larger than {MAX_BYTES // 1024} KiB. Check the path, or split it.")
        lines = (line.decode("utf-8-sig").strip() for line in content.splitlines())
        text = "\n".join(_KEY_AND_SPACES.sub(r"\1 = ", line) for line in lines)
        if _ENDLESS_KEY.search(text):
            raise _too_deep(where)
        table: dict[str, Any] = _tidied(tomllib.loads(text), where, depth=0)
    except OSError as error:
        raise BadInputError(f"Cannot read the {what} {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise BadInputError(f"{where} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise BadInputError(f"{where} is not valid TOML: {error}.") from None
    except RecursionError:
        raise _too_deep(where) from None
    return table


def _tidied(value: Any, where: str, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise _too_deep(where)
    if isinstance(value, list):
        return [_tidied(part, where, depth + 1) for part in value]
    if not isinstance(value, Mapping):
        return value.strip() if isinstance(value, str) else value
    table = {}
    for written, part in value.items():
        key = written.strip().lower().replace("-", "_")
        if key in table:
            raise BadInputError(f"{where} gives {key} twice, in two spellings. Keep one.")
        table[key] = _tidied(part, where, depth + 1)
    return table


def _too_deep(where: str) -> BadInputError:
    return BadInputError(f"{where} nests tables or lists more than {MAX_DEPTH} deep. Flatten it.")
