"""What hosted calls cost."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass

from engine.core.records import Role, Usage
from engine.core.servers import Prices, prices_of
from engine.core.settings import Settings

# Shares of the input price. OpenAI and Anthropic both bill a write at this; a read, at this or less.
_CACHE_WRITE, _CACHE_READ = 1.25, 0.25


@dataclass(frozen=True)
class Bill:
    """Tokens that a server charges for. Those that it read from or wrote to its cache are among the prompt's."""

    prompt_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: "Bill") -> "Bill":
        return Bill(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))

    def __sub__(self, other: "Bill") -> "Bill":
        return self + Bill(*(-tokens for tokens in astuple(other)))

    def add_to(self, usage: Usage) -> None:
        usage.billed_prompt_tokens += self.prompt_tokens
        usage.billed_output_tokens += self.output_tokens
        usage.cached_tokens += self.cached_tokens
        usage.cache_write_tokens += self.cache_write_tokens


Bills = Mapping[Role, Bill]


def bills_of(calls: Iterable[Usage]) -> Bills:
    bills: dict[Role, Bill] = {}
    for call in calls:
        own = Bill(call.billed_prompt_tokens, call.billed_output_tokens, call.cached_tokens, call.cache_write_tokens)
        bills[call.role] = bills.get(call.role, Bill()) + own
    return bills


def hosted_cost(settings: Settings, bills: Bills) -> float | None:
    """The price of these tokens in dollars, or None if no prices were given."""
    return _total(settings, bills, _CACHE_READ) if settings.is_priced else None


def cost_at_most(settings: Settings, bills: Bills) -> float:
    """What counts against --max-cost. A ceiling may rest on no discount that the user did not state."""
    return _total(settings, bills, 1)


def _total(settings: Settings, bills: Bills, assumed_read_share: float) -> float:
    priced = ((prices_of(settings, role), bill) for role, bill in bills.items())
    return sum((_priced(prices, bill, assumed_read_share) for prices, bill in priced if prices), 0.0)


def _priced(prices: Prices, bill: Bill, assumed_read_share: float) -> float:
    cached_price = prices.input * assumed_read_share if prices.cached is None else prices.cached
    plain_tokens = bill.prompt_tokens - bill.cached_tokens - bill.cache_write_tokens
    prompts = (plain_tokens + _CACHE_WRITE * bill.cache_write_tokens) * prices.input + bill.cached_tokens * cached_price
    return (prompts + bill.output_tokens * prices.output) / 1e6
