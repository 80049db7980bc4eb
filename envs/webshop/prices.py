"""Prices and price caps. Each draw is seeded by what it is for, so none depends on the process or on other draws."""

import re
from collections.abc import Sequence
from itertools import combinations
from random import Random

PRICE_SEED = 0
DEFAULT_PRICE = 100.0
NO_CAP = 1_000_000.0


def listed_prices(pricing: str) -> list[float]:
    pieces = (re.sub(r"[^\d.]", "", piece) for piece in pricing.split("$")[1:])
    return [float(piece) for piece in pieces if re.fullmatch(r"\d+\.?\d*|\.\d+", piece)][:2] or [DEFAULT_PRICE]


def scored_price(asin: str, prices: Sequence[float]) -> float:
    return prices[0] + (prices[-1] - prices[0]) * _draw(f"price {asin}")


def price_cap(price: float, goal_key: str) -> float:
    """The larger of two of the next four round prices."""
    pairs = list(combinations([cap for cap in range(10, 1000, 10) if cap > price][:4], 2))
    return float(max(pairs[int(_draw(f"cap {goal_key}") * len(pairs))])) if pairs else NO_CAP


def with_cap(instruction: str, cap: float) -> str:
    return instruction if cap == NO_CAP else f"{instruction}, and price lower than {cap:.2f} dollars"


def without_cap(instruction: str) -> str:
    return re.sub(r", and price lower than [\d.]+ dollars$", "", instruction)


def _draw(purpose: str) -> float:
    return Random(f"{PRICE_SEED} {purpose}").random()
