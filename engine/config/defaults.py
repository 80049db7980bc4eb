"""The values of options that were not given, where those depend on the benchmark, method, critic, gate or preset."""

import shutil
from typing import Any

from engine.core.learning_rate import PAPER_LEARNING_RATE
from engine.core.method_table import UNUSED_OPTIONS, Method
from engine.core.settings import PAPER_MODEL, Settings
from engine.core.specs import Hosted, parse_critic, parse_model
from engine.store.adapters import STARTER
from envs.registry import Benchmark, benchmark_name

DEFAULTS: dict[str, Any] = {**UNUSED_OPTIONS, "sft_every": 0}
_SAMPLES = 8


def benchmark_options(benchmark: Benchmark, method: Method) -> dict[str, Any]:
    taken = (name for name in ("actor_decay", "actor_floor") if name in method.options)
    return {name: getattr(benchmark, name) for name in ("max_steps", "delta", *taken)}


def model_options(model: str, method: Method) -> dict[str, Any]:
    """A server's weights cannot be trained here, and its distribution may have to be sampled."""
    if not isinstance(parse_model(model), Hosted):
        return {}
    return {"sft_every": 0} | ({"samples": _SAMPLES} if method.is_sags_actor else {})


def critic_options(critic: str) -> dict[str, Any]:
    return {"critic_choice": "parse"} if isinstance(parse_critic(critic), Hosted) else {}


def gate_options(gate: str, env: str) -> dict[str, Any]:
    """The starter gate asks at a narrow margin or a repeat, which on training tasks is about a quarter of the steps."""
    if gate != STARTER:
        return {}
    # ALFWorld's critic may repeat itself, so in a loop that two calls have not broken, more are wasted.
    limit = {"calls_per_observation": 2} if benchmark_name(env) == "alfworld" else {}
    return {"tau": 1.0, "ask_when_stuck": True, "critic_weight": 1.0, **limit}


def preset_options(preset: str | None, env: str) -> dict[str, Any]:
    if preset != "paper":
        return {}
    options: dict[str, Any] = {"model": PAPER_MODEL, "learning_rate": PAPER_LEARNING_RATE, "gate": "sag"}
    options |= {"critic_adapter": "none", "critic_choice": "parse", "critic_weight": 1.0}
    if benchmark_name(env) == "alfworld":
        options |= {"cooldown": 4, "recent_demos": 2, "max_steps": 29}
    return options


def gets_small_model(settings: Settings) -> bool:
    """Whether SAG is left to the default model on a machine with no card. Asking torch would take seconds."""
    has_card = shutil.which("nvidia-smi") if settings.device == "auto" else settings.device.startswith("cuda")
    # A critic's adapter of the user's own brings its model.
    brings_model = str(settings.critic_adapter).lower() not in ("none", STARTER)
    return settings.method == "sag" and settings.model is None and not (has_card or brings_model)
