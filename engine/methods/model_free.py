"""The ceiling and the floor: the environment's expert, and chance."""

from engine.agent.context import StepContext


async def follow_expert(context: StepContext) -> None:
    if context.advice is None and not context.step.observation.actions:
        context.step.thought, context.step.actor_action = "The expert has no advice here, so it gives up.", ""
        context.step.gives_up = True
    elif context.advice is None:
        context.step.thought = "The expert has no advice here, so this action is random."
        await pick_at_random(context)
    else:
        context.step.thought, context.step.actor_action = context.advice.reason, context.advice.action


async def pick_at_random(context: StepContext) -> None:
    context.step.actor_action = context.random("action").choice(context.step.observation.actions)
