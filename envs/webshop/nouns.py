"""The nouns of a title, by which the reward judges whether two products are of one type."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from typing import Any

from envs.errors import RunError

MODEL = "en_core_web_sm"
HOW_TO_GET_TAGGER = f'`pip install ".[tagger]" && python -m spacy download {MODEL}`'
_FUNCTION_WORDS = {"a", "an", "and", "by", "for", "from", "in", "of", "on", "or", "the", "to", "with"}


@dataclass(frozen=True)
class Tagger:
    name: str
    nouns: Callable[[str], list[str]]


def approximate_nouns(title: str) -> list[str]:
    """Titles are mostly nouns, so every word counts but the commonest function words."""
    return [word for word in re.findall(r"[^\W\d_]+", title.lower()) if word not in _FUNCTION_WORDS]


APPROXIMATE = Tagger("approximate", approximate_nouns)


def find_tagger() -> Tagger:
    """spaCy's tagger if it is installed. It takes seconds to load, so that waits for the first purchase."""
    if not (find_spec("spacy") and find_spec(MODEL)):
        return APPROXIMATE
    try:
        return Tagger(f"{MODEL} {version(MODEL)}", _spacy_nouns)
    except PackageNotFoundError:
        return Tagger(MODEL, _spacy_nouns)


def _spacy_nouns(title: str) -> list[str]:
    return [token.text.lower() for token in _pipeline()(title) if token.pos_ in ("NOUN", "PROPN")]


@cache
def _pipeline() -> Any:
    try:
        return import_module(MODEL).load(exclude=["parser", "ner", "lemmatizer"])
    except (ImportError, OSError, ValueError) as error:
        raise RunError(f"Cannot load the tagger {MODEL}: {error}. Reinstall it with {HOW_TO_GET_TAGGER}.") from error
