"""A stored run's settings with another critic, as `calibrate` may be given."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from engine.config.critic_adapter import critic_adapter_options
from engine.config.defaults import critic_options
from engine.config.options import validated
from engine.config.own_files import read_own_files
from engine.core.setting_values import known_critic
from engine.core.settings import CriticSettings, HostedSettings, Settings

CRITIC_OPTIONS = (
    *("critic", "critic_adapter", "critic_choice", "critic_repeats", "critic_weight", "rationale_tokens"),
    *("critic_prompt", "critic_recall", "show_proposal"),
)


def with_critic(settings: Settings, given: Mapping[str, Any], db: Path) -> Settings:
    """Another --critic keeps nothing of the old one, and another adapter brings the prompts that it was taught on."""
    kept, typed = settings.model_dump(), dict(given)
    if (critic := known_critic(str(given.get("critic", settings.critic)).strip())) != settings.critic:
        kept = settings.model_dump(exclude={*CriticSettings.model_fields, *HostedSettings.model_fields})
        kept |= critic_options(critic)
    wanted = validated(kept | typed)
    if "critic_adapter" in given:
        typed["critic_adapter"], taught = critic_adapter_options(wanted, db)
        kept |= taught if typed["critic_adapter"] != kept.get("critic_adapter") else {}
    if "critic_prompt" in given:
        kept |= read_own_files(wanted.model_copy(update={"gate": "sag", "instruction": None}))
    return validated(kept | typed)
