"""Choose the critic's adapter, and refuse one that its critic cannot use."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from engine.config.sources import resolve_adapter
from engine.core.adapter_metadata import recorded_settings
from engine.core.settings import Settings
from engine.store.adapters import STARTER, has_starter
from envs.errors import BadInputError
from envs.registry import benchmark_name

# Any of these means that the user has a critic in mind, or a prompt that the starter critic was not taught on.
_OWN_CRITIC = ("critic", "critic_adapter", "critic_prompt", "show_proposal", "preset")
_OWN_GATE = ("gate", "tau", "delta", "critic_budget", "ask_when_stuck", "preset")
# A narrow margin or a repeat, which on training tasks is about a quarter of the steps.
_STARTER_GATE: dict[str, Any] = {"tau": 1.0, "ask_when_stuck": True}
# In a loop of turns, BabyAI's critic mostly takes the turn that the actor would.
_STARTER_CHOICE: dict[str, dict[str, Any]] = {"babyai": {"critic_repeats": False}}


def critic_adapter_options(settings: Settings, given: Mapping[str, Any], db: Path | None) -> dict[str, Any]:
    """The critic's adapter by its lasting name, with the settings that suit it. Empty if it has none."""
    name = settings.critic_adapter
    implied = settings.adapter == STARTER and settings.has_critic and not any(map(given.get, _OWN_CRITIC))
    if implied and has_starter(settings.env, "critic"):
        name = STARTER
    if name is None or name.lower() == "none":
        return {}
    check_critic_is_local(settings)
    name, adapter = resolve_adapter(name, settings.env, db, "critic")
    recorded = recorded_settings(adapter)
    base, critic = recorded.pop("model"), settings.model if settings.critic == "self" else settings.critic
    if critic is None:
        recorded["model"] = base
    elif base and not _same_model(critic, base):
        if implied:
            return {}
        raise BadInputError(
            f"--critic-adapter {name} was taught on {base}, but the critic is {critic}. Add --critic {base}."
        )
    if name == STARTER:
        recorded |= _STARTER_CHOICE.get(benchmark_name(settings.env), {})
    if name == STARTER and all(given.get(option) is None for option in _OWN_GATE):
        recorded |= _STARTER_GATE
    return recorded | {"critic_adapter": name}


def check_critic_is_local(settings: Settings) -> None:
    if not settings.has_critic:
        raise BadInputError(f"--method {settings.method} has no critic to adapt. Leave out --critic-adapter.")
    if settings.critic_is_simulated or settings.hosted_critic or settings.critic_is_function:
        raise BadInputError(f"--critic {settings.critic} has no weights here to adapt. Leave out --critic-adapter.")


def _same_model(first: str, second: str) -> bool:
    """Whether two names mean one model. A folder that is named after a Hub model counts as a copy of it."""
    one, other = Path(first), Path(second)
    if one.is_dir() != other.is_dir():
        return one.name.lower() == other.name.lower()
    return one.samefile(other) if one.is_dir() else first.lower() == second.lower()
