"""Critics, a module a kind. Each is a `Critic`: it takes the step's context, and answers with a `Critique`."""

import asyncio

from engine.agent.context import StepContext
from engine.core.events import CriticAsked, Critiqued


async def consult_critic(context: StepContext, hint: str | None = None) -> None:
    """Add a critique to the step, unless the driver dismisses the critic first.

    The critic works in a task of its own. A driver hears `CriticAsked` in that task, and may cancel it.
    """
    try:
        await asyncio.create_task(_add_critique(context, hint))
    except asyncio.CancelledError:
        if (episode := asyncio.current_task()) and episode.cancelling():
            raise


async def _add_critique(context: StepContext, hint: str | None) -> None:
    step, critic = context.step, context.models.critic
    assert critic is not None
    await context.driver.notice(CriticAsked(step))
    step.critiques.append(await critic.critique(context, hint))
    await context.driver.notice(Critiqued(step))
