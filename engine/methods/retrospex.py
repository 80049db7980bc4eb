"""Retrospex (Xiang et al.): the actor's candidates are rescored by a small critic that was trained on a stored run."""

import asyncio
import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from engine.agent.actor import build_prompt, choose, think
from engine.agent.context import StepContext
from engine.core.records import Episode, Note, Preparation
from engine.core.seeding import seeded
from engine.core.settings import Settings
from engine.methods.answers import Answer, answer
from engine.models.calls import Call
from engine.models.local.iql import Transition, ValueCritic, train

_TOP_P = 0.95


async def decide(context: StepContext) -> None:
    settings, step, actor = context.settings, context.step, context.actor
    assert context.experience is not None
    critic = await context.experience.prepared(partial(_prepare, settings), ValueCritic.load)
    call = actor.call(step)
    prompt = await think(context, call, build_prompt(context))

    async def sample(own: Call, number: int) -> Answer:
        return await answer(context, own, prompt, context.sampler(f"reply {number}", _TOP_P), think=False)

    candidates = await _candidates(context, await actor.map_branches(step, prompt, sample, range(settings.samples)))
    await choose(context, call, prompt, candidates)
    fluency = {action.text: math.exp(action.logprob / len(action.token_ids)) for action in step.scores}
    p = [fluency[action] for action in candidates]
    q = await asyncio.to_thread(critic.advantages, step.observation.goal, step.observation.text, candidates)

    w = max(settings.actor_floor, settings.actor_decay ** (step.number + 1))
    totals = [w * actors + (1 - w) * critics for actors, critics in zip(rescaled(p), rescaled(q), strict=True)]
    step.actor_action = candidates[totals.index(max(totals))]
    for index, action in enumerate(candidates):
        values = {"p": p[index], "q": q[index], "w": w, "total": totals[index]}
        await context.note(Note("candidate", action=action, values=values))


def rescaled(values: Sequence[float]) -> list[float]:
    low, high = min(values), max(values)
    return [0.5 if low == high else (value - low) / (high - low) for value in values]


def transitions(episode: Episode, *, spread_reward: bool) -> Iterator[Transition]:
    for _, attempt in groupby(episode.steps, lambda step: step.attempt):
        steps = list(attempt)
        rewards = [step.outcome.reward for step in steps if step.outcome]
        rewards = [rewards[-1] / len(steps)] * len(steps) if spread_reward else rewards
        # What follows the last step has no value, so it is never read.
        following = [*(step.observation.text for step in steps[1:]), ""]
        for step, reward, then in zip(steps, rewards, following, strict=True):
            yield Transition(episode.goal, step.observation.text, str(step.action), reward, then, step is steps[-1])


async def _candidates(context: StepContext, replies: Sequence[Answer]) -> list[str]:
    """The distinct admissible replies, and for each inadmissible one an action that is close to the replies."""
    kept = list(dict.fromkeys(reply.action for reply in replies if reply.action))
    others = [action for action in context.step.observation.actions if action not in kept]
    missing = sum(reply.action is None for reply in replies)
    for reply in replies:
        await context.note(reply.note("reply"))
    if not (missing and others):
        return kept
    closeness = [await context.similarities(reply.command.text, others) for reply in replies]
    overall = dict(zip(others, map(sum, zip(*closeness, strict=True)), strict=True))
    return kept + sorted(others, key=lambda action: -overall[action])[:missing]


def _prepare(settings: Settings, episodes: list[Episode]) -> Preparation:
    spread = settings.benchmark.graded_at_the_end
    seen = [transition for episode in episodes for transition in transitions(episode, spread_reward=spread)]
    return train(seen, settings.iql_epochs, seeded(settings.seed, "iql"))
