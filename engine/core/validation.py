"""Check settings, singly and against one another. Every `Settings` that is played passes through here."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from engine.core.gate import HIGHEST_SCORE
from engine.core.settings import Settings, flag
from engine.core.specs import Hosted, parse_critic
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
    if (settings.input_price is None) != (settings.output_price is None) or (
        (settings.max_cost or settings.cached_price is not None) and settings.input_price is None
    ):
        raise BadInputError("A cost needs both --input-price and --output-price, in dollars a million tokens.")
    is_hosted = isinstance(settings.actor_spec, Hosted) or isinstance(parse_critic(settings.critic), Hosted)
    if not is_hosted and (settings.api_base or settings.input_price is not None):
        raise BadInputError(
            "--api-base and prices are for a hosted model. Add --critic api:MODEL or --model api:MODEL."
        )
    if settings.name and (settings.name == "last" or settings.name.isdecimal()):
        raise BadInputError(f"--name {settings.name} would be read as a run's id or as `last`. Choose another name.")
    if settings.sft_target == "thought+action" and not settings.think:
        raise BadInputError("--sft-target thought+action needs thoughts. Leave out --no-think.")


def explain(problem: Mapping[str, Any]) -> str:
    rule = problem["msg"].replace("Input should", "it should").partition(", unable")[0]
    several = " To try several values, list them under [grid] in a sweep file." * isinstance(problem["input"], list)
    return f"{flag(str(problem['loc'][0]))} cannot be {problem['input']!r}: {rule}.{several}"
