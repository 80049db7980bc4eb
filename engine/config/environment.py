"""From settings to the environment and the tasks that they describe."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from engine.core.seeding import seeded
from engine.core.settings import Settings, TaskSettings
from envs.errors import BadInputError, RunError
from envs.generators import OwnDraws
from envs.protocol import Environment, EnvOptions, Task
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


@exit_as_error()
def choose_tasks(settings: Settings, environment: Environment) -> list[Task]:
    if settings.task:
        tasks = list(dict.fromkeys(map(environment.task, settings.task)))
    else:
        # Listed order is blocks of one type, so cutting it unshuffled would give a biased sample.
        tasks = environment.tasks()
        seeded(settings.seed, "tasks").shuffle(tasks)
    if settings.episodes and settings.episodes > len(tasks):
        raise BadInputError(
            f"--episodes {settings.episodes} is too many: there are {len(tasks)} such tasks, and each is played once. "
            "Lower it or leave it out."
        )
    tasks = tasks[: settings.episodes]
    if settings.order_seed is not None:
        seeded(settings.order_seed, "order").shuffle(tasks)
    return tasks
