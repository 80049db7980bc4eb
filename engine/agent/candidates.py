"""The actions that a step scores, whether the world lists them or the actor writes them."""

from collections.abc import Iterable
from dataclasses import replace

from engine.agent.context import StepContext
from engine.core.prompt import Prompt
from engine.models.calls import Call

QUERY_TOKENS = 24


async def candidates(
    context: StepContext, call: Call, prompt: Prompt, written: Iterable[str] | None = None
) -> list[str]:
    """They become the step's actions. `written` are a method's own proposals; without any, the actor fills a blank."""
    step, actions = context.step, context.step.observation.actions
    if written is not None:
        step.observation = replace(step.observation, actions=tuple(dict.fromkeys([*actions, *written])))
    elif step.observation.blank:
        (before, after), wanted, chat = step.observation.blank, context.settings.queries, context.actor.chat
        begun = prompt.then(chat.encode(f" {chat.quote(before)}"))
        own = [f"{before}{words}{after}" for words in await call.alternatives(begun, wanted, QUERY_TOKENS, stop=after)]
        # The environment's queries make up any shortfall.
        offered = [action for action in actions if action.startswith(before)]
        queries, others = list(dict.fromkeys([*own, *offered]))[:wanted], [one for one in actions if one not in offered]
        step.observation = replace(step.observation, actions=(*queries, *others), blank=None)
    return list(step.observation.actions)
