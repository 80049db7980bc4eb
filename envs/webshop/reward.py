"""The score of a purchase."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from rapidfuzz.fuzz import token_set_ratio

from envs.webshop.goals import Goal
from envs.webshop.products import Product

SIMILAR_ABOVE = 85
PATH_SEPARATOR = "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}"
_COLOURS = """
alabaster apricot aqua ash asphalt azure banana beige black blue blush bordeaux bronze brown burgundy camel camo
caramel champagne charcoal cheetah chestnut chocolate christmas coffee cognac copper coral cranberry cream crystal
dark denim eggplant elephant espresso fuchsia gold granite grape graphite grass gray green grey heather indigo ivory
ivy khaki lavender lemon leopard light lilac lime magenta maroon mauve merlot midnight mint mocha multicolor
mushroom mustard natural navy nude olive orange peach pewter pink plum purple rainbow red rose royal rust sand
sapphire seashell silver skull slate steel stone stonewash sunflower tan taupe teal tiger turquoise violet walnut
wheat white wine yellow
"""
COLOURS = tuple(_COLOURS.split())


@dataclass(frozen=True)
class Reward:
    value: float
    parts: dict[str, float]
    """The type factor, and the share that was met of each thing that the goal asks for."""


def score_purchase(goal: Goal, product: Product, chosen: Collection[str], nouns: Callable[[str], list[str]]) -> Reward:
    type_factor = _type_factor(goal.target, product, nouns)
    met_of_asked = {
        "attributes": (_attributes_met(goal, product), len(goal.attributes)),
        "options": (options_met(goal, chosen), len(goal.options)),
        "price": (int(product.price <= goal.price_cap), 1),
    }
    share = sum(met for met, _ in met_of_asked.values()) / sum(asked for _, asked in met_of_asked.values())
    shares = {name: met / asked for name, (met, asked) in met_of_asked.items() if asked}
    return Reward(type_factor * share, {"type": type_factor, **shares})


def options_met(goal: Goal, chosen: Collection[str]) -> int:
    if isinstance(goal.options, dict):
        wanted = [reduce_pair(group, value) for group, value in goal.options.items()]
    else:
        wanted = [reduce_text(value) for value in goal.options]
    reduced = [reduce_text(value) for value in chosen]
    return sum(any(_are_alike(option, value) for value in reduced) for option in wanted)


def similarity(first: str, second: str) -> int:
    return round(token_set_ratio(first, second, processor=_plain_words))


def _plain_words(text: str) -> str:
    return re.sub(r"\W", " ", re.sub(r"[\x80-\xff]", "", text)).lower()


def _are_alike(first: str, second: str) -> bool:
    return similarity(first, second) > SIMILAR_ABOVE


def _attributes_met(goal: Goal, product: Product) -> int:
    texts = [text.lower() for text in (product.title, " ".join(product.bullets), product.description)]
    return sum(
        any(_are_alike(wanted, attribute) for attribute in product.attributes) or any(wanted in text for text in texts)
        for wanted in goal.attributes
    )


def _type_factor(target: Product, product: Product, nouns: Callable[[str], list[str]]) -> float:
    if (product.title, product.query) == (target.title, target.query):
        return 1.0
    wanted = nouns(target.title)
    title_score = len(set(wanted) & set(nouns(product.title))) / len(wanted) if wanted else 0.2
    if title_score == 0:
        return 0.0
    if title_score < 0.1:
        return 0.1
    same_category = len(_categories(target) & _categories(product)) >= 2
    return 1.0 if product.query == target.query or same_category or title_score > 0.2 else 0.5


def _categories(product: Product) -> set[str]:
    return {part.strip() for part in product.category_path.split(PATH_SEPARATOR)}


def reduce_text(text: str) -> str:
    """The benchmark looks inside words too, so "standard" becomes "tan"."""
    return next((colour for colour in COLOURS if colour in text), text)


def reduce_pair(group: str, value: str) -> str:
    """A synthetic goal's option is reduced only if one of its halves is a colour word and nothing else."""
    return next((colour for colour in COLOURS if colour in (group, value)), f"{group} {value}")
