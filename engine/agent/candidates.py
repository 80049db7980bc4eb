"""The actions that a role weighs at a step: those that the world lists, and those that the role writes itself."""

import math
from collections.abc import Sequence
from dataclasses import replace

from engine.agent.context import StepContext
from engine.core.prompt import Prompt
from engine.core.records import Note, ScoredAction, Step
from engine.models.calls import Call, Settled
from envs.tool_calls import doubtful_argument, parse_call

QUERY_TOKENS = 24
_A_RIVAL = 0.01


async def weigh_candidates(
    context: StepContext, call: Call, prompt: Prompt, settled: Settled | None = None
) -> list[ScoredAction]:
    """For the actor and the critic alike. A blank is a tool with one argument, which the world spells its own way."""
    seen, settings = context.step.observation, context.settings
    if seen.tools:
        return await call.propose_calls(prompt, seen.tools, listed_actions(context.step), settings.queries)
    actions = await with_blank_filled(context, call, prompt)
    return await call.score(prompt, actions, length_norm=settings.length_norm, settled=settled)


async def with_blank_filled(context: StepContext, call: Call, prompt: Prompt) -> list[str]:
    """The role's own words for the blank, if the step has one, and then every action that the step lists."""
    seen = context.step.observation
    if not seen.blank:
        return list(seen.actions)
    before, after = seen.blank
    begun = prompt.then(call.chat.encode(f" {call.chat.quote(before)}"))
    phrases = await call.alternatives(begun, context.settings.queries, QUERY_TOKENS, stop=after)
    return list(dict.fromkeys([*(f"{before}{words}{after}" for words in phrases), *seen.actions]))


def listed_actions(step: Step) -> list[str]:
    """Without the calls that the actor has written, which a critic that was shown them would only copy."""
    has_written = step.observation.tools and step.scores
    return [action for action in step.observation.actions if not (has_written and parse_call(action))]


def offer(context: StepContext, actions: Sequence[str]) -> None:
    """Make these the step's actions, which are stored and shown."""
    context.step.observation = replace(context.step.observation, actions=tuple(dict.fromkeys(actions)))


async def note_doubts(context: StepContext, proposal: Sequence[ScoredAction]) -> None:
    """How much probability the candidates cover, where the actor could have written others, and any weak argument."""
    is_exact = all(action.token_ids and action.bound is None for action in proposal)
    if context.step.observation.is_open and is_exact:
        covered = min(1.0, sum(math.exp(action.logprob) for action in proposal))
        await context.note(Note("coverage", values={"probability": covered}))
    best, *others = sorted(proposal, key=lambda action: -action.score)
    rivals = (doubtful_argument(best.text, one.text) for one in others if one.prob >= _A_RIVAL * best.prob)
    if context.step.observation.tools and (argument := next(filter(None, rivals), None)):
        await context.note(Note("doubt", argument))
