"""Settle a disagreement between the actor and a critic that scored the actions, as a product of experts."""

from engine.core.records import Critique, Step


def is_outweighed(step: Step, critique: Critique, weight: float) -> bool:
    """Whether the actor's action has the higher weighted mean of the two scores. At a weight of 1 there is no vote."""
    if weight == 1 or step.actor_action is None or critique.action is None:
        return False
    actor, critic = ({action.text: action.score for action in side} for side in (step.scores, critique.scores))

    def vote(action: str) -> float:
        return (1 - weight) * actor[action] + weight * critic[action]

    return vote(step.actor_action) > vote(critique.action)
