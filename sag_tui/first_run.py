"""What the inspector plays when nothing was asked for."""

import shutil
from typing import Any

from engine.core.setting_values import environment_name
from engine.store.adapters import STARTER, has_starter
from envs.registry import benchmark_name

# Any of these means that the user has an actor in mind, or prompts that the starter was not taught on.
_OWN_ACTOR = {"model", "adapter", "method", "preset", "think", "demos", "recent_demos", "quantize"}
_TAUGHT_TYPES = {"babyai": ["goto"]}
_NOTICE = "A small model plays at chance, so this one has the starter adapter. --adapter none leaves it out."


def with_starter(given: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
    """The options with the starter adapter, where the default model would be the small one, and a word on that."""
    env = benchmark_name(environment_name(str(given.get("env", "babyai")).strip()))
    # Asking torch about cards would keep the first screen waiting for seconds.
    may_have_card = str(given.get("device")).lower() not in ("cpu", "mps") and shutil.which("nvidia-smi")
    if given.keys() & _OWN_ACTOR or may_have_card or not has_starter(env):
        return given, None
    tasks = {"task_type": _TAUGHT_TYPES[env]} if env in _TAUGHT_TYPES and "task" not in given else {}
    return {"adapter": STARTER} | tasks | given, _NOTICE
