"""A sweep file as the list of runs that it asks for."""

import math
import re
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from engine.config.user_files import read_toml
from engine.core.references import ADAPTER_OPTIONS, RUN_OPTIONS, split_run_version
from engine.core.settings import Settings
from engine.store.adapters import STARTER
from envs.errors import BadInputError, unknown_name

MAX_RUNS = 1000

Options = dict[str, Any]
_OPTIONS = [name for name, option in Settings.model_fields.items() if option.description]


@dataclass(frozen=True)
class Entry:
    """One run of a sweep."""

    name: str
    options: Options
    arm: str
    axes: tuple[str, ...]
    """The grid's keys that its arm is crossed with."""
    sources: dict[str, "Entry"] = field(default_factory=dict, repr=False)
    """The options that name an earlier run of the sweep, and those runs."""
    versions: dict[str, int | None] = field(default_factory=dict)
    """For the same options, the version of that run's adapter, or None for its last."""


def read_sweep(path: Path) -> list[Entry]:
    """All the arms at the grid's first point, then all at the next, so that half a sweep is a comparison too."""
    shared = read_toml(path, "sweep file")
    if not shared:
        raise BadInputError(f"The sweep file {path} is empty. Give it run options, and a [grid] or [[arm]] tables.")
    _check_keys(shared, "grid", "arm")
    title, grid, arms = shared.pop("name", path.stem), _grid(shared.pop("grid", {})), _arms(shared.pop("arm", None))
    if not isinstance(title, str) or not title:
        raise BadInputError("The sweep's name begins each run's name, so it should be text, as in name = \"tau\".")
    for key in grid.keys() & shared.keys():
        raise BadInputError(f"{key} is both at the top of the file and in [grid]. Keep one.")
    # An arm that sets one of the grid's keys is not crossed with it.
    grids = {arm: {key: values for key, values in grid.items() if key not in arms[arm]} for arm in arms}
    if (size := sum(math.prod(map(len, axes.values())) for axes in grids.values())) > MAX_RUNS:
        raise BadInputError(f"The sweep has {size:,} runs, and the limit is {MAX_RUNS:,}. Split it into several files.")

    placed: list[tuple[list[int], Entry]] = []
    for arm, axes in grids.items():
        earlier = [entry for _, entry in placed]
        for choice in product(*map(enumerate, axes.values())):
            places = {key: place for key, (place, _) in zip(axes, choice, strict=True)}
            point = {key: axes[key][place] for key, place in places.items()}
            name = _run_name(title, arm, point)
            options = {"keep_adapters": "last", **shared, **point, **arms[arm], "name": name}
            entry = _linked(Entry(name, options, arm, tuple(axes)), earlier)
            placed.append(([places.get(key, 0) for key in grid], entry))
    return [entry for _, entry in sorted(placed, key=lambda pair: pair[0])]


def _check_keys(table: Options, *others: str) -> None:
    for key in table:
        if key not in (known := [*_OPTIONS, *others]):
            raise unknown_name("setting", key, known)


def _grid(grid: object) -> dict[str, list[Any]]:
    if not isinstance(grid, dict):
        raise BadInputError("grid should be one table: a line [grid], then lines such as seed = [0, 1, 2].")
    _check_keys(grid)
    if "name" in grid:
        raise BadInputError("[grid] cannot vary name, since runs are named after their values. Use [[arm]] tables.")
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise BadInputError(
                f"{key} in [grid] should be a list of one value or more. An option for all runs goes above [grid]."
            )
        seen = set()
        for label in map(_label, values):
            if label in seen:
                raise BadInputError(
                    f"Two values of {key} in [grid] would both be called {label}. Drop one, or use [[arm]] tables."
                )
            seen.add(label)
    return grid


def _arms(tables: object) -> dict[str, Options]:
    if tables is None:
        return {"": {}}
    if not isinstance(tables, list) or not tables or not all(isinstance(table, dict) for table in tables):
        raise BadInputError("Each arm should be a table that starts with the line [[arm]], in double brackets.")
    arms: dict[str, Options] = {}
    for number, options in enumerate(tables, start=1):
        _check_keys(options)
        name = options.pop("name", None)
        if not isinstance(name, str) or not name or "/" in name:
            raise BadInputError(f'Arm {number} needs a name with no slash in it, as in name = "no-critic".')
        if name in arms:
            raise BadInputError(f"Two arms are called {name!r}. Rename one.")
        arms[name] = options
    return arms


def _run_name(title: str, arm: str, point: Options) -> str:
    """It stays the same when values or arms are added, or the file is put in another order."""
    values = ",".join(f"{key}={_label(point[key])}" for key in sorted(point))
    return "/".join(filter(None, [title, arm, values]))


def _label(value: object) -> str:
    if isinstance(value, list):
        return "+".join(map(_label, value)) or "all"
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    # A model or a file goes by the last part of its path, but the last part of a task's id is only a number.
    text = str(value).lower().rstrip("/")
    last = text.rpartition("/")[2]
    return re.sub(r"\s+", "-", text if last.isdecimal() else last)


def _linked(entry: Entry, earlier: list[Entry]) -> Entry:
    """An earlier arm's name stands for its run at the same point of the grid."""
    sources, versions = {}, {}
    for option in RUN_OPTIONS:
        wanted = entry.options.get(option)
        if not wanted or (option in ADAPTER_OPTIONS and str(wanted).lower() in (STARTER, "none")):
            continue
        if option in ADAPTER_OPTIONS and not any(wanted in (other.name, other.arm) for other in earlier):
            wanted, versions[option] = split_run_version(str(wanted))
        for other in earlier:
            if wanted == other.name or (wanted == other.arm and _same_point(entry, other)):
                sources[option] = other
        if option not in sources and any(wanted == other.arm for other in earlier):
            raise BadInputError(
                f"{entry.name}: the arm {wanted} has no run with these values. Give {option} a run's full name."
            )
        if option not in sources and wanted == "last":
            raise BadInputError(
                f"{entry.name}: the last run changes as a sweep goes on. Give {option} a name or an id."
            )
    return replace(entry, sources=sources, versions=versions)


def _same_point(entry: Entry, other: Entry) -> bool:
    return all(_label(entry.options[key]) == _label(other.options[key]) for key in other.axes)
