"""Which tasks a run plays, and in what order."""

from engine.config.environment import exit_as_error
from engine.core.seeding import seeded
from engine.core.settings import Settings
from envs.errors import BadInputError
from envs.protocol import Environment, Task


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
