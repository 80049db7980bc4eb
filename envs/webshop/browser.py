"""Where a shopper is in the shop, and what each action does."""

import re
from enum import StrEnum
from typing import Protocol

from envs.webshop.products import Product

PAGE_SIZE = 10
SEARCH = "search"
BACK = "back to search"
PREVIOUS = "< prev"
NEXT = "next >"
BUY = "buy now"

_ACTION = re.compile(r"(search|click)\[(.+)\]", re.DOTALL)


class Page(StrEnum):
    START = "start"
    RESULTS = "results"
    PRODUCT = "product"
    DESCRIPTION = "description"
    FEATURES = "features"
    REVIEWS = "reviews"
    DONE = "done"


SUB_PAGES = (Page.DESCRIPTION, Page.FEATURES, Page.REVIEWS)
PRODUCT_BUTTONS = (BACK, PREVIOUS, *(page.value for page in SUB_PAGES), BUY)


class Shelves(Protocol):
    def search(self, query: str) -> list[str]: ...

    def product(self, asin: str) -> Product: ...


def search(query: str) -> str:
    return f"search[{query}]"


def click(label: str) -> str:
    return f"click[{label}]"


def choosable_values(product: Product) -> dict[str, str]:
    """Value to group, without the values that a button of the same name hides."""
    hidden = ("", SEARCH, *PRODUCT_BUTTONS)
    return {value: group for value, group in product.group_of_value.items() if value not in hidden}


class Browser:
    product: Product
    """The product opened last."""

    def __init__(self, shelves: Shelves) -> None:
        self._shelves = shelves
        self.page = Page.START
        self.queries: list[str] = []
        """Every search of the episode, the current one last."""
        self.results: list[str] = []
        self.page_number = 1
        self.choices: dict[str, str] = {}
        self.visited: set[str] = set()

    @property
    def shown_asins(self) -> list[str]:
        return self.results[(self.page_number - 1) * PAGE_SIZE : self.page_number * PAGE_SIZE]

    @property
    def shown_products(self) -> list[Product]:
        return [self._shelves.product(asin) for asin in self.shown_asins]

    @property
    def labels(self) -> list[str]:
        """What the original shop offers on this page, in its order."""
        match self.page:
            case Page.START:
                return [SEARCH]
            case Page.RESULTS:
                previous = [PREVIOUS] if self.page_number > 1 else []
                return [BACK, *previous, NEXT, *(asin.lower() for asin in self.shown_asins)]
            case Page.PRODUCT:
                return list(dict.fromkeys([*PRODUCT_BUTTONS, *self.product.group_of_value]))
            case Page.DONE:
                return []
            case _:
                return [BACK, PREVIOUS]

    @property
    def useful_labels(self) -> list[str]:
        """The labels, less those that change nothing or lead past the last result."""
        useless = {"", SEARCH, *self.choices.values()} if self.page is Page.PRODUCT else {SEARCH}
        if self.page is Page.RESULTS and self.page_number * PAGE_SIZE >= len(self.results):
            useless.add(NEXT)
        return [label for label in dict.fromkeys(self.labels) if label not in useless]

    def act(self, action: str) -> bool:
        """Whether the action was understood. If not, nothing changes."""
        match = _ACTION.match(action.strip())
        if not match:
            return False
        argument = match[2].lower()
        if match[1] == "search":
            self._search(argument)
        elif argument in self.labels and argument != SEARCH:
            self._click(argument)
        else:
            return False
        return True

    def _search(self, query: str) -> None:
        self.results = self._shelves.search(query)
        self.queries.append(query)
        self.page, self.page_number, self.choices = Page.RESULTS, 1, {}

    def _click(self, label: str) -> None:
        if label == BACK:
            self.page, self.results, self.choices, self.visited = Page.START, [], {}, set()
        elif self.page is Page.RESULTS:
            self._click_on_results(label)
        elif self.page is Page.PRODUCT:
            self._click_on_product(label)
        else:
            self.page = Page.PRODUCT

    def _click_on_results(self, label: str) -> None:
        if label in (NEXT, PREVIOUS):
            self.page_number += 1 if label == NEXT else -1
            return
        asin = next(asin for asin in self.shown_asins if asin.lower() == label)
        self.page, self.product = Page.PRODUCT, self._shelves.product(asin)
        self.visited.add(asin)

    def _click_on_product(self, label: str) -> None:
        if label == PREVIOUS:
            self.page, self.choices = Page.RESULTS, {}
        elif label == BUY:
            self.page = Page.DONE
        elif label in SUB_PAGES:
            self.page = Page(label)
        else:
            self.choices[self.product.group_of_value[label]] = label
