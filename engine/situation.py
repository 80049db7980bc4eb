"""Everything that a method has to hand for one decision."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from engine.events import Driver, Noted, Writing
from engine.models.calls import Sampler, Speaker
from engine.records import Episode, Note, Step
from engine.settings import Settings
from envs.protocol import Advice, Briefing

if TYPE_CHECKING:
    from engine.experience import Experience
    from engine.models.embedder import Embedder
    from engine.models.hosted import HostedModel
    from engine.models.hosted_actor import HostedSpeaker


def seeded(*key: object) -> random.Random:
    """A generator fixed by its key alone, so that no draw depends on what was drawn before it."""
    return random.Random("/".join(map(str, key)))


@dataclass(frozen=True)
class Cast:
    """The models of one episode. A role that no model plays is None."""

    actor: Speaker | None = None
    critic: "Speaker | HostedModel | None" = None
    hosted_actor: "HostedSpeaker | None" = None
    embedder: "Embedder | None" = None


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
    experience: "Experience | None" = None

    @property
    def actor(self) -> Speaker:
        assert self.cast.actor is not None
        return self.cast.actor

    @property
    def writer(self) -> "Speaker | HostedSpeaker":
        """The actor, for a method that needs only text from it."""
        return self.cast.hosted_actor or self.actor

    @property
    def history(self) -> list[Step]:
        """The finished steps of this attempt."""
        return [past for past in self.episode.steps if past.attempt == self.step.attempt]

    async def note(self, note: Note) -> None:
        """Add to the step's deliberation, which is stored, exported and shown."""
        self.step.deliberation.append(note)
        await self.driver.notice(Noted(self.step))

    async def show_writing(self, text: str) -> None:
        await self.driver.notice(Writing(self.step, "actor", text))

    async def similarities(self, query: str, texts: Sequence[str]) -> list[float]:
        assert self.cast.embedder is not None
        return await self.cast.embedder.similarities(self.step, query, texts)

    def sampler(self, purpose: str, top_p: float = 1.0) -> Sampler:
        return Sampler(self.random(purpose), self.settings.temperature, top_p)

    def random(self, purpose: str) -> random.Random:
        return seeded(self.settings.seed, self.episode.number, self.step.number, purpose)
