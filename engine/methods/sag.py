"""SAG: the actor proposes, and the critic is asked only when the proposal is ambiguous."""

from engine.agent.actor import propose
from engine.agent.context import StepContext
from engine.agent.critics import consult_critic
from engine.core.events import Gated
from engine.core.gate import Gate, normalised_entropy, top_two_margin
from engine.core.loops import times_taken
from engine.core.setting_values import split_probability


async def decide(context: StepContext) -> None:
    step = context.step
    await propose(context)
    step.gate = step.proposed_gate = _gate(context)
    step.gate = await context.driver.steer_gate(step, step.proposed_gate)
    await context.driver.notice(Gated(step))
    if step.gate.open:
        await consult_critic(context)


def _gate(context: StepContext) -> Gate:
    settings, step = context.settings, context.step
    rule, chance = split_probability(settings.gate, default=0)
    scores = [action.score for action in step.scores]
    return Gate(
        entropy=normalised_entropy(scores),
        margin=top_two_margin(scores),
        tau=settings.tau,
        delta=settings.delta,
        rule=rule,
        random_draw=context.random("gate").random() < chance,
        cooling=any(past.critiques for past in context.episode.steps[max(0, step.number - settings.cooldown) :]),
        stuck=settings.ask_when_stuck and times_taken(context.history, step.observation.text, step.actor_action) > 0,
    )
