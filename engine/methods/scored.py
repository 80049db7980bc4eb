"""SAG's actor alone: the control for what choosing among the admissible actions gains without any critic."""

from engine.actor import propose
from engine.situation import Situation


async def decide(situation: Situation) -> None:
    await propose(situation)
