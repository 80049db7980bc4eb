"""Text to search terms, as Lucene's English analyser does it."""

import re

import Stemmer

_STOP_WORDS = """
a an and are as at be but by for if in into is it no not of on or such that the their then there these they this to
was will with
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())

# Some marks do not split a word when they stand between two letters ("u.s.a") or between two digits ("1,000.5").
_WORD = re.compile(r"\w+(?:(?:[.:'](?<=[^\W\d_].)(?=[^\W\d_])|[.,;'](?<=\d.)(?=\d))\w+)*")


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
