"""Finds and reads the official data files, one of which is too large to hold in memory."""

import json
import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from typing import Any

from envs.errors import BadInputError, MissingDataError
from envs.paths import expanded
from envs.protocol import EnvOptions

# The full catalogue comes first, so it wins in a folder that holds both.
ATTRIBUTES_FILE_OF = {
    "items_shuffle.json": "items_ins_v2.json",
    "items_shuffle_1000.json": "items_ins_v2_1000.json",
}
HUMAN_FILE = "items_human_ins.json"
DOWNLOAD = "the Google Drive links in setup.sh at github.com/princeton-nlp/WebShop"
HOW_TO_GET_DATA = (
    f"Download items_shuffle.json, items_ins_v2.json and {HUMAN_FILE} from {DOWNLOAD}, "
    "and point --data or WEBSHOP_DATA at their folder. Or use --split starter, which needs no data."
)
CHUNK = 1 << 22
LONGEST_ITEM = 1 << 25
_SEPARATOR = re.compile(r"[\s,]*")


@dataclass(frozen=True)
class DataFiles:
    products: Path
    attributes: Path
    human_goals: Path | None
    """Synthetic goals do without it."""

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.products, self.attributes, self.human_goals) if path]


def find_files(options: EnvOptions) -> DataFiles:
    named = options.data or os.environ.get("WEBSHOP_DATA")
    if not named:
        raise MissingDataError(f"There is no WebShop data on this machine. {HOW_TO_GET_DATA}")
    try:
        place = expanded(named).absolute()
        if products := _product_file(place):
            return _with_companions(products, options.goals)
        if any((place / name).is_file() for name in (HUMAN_FILE, *ATTRIBUTES_FILE_OF.values())):
            raise BadInputError(f"{place} has no {' or '.join(ATTRIBUTES_FILE_OF)}. {HOW_TO_GET_DATA}")
    except OSError as error:
        raise BadInputError(f"Cannot read the WebShop data in {named}: {error}. {HOW_TO_GET_DATA}") from error
    # A wrong --data is a slip to correct, and no reason to fall back to the starter set.
    refusal = BadInputError if options.data else MissingDataError
    raise refusal(f"There is no WebShop data in {place}. {HOW_TO_GET_DATA}")


def damaged_file(path: Path, cause: str) -> BadInputError:
    return BadInputError(f"Cannot load {path}: {cause}. Download it again from {DOWNLOAD}.")


def _product_file(place: Path) -> Path | None:
    if place.name in ATTRIBUTES_FILE_OF and place.is_file():
        return place
    candidates = (folder / name for folder in (place, place / "data") for name in ATTRIBUTES_FILE_OF)
    return next(filter(Path.is_file, candidates), None)


def _with_companions(products: Path, goal_kind: str) -> DataFiles:
    attributes, human_goals = products.with_name(ATTRIBUTES_FILE_OF[products.name]), products.with_name(HUMAN_FILE)
    for needed in (attributes, human_goals) if goal_kind == "human" else (attributes,):
        if not needed.is_file():
            raise BadInputError(f"{needed} is missing. Download it from {DOWNLOAD}, and put it beside {products.name}.")
    return DataFiles(products, attributes, human_goals if human_goals.is_file() else None)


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
