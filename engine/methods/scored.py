"""SAG's actor alone: the control for what choosing among the admissible actions gains without any critic."""

from engine.agent.actor import propose
from engine.agent.context import StepContext


async def decide(context: StepContext) -> None:
    await propose(context)
