"""A second generated shop, for training only, as untidy as the real one.

Titles are stuffed with keywords, the first result may cost too much, and a goal words its options in its own way.
"""

from collections.abc import Iterator
from dataclasses import replace
from random import Random
from string import ascii_uppercase, capwords, digits

from envs.webshop.goals import Request
from envs.webshop.hard_options import Values, draw_group
from envs.webshop.hard_stock import AFTERTHOUGHTS, DEPARTMENTS, OPENINGS, Department
from envs.webshop.listings import Listing
from envs.webshop.products import Product
from envs.webshop.reward import PATH_SEPARATOR
from envs.webshop.starter_stock import BRANDS

GOALS_PER_NOUN = 4
_SHARE_WITH_A_DEAR_TWIN = 0.6
_CENTS = (0.0, 0.49, 0.95, 0.99)


def hard_listings() -> Iterator[Listing]:
    for name, department in DEPARTMENTS.items():
        for noun in department.nouns.split(", "):
            dice = Random(f"hard starter {noun}")
            for _ in range(GOALS_PER_NOUN):
                kinds = dice.sample(department.groups.split(", "), dice.choice((0, 1, 1, 2, 2, 3)))
                groups = dict(draw_group(kind, dice) for kind in kinds)
                product = _product(name, department, noun, groups, dice)
                request = _request(product, groups, dice)
                yield Listing(product, {"starter": [request]})
                if dice.random() < _SHARE_WITH_A_DEAR_TWIN:
                    yield Listing(_dear_twin(product, request.goal(product).price_cap, dice), {})


def _product(name: str, department: Department, noun: str, groups: dict[str, Values], dice: Random) -> Product:
    first, second, third = qualities = dice.sample(department.qualities.split(", "), 3)
    use, other = dice.choice(department.uses.split(", ")), dice.choice(department.nouns.split(", "))
    tail = [second, f"for {use}", *([f"goes with {other}"] if dice.random() < 0.3 else [])]
    dice.shuffle(tail)
    price = int(5 * 40 ** dice.random()) + dice.choice(_CENTS)
    is_range = bool(groups) and dice.random() < 0.2
    return Product(
        asin=_asin(dice),
        title=capwords(f"{dice.choice(BRANDS)} {first} {noun}{dice.choice((',', '', ' -'))} {', '.join(tail)}"),
        description=f"It is {third}.",
        bullets=[],
        department=name,
        query=noun,
        category_path=f" {PATH_SEPARATOR} ".join([name.title(), capwords(noun)]),
        prices=[round(price, 2), round(price + dice.randrange(2, 9), 2)] if is_range else [round(price, 2)],
        options={group: list(values) for group, values in groups.items()},
        attributes=qualities,
    )


def _dear_twin(product: Product, price_cap: float, dice: Random) -> Product:
    """A search ranks it beside the product, so that only the price tells which to buy."""
    price = int(price_cap * (1.05 + dice.random())) + dice.choice(_CENTS)
    title = f"{dice.choice(BRANDS)} {product.title.partition(' ')[2]}"
    return replace(product, asin=_asin(dice), title=title, prices=[round(price, 2)])


def _asin(dice: Random) -> str:
    return "S0" + "".join(dice.choices(digits + ascii_uppercase, k=6))


def _request(product: Product, groups: dict[str, Values], dice: Random) -> Request:
    qualities = dice.sample(product.attributes, dice.choice((1, 1, 2)))
    wishes = dict(dice.choice(list(values.items())) for values in groups.values() if dice.random() < 0.8)
    # Now and then a real goal asks for an option that its sentence does not name.
    spoken = [words for words in wishes.values() if dice.random() < 0.9]
    places: dict[str, list[str]] = {"before": [], "after": [], "later": []}
    for words in (*qualities, *spoken):
        places[dice.choice(list(places))].append(words)
    text = " ".join([dice.choice(OPENINGS.split(", ")), *places["before"], product.query])
    if places["after"]:
        text += f"{dice.choice((' that is', ',', ' which comes'))} {' and '.join(places['after'])}"
    if places["later"]:
        text += f". {dice.choice(AFTERTHOUGHTS.split(', ')).format(' and '.join(places['later']))}"
    return Request(text, qualities, list(wishes))
