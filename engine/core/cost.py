"""What hosted calls cost."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields

from engine.core.records import Usage
from engine.core.settings import HostedSettings

# Shares of the input price. OpenAI and Anthropic both bill a write at this; a read, at this or less.
_CACHE_WRITE, _CACHE_READ = 1.25, 0.25


@dataclass(frozen=True)
class Bill:
    """Tokens that a server charges for. Those that it read from or wrote to its cache are among the prompt's."""

    prompt_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0

    @classmethod
    def of(cls, calls: Iterable[Usage]) -> "Bill":
        return sum((cls(*(getattr(call, field.name) for field in fields(cls))) for call in calls), cls())

    def __add__(self, other: "Bill") -> "Bill":
        return Bill(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))

    def __sub__(self, other: "Bill") -> "Bill":
        return self + Bill(*(-tokens for tokens in astuple(other)))

    def add_to(self, usage: Usage) -> None:
        for field in fields(self):
            setattr(usage, field.name, getattr(usage, field.name) + getattr(self, field.name))


def hosted_cost(prices: HostedSettings, bill: Bill) -> float:
    """The price of these tokens in dollars, or 0 if no prices were given."""
    return _priced(prices, bill, _CACHE_READ)


def cost_at_most(prices: HostedSettings, bill: Bill) -> float:
    """What counts against --max-cost. A ceiling may rest on no discount that the user did not state."""
    return _priced(prices, bill, 1)


def _priced(prices: HostedSettings, bill: Bill, assumed_read_share: float) -> float:
    input_price = prices.input_price or 0
    cached_price = input_price * assumed_read_share if prices.cached_price is None else prices.cached_price
    plain_tokens = bill.prompt_tokens - bill.cached_tokens - bill.cache_write_tokens
    prompts = (plain_tokens + _CACHE_WRITE * bill.cache_write_tokens) * input_price + bill.cached_tokens * cached_price
    return (prompts + bill.output_tokens * (prices.output_price or 0)) / 1e6
