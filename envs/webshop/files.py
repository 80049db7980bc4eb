"""Finds the official data files."""

import os
from dataclasses import dataclass
from pathlib import Path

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
