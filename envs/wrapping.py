"""The base for a user's variation on a built-in environment."""

from dataclasses import replace
from random import Random

from envs.errors import BadInputError
from envs.protocol import Advice, Briefing, Dataset, EnvOptions, Observation, Task
from envs.registry import BENCHMARKS, make_environment


class Wrapper:
    """Passes every call on to the environment that `wraps` names, whose splits and defaults it takes too.

    Override `observe` to change what the agent sees, or any other method.
    """

    wraps = ""

    def __init__(self, options: EnvOptions) -> None:
        if self.wraps not in BENCHMARKS:
            example = f"{type(self).__name__} needs a line such as `wraps = 'babyai'`"
            raise BadInputError(f"{example}, that names one of: {', '.join(BENCHMARKS)}.")
        self.options = options
        self.environment = make_environment(self.wraps, options)
        self.replayable = getattr(self.environment, "replayable", False)
        self.random = Random()
        """Seeded at each reset by the run's seed and the task, so that a fork draws what its original drew."""

    def observe(self, observation: Observation) -> Observation:
        """What the agent gets in place of each observation."""
        return observation

    def tasks(self) -> list[Task]:
        return self.environment.tasks()

    def task(self, task_id: str) -> Task:
        return self.environment.task(task_id)

    def reset(self, task_id: str) -> Observation:
        self.random.seed(f"{self.options.seed} {task_id}")
        return self.observe(self.environment.reset(task_id))

    def step(self, action: str) -> Observation:
        return self.observe(self.environment.step(action))

    def advice(self) -> Advice | None:
        return self.environment.advice()

    def briefing(self) -> Briefing:
        return self.environment.briefing()

    def dataset(self) -> Dataset:
        inner: Dataset = getattr(self.environment, "dataset", Dataset)()
        caveat = f"{type(self).__name__} wraps {self.wraps}, so these are not that benchmark's own scores."
        return replace(inner, caveats=(*inner.caveats, caveat))

    def close(self) -> None:
        self.environment.close()
