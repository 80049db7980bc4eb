"""The runs that a reference stands for, where it may stand for several."""

import re
from fnmatch import fnmatchcase

from engine.core.records import Run
from engine.store import Store
from envs.errors import BadInputError

_SEED = re.compile(r"(?<=[/,])(?:order_)?seed=\d+(?:,|$)")


def runs_named(store: Store, reference: str | int) -> list[Run]:
    """One run by its id, its name or `last`; or else those of a pattern or of a sweep's group, by name."""
    try:
        return [store.run(reference)]
    except BadInputError:
        wanted = str(reference)
        names = [row["name"] for row in store.query("SELECT name FROM runs WHERE name NOTNULL")]
        if not (found := [name for name in names if fnmatchcase(name, wanted) or without_seed(name) == wanted]):
            raise
    return [store.run(name) for name in sorted(found, key=_with_numbers_in_order)]


def without_seed(name: str) -> str:
    """`paper/sag/seed=0` is a run of the group `paper/sag`."""
    shorter = _SEED.sub("", name)
    return name if shorter == name else shorter.rstrip("/,")


def _with_numbers_in_order(name: str) -> list[str | float]:
    return [float(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+(?:\.[0-9]+)?)", name))]
