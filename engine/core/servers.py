"""Which server answers for a role, at what prices, and which variable holds its key."""

from dataclasses import dataclass

from engine.core.records import Role
from engine.core.secrets import KEY_VARIABLE, ROLE_KEY_VARIABLES, is_openai
from engine.core.settings import Settings


@dataclass(frozen=True)
class Prices:
    """Dollars for a million tokens."""

    input: float
    output: float
    cached: float | None


@dataclass(frozen=True)
class Endpoint:
    address: str | None
    """None is OpenAI's."""
    option: str
    """The flag that gives the address."""
    key_variable: str


def endpoint_of(settings: Settings, role: Role) -> Endpoint:
    """With two servers each has a key of its own, and OpenAI's goes to OpenAI alone."""
    is_apart = role == "critic" and settings.critic_api_base is not None
    address, option = (settings.critic_api_base, "--critic-api-base") if is_apart else (settings.api_base, "--api-base")
    has_own_key = settings.critic_api_base is not None and not is_openai(address)
    return Endpoint(address, option, ROLE_KEY_VARIABLES[role] if has_own_key else KEY_VARIABLE)


def prices_of(settings: Settings, role: Role) -> Prices | None:
    if role == "critic" and settings.critic_input_price is not None:
        return Prices(settings.critic_input_price, settings.critic_output_price or 0, settings.critic_cached_price)
    if settings.input_price is None:
        return None
    return Prices(settings.input_price, settings.output_price or 0, settings.cached_price)
