"""Everything that a method has to hand for one decision."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from engine.core.events import Driver, Noted, Writing
from engine.core.records import Critique, Episode, Note, Step
from engine.core.seeding import seeded
from engine.core.settings import Settings
from engine.core.step_record import step_record
from engine.models.calls import ModelSession
from engine.models.functions import UserFunction
from engine.models.generation import Sampler
from envs.protocol import Advice, Briefing

if TYPE_CHECKING:
    from engine.agent.experience import Experience
    from engine.models.local.embedder import Embedder


class Critic(Protocol):
    async def critique(self, context: "StepContext", hint: str | None) -> Critique:
        """Advise on the step, and charge it for any model call. `hint` is a person's."""


@dataclass(frozen=True)
class EpisodeModels:
    """The models of one episode. A role that no model plays is None."""

    actor: ModelSession | None = None
    critic: Critic | None = None
    embedder: "Embedder | None" = None
    gate: UserFunction | None = None
    step_records: list[dict[str, Any]] = field(default_factory=list)
    """Those of the episode's steps that a user's function has been shown, so that each is made once."""


@dataclass(frozen=True)
class StepContext:
    """Methods keep no state: the past is in `episode.steps`, so an episode can go on from any stored step."""

    settings: Settings
    briefing: Briefing
    episode: Episode
    step: Step
    models: EpisodeModels
    driver: Driver
    advice: Advice | None
    """For the expert method and the simulated critic only. No prompt may hold it."""
    experience: "Experience | None" = None
    tau: float | None = None
    """In place of the settings', since under a critic budget each episode has its own."""
    thought: str | None = None
    """A person's, in place of the one that the actor would write. Empty is none."""

    @property
    def actor(self) -> ModelSession:
        assert self.models.actor is not None
        return self.models.actor

    @property
    def history(self) -> list[Step]:
        """The finished steps of this attempt."""
        return [past for past in self.episode.steps if past.attempt == self.step.attempt]

    def records(self, step: Step) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """This step and those before it as a user's function gets them, which is without the expert's advice."""

        def record(step: Step) -> dict[str, Any]:
            return {name: value for name, value in step_record(self.episode, step).items() if name != "expert_action"}

        earlier = self.models.step_records
        earlier += map(record, self.episode.steps[len(earlier) :])
        return record(step), list(earlier)

    async def note(self, note: Note) -> None:
        """Add to the step's deliberation, which is stored, exported and shown."""
        self.step.deliberation.append(note)
        await self.driver.notice(Noted(self.step))

    async def show_writing(self, text: str) -> None:
        await self.driver.notice(Writing(self.step, "actor", text))

    async def similarities(self, query: str, texts: Sequence[str]) -> list[float]:
        assert self.models.embedder is not None
        return await self.models.embedder.similarities(self.step, query, texts)

    def sampler(self, purpose: str, top_p: float = 1.0) -> Sampler:
        return Sampler(self.random(purpose), self.settings.temperature, top_p)

    def random(self, purpose: str) -> random.Random:
        return seeded(self.settings.seed, self.episode.number, self.step.number, purpose)
