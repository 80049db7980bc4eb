"""What hosted calls cost."""

from engine.core.settings import HostedSettings


def hosted_cost(prices: HostedSettings, prompt_tokens: int, output_tokens: int) -> float:
    """The price of these tokens in dollars, or 0 if no prices were given."""
    return (prompt_tokens * (prices.input_price or 0) + output_tokens * (prices.output_price or 0)) / 1e6
