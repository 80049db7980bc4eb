"""Confidence Enhanced Reasoning (Razghandi et al.), once a step: sampled chains vote, each with its confidence."""

import math
import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

from engine.agent.actor import build_prompt
from engine.agent.context import StepContext
from engine.methods.answers import Answer, answer, elect
from engine.models.calls import Call
from engine.models.generation import Completion

_NOT_NAMES = {"a", "an", "and", "at", "for", "from", "i", "in", "is", "it", "of", "on", "the", "then", "to", "with"}


async def decide(context: StepContext) -> None:
    settings, prompt = context.settings, build_prompt(context)

    async def sample(call: Call, number: int) -> Answer:
        return await answer(context, call, prompt, context.sampler(f"chain {number}"), think=settings.think)

    chains = await context.actor.map_branches(context.step, prompt, sample, range(settings.samples))
    confidences = [_confidence(context, chain) for chain in chains]
    for chain, confidence in zip(chains, confidences, strict=True):
        await context.note(chain.note("chain", confidence=confidence))
    await elect(context, prompt, chains, confidences)


def chain_confidence(spans: Sequence[float]) -> float:
    """The mean of the spans' confidences, in which the nth counts n times."""
    return sum(place * span for place, span in enumerate(spans, 1)) / sum(range(len(spans) + 1))


def named_objects(thought: Completion, phrases: Sequence[str]) -> list[float]:
    """The confidence of each run of words in the thought that the phrases name after their verbs."""
    names = {word for phrase in phrases for word in re.findall(r"\w+", phrase.lower())[1:]} - _NOT_NAMES
    if not names:
        return []
    pieces, name = [*map(thought.chat.token_text, thought.tokens), thought.rest], "|".join(sorted(names))
    tokens = list(zip(pairwise(accumulate(map(len, pieces), initial=0)), thought.logprobs, strict=False))
    return [
        math.exp(sum(logprob for (start, end), logprob in tokens if start < span.end() and end > span.start()))
        for span in re.finditer(rf"\b({name})\b( ({name})\b)*", "".join(pieces), re.IGNORECASE)
    ]


def _confidence(context: StepContext, chain: Answer) -> float:
    spans, observation = context.settings.confidence, context.step.observation
    if spans == "none":
        return 1.0
    phrases = [observation.goal, *observation.actions]
    earlier = named_objects(chain.thought, phrases) if spans == "objects" and chain.thought else []
    return chain_confidence([*earlier, math.exp(sum(chain.command.logprobs))])
