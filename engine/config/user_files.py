"""Read the prompts, gates and TOML files that people write, refusing quickly those that no person would."""

import re
import tomllib
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

from pydantic import ValidationError

from engine.core.fitted_gate import FittedGate
from engine.core.settings import Settings
from engine.core.specs import Fitted, parse_gate
from envs.errors import BadInputError
from envs.paths import expanded

MAX_CHARACTERS = 1_000_000
MAX_BYTES = 256 * 1024
MAX_DEPTH = 8
# Text pasted from a page has no-break spaces, which TOML does not count as spaces.
_KEY_AND_SPACES = re.compile(r"^([\w-]++)\s*+=\s*")
# The parser's time and memory grow with the square of a dotted key's length, so a long one must not reach it.
_ENDLESS_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}""")
_CURLY_QUOTE = re.compile("[\u2018-\u201f\xab\xbb]")


def read_text(path: Path, what: str) -> str:
    try:
        with expanded(path).open(encoding="utf-8-sig") as file:
            return "".join(read_lines(file, f"The {what} {path}"))
    except OSError as error:
        raise BadInputError(f"Cannot read the {what} {path}: {error.strerror}. Check the path.") from None


def read_lines(stream: TextIO, where: str) -> Iterator[str]:
    """Each line of a file or a pipe as it arrives. `where` names the stream, to begin a message."""
    left = MAX_CHARACTERS
    try:
        while line := stream.readline(left + 1):
            if (left := left - len(line)) < 0:
                raise BadInputError(
                    f"{where} has more than {MAX_CHARACTERS:,} characters. Check that it is the right one."
                )
            if "\0" in line:
                raise _not_text(where)
            yield line
    except UnicodeDecodeError:
        raise _not_text(where) from None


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
        raise _not_text(where) from None
    except ValueError as error:
        raise BadInputError(f"{where} is not valid TOML: {error}.{_line_at_fault(error, text)}") from None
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


def _line_at_fault(error: ValueError, text: str) -> str:
    """The line that the parser names, and a word on its quotes if a word processor has curled them."""
    named = re.search(r"at line (\d+)|at end of document", str(error))
    if named is None:
        return ""
    line = text.split("\n")[int(named[1]) - 1] if named[1] else text.rstrip().rpartition("\n")[2]
    fix = ' Replace its curly quotes with straight ones (").' if _CURLY_QUOTE.search(line) else ""
    return f"{fix} The line reads: {line[:120]}"


def _not_text(where: str) -> BadInputError:
    return BadInputError(f"{where} is not UTF-8 text. Save it as UTF-8.")


def _too_deep(where: str) -> BadInputError:
    return BadInputError(f"{where} nests tables or lists more than {MAX_DEPTH} deep. Flatten it.")


def read_own_files(
    settings: Settings, only: Container[str] = ("critic_prompt", "instruction", "gate")
) -> dict[str, Any]:
    """The texts of the prompts, and a fitted gate with the thresholds that it brings."""
    options: dict[str, Any] = {}
    if settings.critic_prompt and "critic_prompt" in only:
        options["critic_role"] = _read_prompt(settings.critic_prompt, "critic prompt", "the critic's role")
    if settings.instruction and "instruction" in only:
        options["instruction_text"] = _read_prompt(settings.instruction, "instruction", "what the actor is told")
    if isinstance(gate := parse_gate(settings.gate), Fitted) and "gate" in only:
        fit = _read_fit(Path(gate.path))
        options |= {"gate_fit": fit.model_dump_json(), "tau": fit.tau, "delta": fit.delta}
    return options


def _read_prompt(path: Path, what: str, content: str) -> str:
    if not (text := read_text(path, what).strip()):
        raise BadInputError(f"The {what} {path} is empty. Write {content} in it.")
    return text


def _read_fit(path: Path) -> FittedGate:
    try:
        return FittedGate.model_validate_json(read_text(path, "gate"))
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
        raise BadInputError(f"{path} is not a fitted gate ({cause}). `sag-tui calibrate` writes one.") from None
