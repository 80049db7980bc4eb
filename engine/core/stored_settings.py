"""Read the settings that a run was stored with, which an earlier release may have written."""

from collections.abc import Mapping
from typing import Any

from engine.core.method_table import UNUSED_OPTIONS
from engine.core.settings import Settings

# For a stored run that lacks a setting: the value that was in force before the setting existed. Never change one.
EARLIER_VALUES: dict[str, Any] = {
    **UNUSED_OPTIONS,
    "adapter": None,
    "critic_budget": None,
    "quantize": None,
    "speculate": True,
    "critic_adapter": None,
    "show_proposal": True,
}


def read_settings(stored: Mapping[str, Any]) -> Settings:
    return Settings.model_validate({**EARLIER_VALUES, **stored})
