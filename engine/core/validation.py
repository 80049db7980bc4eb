"""Check settings, singly and against one another. Every `Settings` that is played passes through here."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from engine.core.gate import HIGHEST_SCORE
from engine.core.settings import CRITIC_PRICE_OPTIONS, Settings, flag
from engine.core.specs import Hosted, parse_critic, parse_model
from envs.errors import BadInputError


def validated(options: Mapping[str, Any]) -> Settings:
    try:
        settings = Settings.model_validate(options)
    except ValidationError as error:
        raise BadInputError("\n".join(map(explain, error.errors()))) from None
    _check_fits_together(settings)
    return settings


def changed(settings: Settings, **changes: Any) -> Settings:
    return validated(settings.model_dump() | changes)


def _check_fits_together(settings: Settings) -> None:
    if not (0 <= settings.tau <= HIGHEST_SCORE or settings.has_own_gate):
        raise BadInputError(f"--tau cannot be {settings.tau:g}: it should be from 0 to {HIGHEST_SCORE:g}.")
    _check_prices(settings)
    _check_servers(settings)
    if settings.name and (settings.name == "last" or settings.name.isdecimal()):
        raise BadInputError(f"--name {settings.name} would be read as a run's id or as `last`. Choose another name.")
    if settings.sft_target == "thought+action" and not settings.think:
        raise BadInputError("--sft-target thought+action needs thoughts. Leave out --no-think.")


def _check_prices(settings: Settings) -> None:
    for own in ("", "critic_"):
        given = [getattr(settings, f"{own}{kind}_price") is not None for kind in ("input", "output", "cached")]
        if (any(given) and not all(given[:2])) or (settings.max_cost and not settings.is_priced):
            both = f"{flag(f'{own}input_price')} and {flag(f'{own}output_price')}"
            raise BadInputError(f"A cost needs both {both}, in dollars a million tokens.")
    has_two_models = len(settings.hosted_roles) == 2 and (settings.critic != "self" or settings.critic_api_base)
    if has_two_models and settings.input_price is not None and settings.critic_input_price is None:
        raise BadInputError(
            "Those prices are the actor's, and the critic is another model. "
            "Add --critic-input-price and --critic-output-price, which may be 0."
        )


def _check_servers(settings: Settings) -> None:
    has_hosted_actor = isinstance(parse_model(settings.model), Hosted)
    has_hosted_critic = isinstance(parse_critic(settings.critic, settings.model), Hosted)
    if not (has_hosted_actor or has_hosted_critic) and (settings.api_base or settings.input_price is not None):
        raise BadInputError(
            "--api-base and prices are for a hosted model. Add --critic api:MODEL or --model api:MODEL."
        )
    for name in ("critic_api_base", *CRITIC_PRICE_OPTIONS):
        if getattr(settings, name) is not None and not (has_hosted_actor and has_hosted_critic):
            usual = flag(name.removeprefix("critic_"))
            raise BadInputError(f"{flag(name)} is for when both roles are hosted. With one, give {usual}.")
    if settings.scores in ("labels", "samples") and not has_hosted_actor:
        raise BadInputError(f"--scores {settings.scores} is for --model api:MODEL. A local model's scores are exact.")


def explain(problem: Mapping[str, Any]) -> str:
    rule = problem["msg"].replace("Input should", "it should").partition(", unable")[0]
    several = " To try several values, list them under [grid] in a sweep file." * isinstance(problem["input"], list)
    return f"{flag(str(problem['loc'][0]))} cannot be {problem['input']!r}: {rule}.{several}"
