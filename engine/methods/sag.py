"""SAG: the actor proposes, and the critic is asked only when the proposal is ambiguous."""

from engine.actor import propose
from engine.critic import consult_critic
from engine.events import Gated
from engine.gate import Gate, normalised_entropy, top_two_margin
from engine.settings import split_probability
from engine.situation import Situation


async def decide(situation: Situation) -> None:
    step = situation.step
    await propose(situation)
    step.gate = step.proposed_gate = _gate(situation)
    step.gate = await situation.driver.steer_gate(step, step.proposed_gate)
    await situation.driver.notice(Gated(step))
    if step.gate.open:
        await consult_critic(situation)


def _gate(situation: Situation) -> Gate:
    settings, step = situation.settings, situation.step
    rule, chance = split_probability(settings.gate, default=0)
    scores = [action.score for action in step.scores]
    return Gate(
        entropy=normalised_entropy(scores),
        margin=top_two_margin(scores),
        tau=settings.tau,
        delta=settings.delta,
        rule=rule,
        lucky=situation.random("gate").random() < chance,
        cooling=any(past.critiques for past in situation.episode.steps[max(0, step.number - settings.cooldown) :]),
    )
