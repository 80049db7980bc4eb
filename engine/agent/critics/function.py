"""A user's function as the critic."""

from dataclasses import dataclass

from engine.agent.context import StepContext
from engine.core.actions import is_admissible
from engine.core.records import Critique
from engine.models.functions import UserFunction
from envs.tool_calls import valid_call


@dataclass(frozen=True)
class FunctionCritic:
    function: UserFunction

    async def critique(self, context: StepContext, hint: str | None) -> Critique:
        """As with a model's reply, an action that is not admissible is recorded as unparsed, and the actor's runs."""
        record, history = context.records(context.step)
        match answer := await self.function.call(record, history):
            case str() | None:
                action, rationale = answer, ""
            case (str() | None as action, str() as rationale):
                pass
            case _:
                raise self.function.wrong_answer(record, answer, "an action, an (action, rationale) pair or None")
        if action and (tools := context.step.observation.tools):
            action = valid_call(action, tools) or action
        if action is None or is_admissible(action, context.step.observation):
            return Critique(action, rationale, hint=hint)
        return Critique(None, rationale, answer=action, hint=hint)
