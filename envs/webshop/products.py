"""A product, and how one is read from a record of the official file."""

from dataclasses import dataclass
from typing import Any

from envs.webshop.prices import listed_prices, scored_price

MAX_ASIN_LENGTH = 10
NO_ATTRIBUTES = ["DUMMY_ATTR"]


@dataclass(frozen=True)
class Product:
    asin: str
    title: str
    description: str
    bullets: list[str]
    department: str
    query: str
    """The phrase that the product was collected under."""
    category_path: str
    prices: list[float]
    """One price, or the two ends of a range."""
    options: dict[str, list[str]]
    attributes: list[str]

    @property
    def price(self) -> float:
        return scored_price(self.asin, self.prices)

    @property
    def price_label(self) -> str:
        return " to ".join(f"${price}" for price in self.prices)

    @property
    def indexed_text(self) -> str:
        options = ", and ".join(f"{group}: {', '.join(values)}" for group, values in self.options.items())
        return " ".join([self.title, self.description, *self.bullets[:1], options])

    @property
    def group_of_value(self) -> dict[str, str]:
        """The group that a click on each value sets. Of two groups that share a value, the later one wins."""
        return {value: group for group, values in self.options.items() for value in values}


def is_usable_asin(asin: str) -> bool:
    return asin != "nan" and len(asin) <= MAX_ASIN_LENGTH


def read_product(record: dict[str, Any], attributes: list[str]) -> Product:
    bullets = record.get("small_description")
    groups = record.get("customization_options") or {}
    return Product(
        asin=record["asin"],
        title=_text(record["name"]),
        description=_text(record.get("full_description")),
        bullets=[_text(bullet) for bullet in (bullets if isinstance(bullets, list) else [bullets])],
        department=_text(record.get("category")),
        query=_text(record.get("query")).lower().strip(),
        category_path=_text(record.get("product_category")),
        prices=listed_prices(_text(record.get("pricing"))),
        options={
            _text(group).lower(): [_text(entry["value"]).strip().replace("/", " | ").lower() for entry in entries]
            for group, entries in groups.items()
            if entries is not None
        },
        attributes=attributes,
    )


def _text(field: object) -> str:
    """Scraped fields can be null, or hold half of a surrogate pair, which no terminal or database accepts."""
    if not isinstance(field, str):
        return ""
    return field if field.isascii() else field.encode(errors="replace").decode()
