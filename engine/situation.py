"""Everything that a method has to hand for one decision."""

import random
from dataclasses import dataclass
from typing import TYPE_CHECKING

from engine.events import Driver
from engine.records import Episode, Step
from engine.settings import Settings
from envs.protocol import Advice, Briefing

if TYPE_CHECKING:
    from engine.models.calls import Speaker
    from engine.models.hosted import HostedModel


def seeded(*key: object) -> random.Random:
    """A generator fixed by its key alone, so that no draw depends on what was drawn before it."""
    return random.Random("/".join(map(str, key)))


@dataclass(frozen=True)
class Cast:
    """The models of one episode. A role that no model plays is None."""

    actor: "Speaker | None" = None
    critic: "Speaker | HostedModel | None" = None


@dataclass(frozen=True)
class Situation:
    """Methods keep no state: the past is in `episode.steps`, so an episode can go on from any stored step."""

    settings: Settings
    briefing: Briefing
    episode: Episode
    step: Step
    cast: Cast
    driver: Driver
    advice: Advice | None
    """For the expert method and the simulated critic only. No prompt may hold it."""

    def random(self, purpose: str) -> random.Random:
        return seeded(self.settings.seed, self.episode.number, self.step.number, purpose)
