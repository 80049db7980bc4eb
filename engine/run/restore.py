"""Bring an environment back to a step of a stored episode."""

from engine.core.records import Episode
from engine.run.acting import carry_out
from engine.run.threaded import ThreadedEnvironment
from envs.errors import RunError
from envs.protocol import Observation


class NotReproducedError(RunError):
    def __init__(self, message: str, seen: Observation | None = None) -> None:
        super().__init__(message)
        self.seen = seen
        """What the environment answered instead."""


async def restore(episode: Episode, steps: int, environment: ThreadedEnvironment) -> Observation:
    """A game in progress cannot be copied, so repeat its first actions, checking that it answers as it did."""
    observation = await environment.reset(episode.task.id)
    for number, then in enumerate([*(step.observation for step in episode.steps), episode.last_observation]):
        assert then is not None
        # Where the agent writes its own actions, the stored ones are not the environment's.
        same_actions = observation.blank or observation.actions == then.actions
        if (observation.goal, observation.text) != (then.goal, then.text) or not same_actions:
            raise NotReproducedError(
                f"The environment no longer reproduces step {number} of episode {episode.number}, so it cannot be "
                "forked or resumed. Its data or its version has changed since the run, or the task does not fix "
                "all its random draws.",
                observation,
            )
        if number == steps:
            break
        step = episode.steps[number]
        if step.outcome and step.outcome.closing is not None:
            observation = await environment.reset(episode.task.id)
        else:
            observation = await carry_out(step, observation, environment)
    return observation


async def varies(episode: Episode, first: NotReproducedError, environment: ThreadedEnvironment) -> bool:
    """Whether an environment that did not reproduce an episode does not even agree with itself."""
    try:
        await restore(episode, len(episode.steps), environment)
    except NotReproducedError as second:
        return second.seen != first.seen
    return True
