"""The values of options that were not given, where those depend on the benchmark, the method or a preset."""

from typing import Any

from engine.core.learning_rate import PAPER_LEARNING_RATE
from engine.core.method_table import UNUSED_OPTIONS, Method
from engine.core.settings import PAPER_MODEL
from envs.registry import Benchmark, benchmark_name


def implied_defaults(benchmark: Benchmark, method: Method, critic: str) -> dict[str, Any]:
    return {
        **UNUSED_OPTIONS,
        "max_steps": benchmark.max_steps,
        "delta": benchmark.delta,
        "sft_every": 0,
        "critic_choice": "parse" if critic.startswith("api:") else "score",
        **{name: getattr(benchmark, name) for name in ("actor_decay", "actor_floor") if name in method.options},
        **method.defaults,
    }


def preset_options(preset: str | None, env: str) -> dict[str, Any]:
    if preset != "paper":
        return {}
    options: dict[str, Any] = {"model": PAPER_MODEL, "critic_choice": "parse", "learning_rate": PAPER_LEARNING_RATE}
    if benchmark_name(env) == "alfworld":
        options |= {"cooldown": 4, "recent_demos": 2, "max_steps": 29}
    return options
