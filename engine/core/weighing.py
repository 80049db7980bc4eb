"""Settle a disagreement between the actor and a critic that scored the actions.

The vote is a weighted mean of their probabilities. A product would let either side veto, and a critic whose rationale
names its action gives every other one next to nothing.
"""

from engine.core.records import Critique, Step, probabilities


def is_outweighed(step: Step, critique: Critique, weight: float) -> bool:
    """Whether the actor's action gets more of the vote than the critic's. At a weight of 1 there is no vote."""
    if weight == 1 or step.actor_action is None or critique.action is None:
        return False
    actor, critic = probabilities(step.scores), probabilities(critique.scores)

    def vote(action: str) -> float:
        return (1 - weight) * actor[action] + weight * critic[action]

    return vote(step.actor_action) > vote(critique.action)
