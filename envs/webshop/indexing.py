"""Builds the search index of a million products in bounded memory."""

import logging
from array import array
from collections.abc import Callable, Iterator, Sequence

import bm25s
import numpy as np
from bm25s.tokenization import Tokenized

from envs.webshop.search import Analyser, SearchIndex, split_words

K1, B = 0.9, 0.4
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
        # Without scipy it groups the scores by term in one sort, which takes gigabytes more on the full catalogue.
        ranker = bm25s.BM25(k1=K1, b=B, method="lucene", csc_backend="scipy")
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
