"""SAG: the actor proposes, and the critic is asked only when the proposal is ambiguous."""

from engine.agent.actor import propose
from engine.agent.context import StepContext
from engine.agent.critics import consult_critic
from engine.agent.gating import gate_for
from engine.core.events import Gated


async def decide(context: StepContext) -> None:
    step = context.step
    await propose(context)
    step.gate = step.proposed_gate = await gate_for(context)
    step.gate = await context.driver.steer_gate(step, step.proposed_gate)
    await context.driver.notice(Gated(step))
    if step.gate.open:
        await consult_critic(context)


async def decide_alone(context: StepContext) -> None:
    """The `scored` baseline: the control for what choosing among the admissible actions gains without any critic."""
    await propose(context)
