"""What becomes of an action: it reaches the environment, or the loop answers it."""

from dataclasses import replace

from engine.records import Step
from engine.threaded import ThreadedEnvironment
from envs.protocol import Observation

NOTHING_HAPPENS = "Nothing happens."


def is_admissible(action: str, observation: Observation) -> bool:
    """Whether it is offered, or fills the blank where the agent writes its own."""
    if action in observation.actions or observation.blank is None:
        return action in observation.actions
    before, after = observation.blank
    words = action.removeprefix(before).removesuffix(after)
    return action == f"{before}{words}{after}" and bool(words.strip())


async def carry_out(step: Step, observation: Observation, environment: ThreadedEnvironment) -> Observation:
    """What follows the step's action, where `observation` came before it."""
    if step.stand_in is None:
        return await environment.step(str(step.action))
    return replace(observation, text=step.stand_in, reward=0.0)
