"""A stored run's settings with another critic, as `calibrate` may be given."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from engine.config.critic_adapter import critic_adapter_options
from engine.config.options import validated
from engine.config.own_files import read_own_files
from engine.core.settings import CriticSettings, HostedSettings, Settings

CRITIC_OPTIONS = (
    *("critic", "critic_adapter", "critic_choice", "critic_repeats", "rationale_tokens"),
    *("critic_prompt", "critic_recall", "show_proposal"),
)


def with_critic(settings: Settings, given: Mapping[str, Any], db: Path) -> Settings:
    """A new --critic keeps nothing of the old one. Any other option changes only itself."""
    kept = settings.model_dump()
    if "critic" in given:
        kept = settings.model_dump(exclude={*CriticSettings.model_fields, *HostedSettings.model_fields})
        kept["critic_choice"] = "parse" if str(given["critic"]).lower().startswith("api:") else "score"
    wanted = validated(kept | dict(given))
    brought: dict[str, Any] = {}
    if "critic_adapter" in given:
        brought = {"critic_adapter": None} | critic_adapter_options(wanted, given, db)
    if "critic_prompt" in given:
        brought |= read_own_files(wanted.model_copy(update={"gate": "sag", "instruction": None}))
    typed = {name: value for name, value in given.items() if name != "critic_adapter"}
    return validated(kept | brought | typed)
