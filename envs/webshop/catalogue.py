"""Products and goals in SQLite, read on demand, with their search index."""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

from envs.webshop.goals import Goal, Request
from envs.webshop.indexing import IndexBuilder
from envs.webshop.listings import Listing
from envs.webshop.products import Product
from envs.webshop.search import SearchIndex

DATABASE_FILE = "catalogue.db"

# A request stands for the goals numbered from `start` up to `stop`, so millions of synthetic goals need no rows.
# An unfinished database is thrown away, so it needs no journal.
_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -100000;
CREATE TABLE products (asin TEXT PRIMARY KEY, fields TEXT);
CREATE TABLE requests (
    kind TEXT, start INTEGER, stop INTEGER, asin TEXT, department TEXT, fields TEXT, PRIMARY KEY (kind, stop)
);
"""


class Catalogue:
    def __init__(self, database: sqlite3.Connection, index: SearchIndex) -> None:
        self._database = database
        self._index = index

    @classmethod
    def in_memory(cls, listings: Iterable[Listing]) -> Self:
        database = sqlite3.connect(":memory:", check_same_thread=False)
        return cls(database, _fill(database, listings).finish(lambda share: None))

    @classmethod
    def load(cls, folder: Path) -> Self:
        index = SearchIndex.load(folder)
        address = f"{(folder / DATABASE_FILE).absolute().as_uri()}?mode=ro"
        database = sqlite3.connect(address, uri=True, check_same_thread=False)
        try:
            database.execute("SELECT 1 FROM products LIMIT 1")  # A damaged file shows only when it is read.
        except sqlite3.Error:
            database.close()
            raise
        return cls(database, index)

    @property
    def size(self) -> int:
        return len(self._index)

    def search(self, query: str) -> list[str]:
        return self._index.search(query)

    def product(self, asin: str) -> Product:
        (fields,) = self._database.execute("SELECT fields FROM products WHERE asin = ?", (asin,)).fetchone()
        return Product(**json.loads(fields))

    def goal_count(self, kind: str) -> int:
        (count,) = self._database.execute("SELECT max(stop) FROM requests WHERE kind = ?", (kind,)).fetchone()
        return int(count or 0)

    def goal(self, kind: str, number: int) -> Goal:
        """Goals are numbered in file order."""
        start, asin, _, fields = self._request(kind, number)
        return Request(**json.loads(fields)).goal(self.product(asin), number - start)

    def department_of_goal(self, kind: str, number: int) -> str:
        return self._request(kind, number)[2]

    def close(self) -> None:
        self._database.close()

    def _request(self, kind: str, number: int) -> tuple[int, str, str, str]:
        row: tuple[int, str, str, str] = self._database.execute(
            "SELECT start, asin, department, fields FROM requests WHERE kind = ? AND stop > ? ORDER BY stop LIMIT 1",
            (kind, number),
        ).fetchone()
        return row


def write_catalogue(folder: Path, listings: Iterable[Listing], on_index_share: Callable[[float], None]) -> None:
    database = sqlite3.connect(folder / DATABASE_FILE)
    try:
        builder = _fill(database, listings)
    finally:
        database.close()
    builder.finish(on_index_share).save(folder)


def _fill(database: sqlite3.Connection, listings: Iterable[Listing]) -> IndexBuilder:
    database.executescript(_SCHEMA)
    builder = IndexBuilder()
    goals_so_far: Counter[str] = Counter()
    for listing in listings:
        product = listing.product
        builder.add(product.asin, product.indexed_text)
        database.execute("INSERT INTO products VALUES (?, ?)", (product.asin, json.dumps(vars(product))))
        for kind, requests in listing.requests.items():
            for request in requests:
                start, count = goals_so_far[kind], request.goal_count(product)
                if count:
                    row = (kind, start, start + count, product.asin, product.department, json.dumps(vars(request)))
                    database.execute("INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?)", row)
                    goals_so_far[kind] += count
    database.commit()
    return builder
