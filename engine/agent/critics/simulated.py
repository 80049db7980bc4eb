"""A simulated critic, built on the environment's expert."""

from dataclasses import dataclass

from engine.agent.context import StepContext
from engine.core.records import Critique


@dataclass(frozen=True)
class SimulatedCritic:
    reliability: float
    """The chance that it gives the expert's advice, and not a random action."""

    async def critique(self, context: StepContext, hint: str | None) -> Critique:
        draw = context.random(f"critic {len(context.step.critiques)}")
        if draw.random() >= self.reliability:
            action, rationale = draw.choice(context.step.observation.actions), "A random admissible action."
            return Critique(action, rationale, simulated=True, hint=hint)
        if context.advice is None:
            return Critique(None, "The expert has no advice here.", simulated=True, hint=hint)
        return Critique(context.advice.action, context.advice.reason, simulated=True, hint=hint)
