"""The nouns of a title, by which the reward judges whether two products are of one type."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from typing import Any, NoReturn

from envs.errors import BadInputError, RunError

MODEL = "en_core_web_sm"
HOW_TO_GET_TAGGER = f'`pip install ".[tagger]" && python -m spacy download {MODEL}`'
_FUNCTION_WORDS = {"a", "an", "and", "by", "for", "from", "in", "of", "on", "or", "the", "to", "with"}


@dataclass(frozen=True)
class Tagger:
    name: str | None
    nouns: Callable[[str], list[str]]


def approximate_nouns(title: str) -> list[str]:
    """The starter shop's own rule. Its titles are mostly nouns, so every word counts but the commonest."""
    return [word for word in re.findall(r"[^\W\d_]+", title.lower()) if word not in _FUNCTION_WORDS]


def _refuse(title: str = "") -> NoReturn:
    raise BadInputError(
        f"WebShop's reward needs spaCy's tagger. Install it with {HOW_TO_GET_TAGGER}, or use --split starter."
    )


APPROXIMATE = Tagger("approximate", approximate_nouns)
MISSING = Tagger(None, _refuse)
"""It serves while only the goals' own products are bought, whose type needs no judging."""


def require_tagger() -> None:
    if find_tagger() is MISSING:
        _refuse()


def find_tagger() -> Tagger:
    """spaCy's tagger if it is installed. It takes seconds to load, so that waits for the first purchase."""
    if not (find_spec("spacy") and find_spec(MODEL)):
        return MISSING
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
