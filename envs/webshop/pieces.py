"""The pieces that every view of a page is made of."""

from typing import Literal, NamedTuple

from envs.webshop.browser import Browser
from envs.webshop.products import Product

Role = Literal["text", "title", "price", "button", "link", "option", "chosen", "visited"]


class Piece(NamedTuple):
    role: Role
    text: str


def link_to(product: Product, browser: Browser) -> Piece:
    return Piece("visited" if product.asin in browser.visited else "link", product.asin)


def values_of(group: str, browser: Browser) -> list[Piece]:
    chosen = browser.choices.get(group)
    return [Piece("chosen" if value == chosen else "option", value) for value in browser.product.options[group]]
