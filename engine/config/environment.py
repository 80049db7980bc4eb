"""From settings to the environment that they describe."""

from collections.abc import Callable

from engine.core.settings import TaskSettings
from envs.protocol import Environment, EnvOptions
from envs.registry import find_benchmark


def open_environment(
    settings: TaskSettings, on_progress: Callable[[str, float], None] = lambda doing, share: None
) -> Environment:
    chosen = settings.split, settings.task_type, settings.data, settings.seed, settings.episodes
    return find_benchmark(settings.env).open(EnvOptions(*chosen, settings.all_actions, settings.goals, on_progress))
