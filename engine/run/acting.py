"""What becomes of an action: it reaches the environment, or the loop answers it."""

from dataclasses import replace

from engine.core.records import Step
from engine.run.threaded import ThreadedEnvironment
from envs.protocol import Observation

NOTHING_HAPPENS = "Nothing happens."


async def carry_out(step: Step, observation: Observation, environment: ThreadedEnvironment) -> Observation:
    """What follows the step's action, where `observation` came before it."""
    if step.synthetic_observation is None:
        return await environment.step(str(step.action))
    return replace(observation, text=step.synthetic_observation, reward=0.0)
