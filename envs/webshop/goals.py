"""What a shopper is asked to buy."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import Any

from envs.webshop.prices import price_cap, with_cap
from envs.webshop.products import Product

GOAL_KINDS = ("human", "synthetic")
ORDER_SEED = 233


@dataclass(frozen=True)
class Goal:
    target: Product
    instruction: str
    attributes: list[str]
    options: list[str] | dict[str, str]
    """Values for a human goal; group to value for a synthetic one. The reward treats the two differently."""
    price_cap: float


@dataclass(frozen=True)
class Request:
    """An instruction as the files give it, before it has a price cap."""

    text: str
    attributes: list[str]
    options: list[str] | None
    """None marks a template, which stands for one goal per combination of the product's options."""

    def goal_count(self, target: Product) -> int:
        return math.prod(map(len, target.options.values())) if self.options is None else 1

    def goal(self, target: Product, combination: int = 0) -> Goal:
        cap = price_cap(target.price, f"{target.asin} {self.text}")
        if self.options is not None:
            return Goal(target, with_cap(self.text.strip("."), cap), self.attributes, self.options, cap)
        options = _nth_combination(target.options, combination)
        wanted = ", and ".join(f"{group}: {value}" for group, value in options.items())
        text = f"{self.text} with {wanted}" if options else self.text
        return Goal(target, with_cap(text, cap), self.attributes, options, cap)


def human_requests(records: Sequence[dict[str, Any]]) -> list[Request]:
    return [
        Request(record["instruction"], list(record["instruction_attributes"]), list(record["instruction_options"]))
        for record in records
        if record["instruction_attributes"]
    ]


def synthetic_requests(entry: dict[str, Any]) -> list[Request]:
    if not entry.get("instruction"):
        return []
    return [Request(entry["instruction"], list(entry["instruction_attributes"]), None)]


@lru_cache(maxsize=2)
def official_order(goal_count: int) -> Sequence[int]:
    """For each position in the benchmark, the goal's number in file order."""
    order = array("L", range(goal_count))
    Random(ORDER_SEED).shuffle(order)
    return order


def _nth_combination(options: dict[str, list[str]], number: int) -> dict[str, str]:
    """Groups are sorted by name, and the last one varies fastest."""
    chosen = {}
    for group in sorted(options, reverse=True):
        number, place = divmod(number, len(options[group]))
        chosen[group] = options[group][place]
    return dict(sorted(chosen.items()))
