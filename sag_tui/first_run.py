"""What the inspector plays when nothing was asked for."""

import shutil
from typing import Any

from engine.core.adapter_metadata import recorded_settings
from engine.core.setting_values import environment_name
from engine.store.adapters import STARTER, find_adapter, has_starter
from envs.registry import benchmark_name

_TAUGHT_TYPES = {"babyai": ["goto"]}
_NOTICE = "A small model plays at chance, so this one has the starter adapter. --adapter none leaves it out."


def with_starter(given: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
    """The options with the starter adapter, where the default model would be the small one, and a word on that."""
    env = benchmark_name(environment_name(str(given.get("env", "babyai")).strip()))
    # Asking torch about cards would keep the first screen waiting for seconds.
    may_have_card = str(given.get("device")).lower() not in ("cpu", "mps") and shutil.which("nvidia-smi")
    if may_have_card or not has_starter(env) or not _resolves_to_starter(given, env):
        return given, None
    tasks = {"task_type": _TAUGHT_TYPES[env]} if env in _TAUGHT_TYPES and "task" not in given else {}
    return {"adapter": STARTER} | tasks | given, _NOTICE


def _resolves_to_starter(given: dict[str, Any], env: str) -> bool:
    """Whether the options leave the actor as the starter has it: SAG's, on the model that it was taught on."""
    base = recorded_settings(find_adapter(STARTER, env, None)[1])["model"]
    actor = {"adapter": STARTER, "model": base, "method": "sag", "preset": None}
    return all(str(given.get(name, value)).strip().lower() == str(value).lower() for name, value in actor.items())
