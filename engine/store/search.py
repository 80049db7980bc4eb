"""Find literal text in what runs have stored, in any letter case."""

import heapq
import json
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from engine.store.connection import storable
from engine.store.file import StoreFile
from envs.errors import BadInputError

LONGEST_SEARCH = 1_000
_BEFORE, _AFTER = 30, 90


class Hit(NamedTuple):
    run: int
    episode: int
    step: int
    field: str
    text: str
    """The match and what is around it, on one line."""


class _Place(NamedTuple):
    table: str
    columns: Mapping[str, str]
    """By the name of their field in an export."""
    step: str = "step"
    key: str | None = None
    """For a column of JSON, the key of its text."""

    def may_hold(self, column: str) -> str:
        """A quick test in SQL. LIKE and json_extract stop at a NUL, so text that has one always passes."""
        text, nul = (f"json_extract({column}, '$.{self.key}')", r"'\u0000'") if self.key else (column, "char(0)")
        return f"{text} LIKE :like ESCAPE '\\' OR instr({column}, {nul})"


_PLACES = (
    _Place("episodes", {"goal": "goal"}, step="0"),
    _Place(
        "steps", {"observation": "observation", "thought": "thought", "action": "action", "next_observation": "closing"}
    ),
    _Place("notes", {"deliberation": "text"}),
    _Place("critiques", {"rationale": "rationale"}),
    _Place("annotations", {"note": "text"}),
    _Place("episodes", {"next_observation": "last_observation"}, step="max(0, steps - 1)", key="text"),
)


class SearchRows(StoreFile):
    def search(self, text: str, run: int | None = None, limit: int | None = None) -> list[Hit]:
        """The latest run's hits come first, each run's in the order of play.

        It is a scan, since an index would have to be written with each step, and could not find one or two letters.
        """
        if not text.strip() or len(text) > LONGEST_SEARCH:
            raise BadInputError(f"Give 1 to {LONGEST_SEARCH:,} characters to search for, and not only spaces.")
        listed = self._db.execute("SELECT id FROM runs WHERE coalesce(id = ?, 1) ORDER BY id DESC", [run])
        hits = (
            hit
            for (one,) in listed.fetchall()
            for hit in heapq.merge(*(self._hits(at, one, storable(text)) for at in _PLACES), key=itemgetter(1, 2))
        )
        return list(islice(hits, limit))

    def _hits(self, place: _Place, run: int, text: str) -> Iterator[Hit]:
        # LIKE is quick but knows the cases of ASCII alone, so it lets any other letter pass, and the regex decides.
        like = "".join("\\" + one if one in "\\%_" else one if one.isascii() else "_" for one in text)
        find, columns = re.compile(re.escape(text), re.IGNORECASE).search, place.columns.values()
        may_hold = " OR ".join(map(place.may_hold, columns))
        rows = self._db.execute(
            f"SELECT episode, {place.step}, {', '.join(columns)} FROM {place.table} "
            f"WHERE run = :run AND ({may_hold}) ORDER BY 1, 2",
            {"run": run, "like": f"%{like}%"},
        )
        for episode, step, *values in rows:
            for field, stored in zip(place.columns, values, strict=True):
                value = storable(json.loads(stored)[place.key]) if place.key else stored
                if value and (match := find(value)):
                    start, end = max(0, match.start() - _BEFORE), match.end() + _AFTER
                    excerpt = "…" * (start > 0) + " ".join(value[start:end].split()) + "…" * (end < len(value))
                    yield Hit(run, episode, step, field, excerpt)
