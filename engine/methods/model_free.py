"""The ceiling and the floor: the environment's expert, and chance."""

from engine.situation import Situation


async def follow_expert(situation: Situation) -> None:
    if situation.advice is None:
        situation.step.thought = "The expert has no advice here, so this action is random."
        await pick_at_random(situation)
    else:
        situation.step.thought, situation.step.actor_action = situation.advice.reason, situation.advice.action


async def pick_at_random(situation: Situation) -> None:
    situation.step.actor_action = situation.random("action").choice(situation.step.observation.actions)
