"""The gate at work: a rule of ours, a fitted gate or a user's function, put to the actor's distribution."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from numbers import Real

from engine.agent.context import StepContext
from engine.core.fitted_gate import FittedGate, features_of
from engine.core.gate import Gate, normalised_entropy, top_two_margin
from engine.core.loops import times_taken
from engine.core.specs import Rule
from engine.models.functions import UserFunction

# One long loop of doubtful steps could spend a whole run's budget, so an episode has this many times its share at most.
_MOST_SHARES = 3
_CLOSE_ENTROPY = 0.01
_read_fit = lru_cache(maxsize=8)(FittedGate.model_validate_json)


async def gate_for(context: StepContext) -> Gate:
    """The verdict of the run's own gate on a step that has been scored."""
    settings, step = context.settings, context.step
    rule = spec if isinstance(spec := settings.gate_spec, Rule) else Rule("sag")
    tau = settings.tau if context.tau is None else context.tau
    scores = [action.score for action in step.scores]
    gate = Gate(
        # How many calls were written must not move the entropy.
        entropy=normalised_entropy(scores, settings.queries if step.observation.tools else 0),
        margin=top_two_margin(scores),
        tau=tau,
        delta=settings.delta,
        rule=rule.name,
        random_draw=context.random("gate").random() < rule.chance,
        cooling=_has_asked_enough(context),
        stuck=settings.ask_when_stuck and times_taken(context.history, step.observation.text, step.actor_action) > 0,
    )
    if _budget_is_spent(context, tau):
        gate = replace(gate, tau=settings.highest_tau, cooling=gate.cooling or gate.stuck)
    if function := context.models.gate:
        return replace(gate, rule="function", answer=await _answer(function, context, gate))
    if settings.gate_fit:
        features = features_of(step, context.history, settings.max_steps, settings.delta)
        parts = _read_fit(settings.gate_fit).parts(features)
        return replace(gate, rule="fitted", answer=math.fsum(parts.values()), parts=parts)
    return gate


def verdict_is_settled(context: StepContext, known: Sequence[float], least: float, most: float) -> bool:
    """Whether an entropy anywhere from `least` to `most` gives the same verdict. The margin is known."""
    settings = context.settings
    if not isinstance(rule := settings.gate_spec, Rule) or settings.critic_budget:
        # Any of these may read the entropy as it likes.
        return rule is None or most - least <= _CLOSE_ENTROPY
    tau = settings.tau if context.tau is None else context.tau
    ends = (Gate(entropy, top_two_margin(known), tau, settings.delta, rule.name) for entropy in (least, most))
    return len({gate.open for gate in ends}) == 1


def _has_asked_enough(context: StepContext) -> bool:
    """Whether the critic was asked too lately, or too often about this observation."""
    settings, step = context.settings, context.step
    asked = [past for past in context.episode.steps if past.critiques]
    if asked and step.number - asked[-1].number <= settings.cooldown:
        return True
    return 0 < settings.calls_per_observation <= sum(past.observation.text == step.observation.text for past in asked)


def _budget_is_spent(context: StepContext, tau: float) -> bool:
    """Whether the episode may not ask, or may ask no more."""
    settings = context.settings
    if not (settings.critic_budget and settings.paced_budget):
        return False
    calls = sum(bool(past.critiques) for past in context.episode.steps)
    most = round(_MOST_SHARES * settings.critic_budget * settings.max_steps)
    return tau >= settings.highest_tau or calls >= max(1, most)


async def _answer(function: UserFunction, context: StepContext, sags: Gate) -> float | bool:
    """The function sees SAG's signals and score, but no verdict."""
    record, history = context.records(replace(context.step, gate=sags))
    given = await function.call(record | {"gate_open": None, "gate_reason": None}, history)
    # numpy's and torch's scalars are not Python's own.
    answer = given.item() if getattr(given, "ndim", None) == 0 else given
    if isinstance(answer, bool):
        if context.settings.critic_budget:
            raise function.wrong_answer(record, given, "a score for --critic-budget to cut")
        return answer
    if isinstance(answer, Real) and math.isfinite(answer):
        return float(answer)
    raise function.wrong_answer(record, given, "True, False or a finite score")
