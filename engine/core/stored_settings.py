"""Read the settings that a run was stored with, which an earlier or a later release may have written."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from engine.core.settings import Settings, flag, plain_type
from envs.errors import BadInputError

# For a stored run that lacks a setting: the value that was in force before the setting existed. Never change one.
EARLIER_VALUES: dict[str, Any] = {
    "samples": 1,
    "temperature": 0,
    "attempts": 1,
    "actor_decay": 1,
    "actor_floor": 1,
    "adapter": None,
    "critic_budget": None,
    "quantize": None,
    "speculate": True,
    "critic_adapter": None,
    "show_proposal": True,
    "ask_when_stuck": False,
    "gate_fit": None,
    "instruction": None,
    "instruction_text": None,
    "critic_recall": "all",
    "critic_repeats": True,
    "paced_budget": False,
    "always_think": True,
    "critic_weight": 1.0,
    "cached_price": None,
    "against": None,
    "scores": None,
    "tokenizer": None,
    "critic_api_base": None,
    "critic_input_price": None,
    "critic_output_price": None,
    "critic_cached_price": None,
    "rescue": 0,
    "critic_gist": False,
    "calls_per_observation": 0,
}


def read_settings(stored: Mapping[str, Any]) -> tuple[Settings, dict[str, Any]]:
    """The settings, and what was stored that is unknown here. With any of that, they serve for reading only."""
    # Before there was a setting for it, these two chose when to think, and SAG's actor did not.
    chose = {"always_think": False} if stored.get("method") in ("react", "reflexion") else {}
    values = {**EARLIER_VALUES, **chose, **stored}
    with suppress(ValidationError, BadInputError):
        return Settings.model_validate(values), {}
    settings = Settings.model_construct(**{name: _stand_in(name, values) for name in Settings.model_fields})
    unknown = {
        name: None for name, field in Settings.model_fields.items() if field.is_required() and name not in values
    }
    for name, value in values.items():
        try:
            Settings.__pydantic_validator__.validate_assignment(settings, name, value)
        except (ValidationError, BadInputError):
            unknown[name] = value
    return settings, unknown


def _stand_in(name: str, values: Mapping[str, Any]) -> Any:
    """A value that displays can take: the stored one if it is of the right type, whatever it says."""
    field, kind = Settings.model_fields[name], plain_type(name)
    if isinstance(values.get(name), kind) and field.default != ():
        return values[name]
    return kind() if field.is_required() else field.default


def describe_unknown(unknown: Mapping[str, Any]) -> str:
    return ", ".join(f"{flag(name)} {value!r}" for name, value in unknown.items())
