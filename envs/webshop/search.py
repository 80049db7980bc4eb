"""Ranks products for a query."""

import re
from pathlib import Path
from typing import Self

import bm25s
import numpy as np
import Stemmer
from numpy.typing import NDArray

MAX_RESULTS = 50
_ASINS_FILE = "asins.npy"
_STOP_WORDS = """
a an and are as at be but by for if in into is it no not of on or such that the their then there these they this to
was will with
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())

# Some marks do not split a word when they stand between two letters ("u.s.a") or between two digits ("1,000.5").
_WORD = re.compile(r"\w+(?:(?:[.:'](?<=[^\W\d_].)(?=[^\W\d_])|[.,;'](?<=\d.)(?=\d))\w+)*")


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


def split_words(text: str) -> list[str]:
    return _WORD.findall(text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))


class Analyser:
    def __init__(self) -> None:
        self._stemmer = Stemmer.Stemmer("porter", 0)  # Its own cache only slows down a caller that has one.

    def term(self, word: str) -> str | None:
        """None for a stop word."""
        word = word.removesuffix("'s")
        if word in STOP_WORDS:
            return None
        return word if len(word) <= 2 else str(self._stemmer.stemWord(word))

    def terms(self, text: str) -> list[str]:
        return [term for word in split_words(text) if (term := self.term(word))]
