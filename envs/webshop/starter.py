"""A small shop of our own making, the same on every machine, for playing without the official data."""

from collections.abc import Iterator
from random import Random
from string import ascii_uppercase, capwords, digits

from envs.webshop.goals import Request
from envs.webshop.listings import Listing
from envs.webshop.products import Product
from envs.webshop.reward import PATH_SEPARATOR
from envs.webshop.starter_stock import BRANDS, SERIES, STOCK, Kind

PRODUCTS_PER_KIND = 12
GOALS_PER_KIND = 10
OPENINGS = ("i need", "i want", "i am looking for", "i would like", "find me")


def starter_listings() -> Iterator[Listing]:
    """No product has two goals, so the splits share neither goals nor targets."""
    for department, kinds in STOCK.items():
        for kind in kinds:
            dice = Random(f"starter {kind.noun}")
            for number, brand in enumerate(dice.sample(BRANDS, PRODUCTS_PER_KIND)):
                product = _product(department, kind, brand, dice)
                yield Listing(product, {"starter": [_request(kind, product, dice)] if number < GOALS_PER_KIND else []})


def _product(department: str, kind: Kind, brand: str, dice: Random) -> Product:
    """The title leaves out one of the three qualities, so that the description and the features are worth a look."""
    first, second, third = qualities = dice.sample(kind.qualities.split(", "), 3)
    name = f"{brand} {dice.choice(SERIES)} {capwords(kind.noun.removeprefix('pair of '))}"
    price = dice.randrange(*kind.prices) + dice.choice((0.0, 0.49, 0.99))
    is_range = bool(kind.groups) and dice.random() < 0.2
    return Product(
        asin="S" + "".join(dice.choices(digits, k=4)) + "".join(dice.choices(ascii_uppercase, k=2)),
        title=f"{name}, {capwords(first)}, {capwords(second)}",
        description=f"This {kind.noun} from {brand} is {first} and {second}. It is also {third}.",
        bullets=[quality.capitalize() for quality in qualities],
        department=department,
        query=kind.noun,
        category_path=f" {PATH_SEPARATOR} ".join([department.title(), kind.aisle, capwords(kind.noun)]),
        prices=[round(price, 2), round(price + dice.randrange(2, 9), 2)] if is_range else [round(price, 2)],
        options={group: _some_of(values.split(", "), dice) for group, values in kind.groups},
        attributes=qualities,
    )


def _some_of(values: list[str], dice: Random) -> list[str]:
    return sorted(dice.sample(values, dice.randint(3, 4)), key=values.index)


def _request(kind: Kind, product: Product, dice: Random) -> Request:
    qualities = dice.sample(product.attributes, dice.randint(1, 2))
    options = {group: dice.choice(values) for group, values in product.options.items() if dice.random() < 0.85}
    text = f"{dice.choice(OPENINGS)} {kind.phrase} that is {' and '.join(qualities)}"
    wishes = " and ".join(_wish(group, value) for group, value in options.items())
    return Request(f"{text}, in {wishes}" if wishes else text, qualities, list(options.values()))


def _wish(group: str, value: str) -> str:
    if group == "color":
        return value
    if value.startswith("pack of"):
        return f"a {value}"
    return f"size {value}" if group == "size" else f"the {value} {group}"
