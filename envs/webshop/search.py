"""Ranks products for a query."""

from pathlib import Path
from typing import Self

import bm25s
import numpy as np
from numpy.typing import NDArray

from envs.webshop.words import Analyser

MAX_RESULTS = 50
_ASINS_FILE = "asins.npy"


class SearchIndex:
    def __init__(self, ranker: bm25s.BM25, asins: NDArray[np.str_]) -> None:
        self._ranker = ranker
        self._asins = asins
        self._analyser = Analyser()

    def __len__(self) -> int:
        return len(self._asins)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Maps the files into memory, so a search reads only the lists of its own terms."""
        return cls(bm25s.BM25.load(folder, mmap=True), np.load(folder / _ASINS_FILE, mmap_mode="r"))

    def save(self, folder: Path) -> None:
        self._ranker.save(folder)
        np.save(folder / _ASINS_FILE, self._asins)

    def search(self, query: str) -> list[str]:
        """ASINs, best first. bm25s's own top-k would break ties arbitrarily and pad with products that do not match."""
        scores = self._ranker.get_scores_from_ids(self._ranker.get_tokens_ids(self._analyser.terms(query)))
        rows = np.flatnonzero(scores > 0)
        if len(rows) > MAX_RESULTS:
            matching = scores[rows]
            rows = rows[matching >= np.partition(matching, -MAX_RESULTS)[-MAX_RESULTS]]
        asins = self._asins[rows]
        return [str(asin) for asin in asins[np.lexsort((asins, -scores[rows]))[:MAX_RESULTS]]]
