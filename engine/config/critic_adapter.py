"""Choose the critic's adapter, and refuse one that its critic cannot use."""

from pathlib import Path
from typing import Any

from engine.config.sources import resolve_adapter
from engine.core.adapter_metadata import recorded_settings
from engine.core.settings import Settings
from engine.core.specs import Local
from engine.store.adapters import STARTER, find_adapter, has_starter
from envs.errors import BadInputError
from envs.registry import benchmark_name

# In a loop of turns, BabyAI's critic mostly takes the turn that the actor would.
_STARTER_CHOICE: dict[str, dict[str, Any]] = {"babyai": {"critic_repeats": False}}


def suits_starter_critic(settings: Settings) -> bool:
    """Whether the starter actor plays, with a critic on the backbone that the starter critic was taught on."""
    if not (settings.adapter == STARTER and settings.has_critic and settings.critic == "self"):
        return False
    if not has_starter(settings.env, "critic"):
        return False
    base = recorded_settings(find_adapter(STARTER, settings.env, None, "critic")[1])["model"]
    return _same_model(str(settings.model), base)


def critic_adapter_options(settings: Settings, db: Path | None) -> tuple[str | None, dict[str, Any]]:
    """The lasting name of the critic's adapter, if it has one, and the settings that it was taught with."""
    if settings.critic_adapter is None or settings.critic_adapter.lower() == "none":
        return None, {}
    check_critic_is_local(settings)
    name, adapter = resolve_adapter(settings.critic_adapter, settings.env, db, "critic")
    recorded = recorded_settings(adapter)
    base, critic = recorded.pop("model"), settings.model if settings.critic == "self" else settings.critic
    if critic is None:
        recorded["model"] = base
    elif base and not _same_model(critic, base):
        raise BadInputError(
            f"--critic-adapter {name} was taught on {base}, but the critic is {critic}. Add --critic {base}."
        )
    return name, recorded | (_STARTER_CHOICE.get(benchmark_name(settings.env), {}) if name == STARTER else {})


def check_critic_is_local(settings: Settings) -> None:
    if not settings.has_critic:
        raise BadInputError(f"--method {settings.method} has no critic to adapt. Leave out --critic-adapter.")
    if not isinstance(settings.critic_spec, Local):
        raise BadInputError(f"--critic {settings.critic} has no weights here to adapt. Leave out --critic-adapter.")


def _same_model(first: str, second: str) -> bool:
    """Whether two names mean one model. A folder that is named after a Hub model counts as a copy of it."""
    one, other = Path(first), Path(second)
    if one.is_dir() != other.is_dir():
        return one.name.lower() == other.name.lower()
    return one.samefile(other) if one.is_dir() else first.lower() == second.lower()
