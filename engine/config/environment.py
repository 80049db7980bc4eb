"""From settings to the environment that they describe."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from engine.core.settings import TaskSettings
from envs.errors import RunError
from envs.generators import OwnDraws
from envs.protocol import Environment, EnvOptions
from envs.registry import find_benchmark


@contextmanager
def exit_as_error() -> Iterator[None]:
    """Around an environment's code, whose `sys.exit(0)` would otherwise pass for a finished run."""
    try:
        yield
    except SystemExit as stop:
        raise RunError(f"The environment tried to end the process, with exit({stop.code!r}).") from None


@exit_as_error()
def open_environment(
    settings: TaskSettings, on_progress: Callable[[str, float], None] = lambda doing, share: None
) -> Environment:
    chosen = settings.split, settings.task_type, settings.data, settings.seed, settings.episodes
    benchmark = find_benchmark(settings.env)
    make = partial(benchmark.open, EnvOptions(*chosen, settings.all_actions, settings.goals, on_progress))
    return OwnDraws(make, settings.env, settings.seed) if benchmark.is_users else make()
