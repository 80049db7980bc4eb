"""Run, watch and replay LLM agents that ask a critic only when they are unsure.

The names in `__all__` are the whole public API. They load on first use, so that the command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from sag_tui.namespace import share_names

if TYPE_CHECKING:
    from envs.errors import BadInputError, RunError
    from envs.protocol import Advice, Briefing, Demonstration, EnvOptions, Observation, Task, Turn
    from envs.registry import make_environment
    from envs.tool_world import ToolWorld
    from envs.wrapping import Wrapper
    from sag_tui.api.branching import calibrate, what_if, why
    from sag_tui.api.playing import Decision, evaluate, gate, import_logs, step_through, teach
    from sag_tui.api.reading import diff, episodes, merge, note, report, runs, search, steps

__all__ = [
    "Advice",
    "BadInputError",
    "Briefing",
    "Decision",
    "Demonstration",
    "EnvOptions",
    "Observation",
    "RunError",
    "Task",
    "ToolWorld",
    "Turn",
    "Wrapper",
    "calibrate",
    "diff",
    "episodes",
    "evaluate",
    "gate",
    "import_logs",
    "make_environment",
    "merge",
    "note",
    "report",
    "runs",
    "search",
    "step_through",
    "steps",
    "teach",
    "what_if",
    "why",
]


_HOMES = (
    *("envs.errors", "envs.protocol", "envs.registry", "envs.wrapping", "envs.tool_world"),
    *("sag_tui.api.reading", "sag_tui.api.playing", "sag_tui.api.branching"),
)


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'sag_tui' has no attribute {name!r}")
    share_names()
    modules = map(import_module, _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return __all__
