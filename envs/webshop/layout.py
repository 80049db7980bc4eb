"""A page as short lines: the agent reads them as text, and the inspector draws them."""

import math
from dataclasses import dataclass
from typing import Any

from envs.webshop.browser import BACK, NEXT, PAGE_SIZE, PREVIOUS, PRODUCT_BUTTONS, Browser, Page
from envs.webshop.pieces import Piece, link_to, values_of
from envs.webshop.reward import Reward

Line = list[Piece]


@dataclass(frozen=True)
class Room:
    """How much of a page is kept: characters of each text, and values of each option group."""

    listed_title: int
    title: int
    description: int
    bullet: int
    values: int | None


FOR_AGENT = Room(listed_title=120, title=300, description=1000, bullet=250, values=None)
FOR_PANEL = Room(listed_title=70, title=160, description=500, bullet=140, values=12)

_FORMS = {"button": "[{}]", "link": "[{}]", "option": "[{}]", "visited": "[{}] (visited)", "chosen": "[{}] (chosen)"}


def agent_text(browser: Browser, reward: Reward | None) -> str:
    """Labels are spelled as in the actions, so that a model can copy them."""
    return "\n".join(
        " ".join(_FORMS[role].format(text.lower()) if role in _FORMS else text for role, text in line)
        for line in _lines(browser, reward, FOR_AGENT)
    )


def snapshot(browser: Browser, reward: Reward | None) -> dict[str, Any]:
    lines = [[list(piece) for piece in line] for line in _lines(browser, reward, FOR_PANEL)]
    world: dict[str, Any] = {"kind": "shop", "page": browser.page.value, "lines": lines}
    if reward:
        world["reward_parts"] = reward.parts
    return world


def shortened(text: str, limit: int) -> str:
    """On one line, and cut between words where there are several."""
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 2].rsplit(" ", 1)[0][: limit - 3] + "..."


def _lines(browser: Browser, reward: Reward | None, room: Room) -> list[Line]:
    if browser.page is Page.START:
        return [[Piece("text", "You are on the search page.")]]
    if reward:
        return _receipt(browser, reward, room)
    if browser.page is Page.RESULTS:
        body, buttons = _results(browser, room), [BACK, PREVIOUS, NEXT]
    else:
        body, buttons = _about_product(browser, room), list(PRODUCT_BUTTONS)
    return [*body, [Piece("button", label) for label in browser.useful_labels if label in buttons]]


def _results(browser: Browser, room: Room) -> list[Line]:
    if not browser.shown_asins:
        return [[Piece("text", "No more results." if browser.results else "No results.")]]
    heading = f"Results, page {browser.page_number} of {math.ceil(len(browser.results) / PAGE_SIZE)}:"
    return [[Piece("text", heading)]] + [
        [
            link_to(product, browser),
            Piece("price", product.price_label),
            Piece("title", shortened(product.title, room.listed_title)),
        ]
        for product in browser.shown_products
    ]


def _about_product(browser: Browser, room: Room) -> list[Line]:
    product = browser.product
    match browser.page:
        case Page.PRODUCT:
            return [_heading(browser, room), *(_option_group(group, browser, room) for group in product.options)]
        case Page.DESCRIPTION:
            texts = [shortened(product.description, room.description)] if product.description.strip() else []
        case Page.FEATURES:
            texts = [f"- {shortened(bullet, room.bullet)}" for bullet in product.bullets if bullet.strip()]
        case _:
            texts = []
    heading = f"{browser.page.title()}:" if texts else f"This product has no {browser.page}."
    return [[Piece("text", text)] for text in (heading, *texts)]


def _heading(browser: Browser, room: Room) -> Line:
    return [Piece("title", shortened(browser.product.title, room.title)), Piece("price", browser.product.price_label)]


def _option_group(group: str, browser: Browser, room: Room) -> Line:
    values = list(dict.fromkeys(values_of(group, browser)))
    kept = values[: room.values]
    kept += [value for value in values[len(kept) :] if value.role == "chosen"]
    more = [Piece("text", f"and {len(values) - len(kept)} more")] if len(kept) < len(values) else []
    return [Piece("text", f"{group}:"), *kept, *more]


def _receipt(browser: Browser, reward: Reward, room: Room) -> list[Line]:
    return [
        [Piece("text", "You bought:"), *_heading(browser, room)],
        *([Piece("text", f"{group}:"), Piece("chosen", value)] for group, value in browser.choices.items()),
        [Piece("text", f"Score: {reward.value:.2f} of 1.")],
    ]
