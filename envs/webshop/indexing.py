"""Builds the search index of a million products in bounded memory."""

import logging
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import bm25s
import numpy as np
from bm25s.tokenization import Tokenized
from numpy.typing import NDArray

from envs.webshop.search import SearchIndex
from envs.webshop.words import Analyser, split_words

K1, B = 0.9, 0.4
SORTED_AT_ONCE = 4_000_000
_STOP_WORD_ID = 0


class IndexBuilder:
    def __init__(self) -> None:
        self._term_ids = _TermIds()
        self._documents: list[Sequence[int]] = []
        self._asins: list[str] = []

    def add(self, asin: str, text: str) -> None:
        self._asins.append(asin)
        self._documents.append(array("I", filter(None, map(self._term_ids.__getitem__, split_words(text)))))

    def finish(self, on_share: Callable[[float], None]) -> SearchIndex:
        self._term_ids.clear()
        # bm25s turns its own debug messages on, and any handler that another library installs would print them.
        logging.getLogger("bm25s").setLevel(logging.WARNING)
        ranker = bm25s.BM25(k1=K1, b=B, method="lucene")
        ranker._np_csc = group_by_term
        corpus = Tokenized(ids=_WatchedDocuments(self._documents, on_share), vocab=self._term_ids.vocabulary)
        ranker.index(corpus, show_progress=False)
        return SearchIndex(ranker, np.array(self._asins))


class _TermIds(dict[str, int]):
    """The id of each word's term, so that a word is stemmed only the first time it is met."""

    def __init__(self) -> None:
        self.vocabulary = {"": _STOP_WORD_ID}
        self._analyser = Analyser()

    def __missing__(self, word: str) -> int:
        self[word] = self.vocabulary.setdefault(self._analyser.term(word) or "", len(self.vocabulary))
        return self[word]


class _WatchedDocuments:
    """bm25s reports progress only by printing, so its passes over the documents are counted instead."""

    PASSES = 3

    def __init__(self, documents: list[Sequence[int]], on_share: Callable[[float], None]) -> None:
        self._documents = documents
        self._on_share = on_share
        self._visits = 0

    def __len__(self) -> int:
        return len(self._documents)

    def __iter__(self) -> Iterator[Sequence[int]]:
        for document in self._documents:
            if self._visits % 10_000 == 0:
                self._on_share(min(1.0, self._visits / (self.PASSES * len(self))))
            self._visits += 1
            yield document


def group_by_term(
    data: NDArray[Any], rows: NDArray[Any], cols: NDArray[Any], shape: tuple[int, int]
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Turn scores in product order into a sparse matrix with a column per term.

    This replaces bm25s's own step, whose single sort needs 16 more bytes a score: gigabytes, on the full catalogue.
    """
    term_count = shape[1]
    batches = [slice(start, start + SORTED_AT_ONCE) for start in range(0, len(cols), SORTED_AT_ONCE)]
    column_starts = np.zeros(term_count + 1, dtype=np.int64)
    for batch in batches:
        column_starts[1:] += np.bincount(cols[batch], minlength=term_count).cumsum()
    next_free = column_starts[:-1].copy()
    grouped_data, grouped_rows = np.empty_like(data), np.empty_like(rows)
    for batch in batches:
        order = np.argsort(cols[batch], kind="stable")
        counts = np.bincount(cols[batch], minlength=term_count)
        places = np.repeat(next_free - (counts.cumsum() - counts), counts) + np.arange(len(order))
        grouped_data[places], grouped_rows[places] = data[batch][order], rows[batch][order]
        next_free += counts
    return grouped_data, grouped_rows, column_starts
