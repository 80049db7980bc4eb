"""What the loop announces, and how whoever drives it can hold or steer it."""

from dataclasses import dataclass

from engine.core.gate import Gate
from engine.core.records import Episode, EpisodeSummary, Role, Step, Update
from envs.protocol import Advice


@dataclass(frozen=True)
class EpisodeStarted:
    episode: Episode


@dataclass(frozen=True)
class StepEvent:
    step: Step


@dataclass(frozen=True)
class StepStarted(StepEvent):
    advice: Advice | None = None


@dataclass(frozen=True)
class Writing(StepEvent):
    """A thought or a rationale has grown by a token."""

    role: Role
    text: str


class Thought(StepEvent):
    pass


class Noted(StepEvent):
    """The step's deliberation has grown by a note."""


class Scored(StepEvent):
    pass


class Gated(StepEvent):
    pass


class CriticAsked(StepEvent):
    pass


class Critiqued(StepEvent):
    pass


class Acted(StepEvent):
    """The step is finished and stored."""


@dataclass(frozen=True)
class EpisodeEnded:
    episode: Episode


@dataclass(frozen=True)
class Counted:
    """An episode has ended, and so have all before it."""

    run: int
    episode: EpisodeSummary


@dataclass(frozen=True)
class Training:
    """An update has begun, or has taken another optimiser step."""

    version: int
    losses: tuple[float, ...]
    total_steps: int


@dataclass(frozen=True)
class Updated:
    update: Update


Event = EpisodeStarted | StepEvent | EpisodeEnded | Counted | Training | Updated


@dataclass(frozen=True)
class Choose:
    """Run this action instead."""

    action: str


@dataclass(frozen=True)
class AskCritic:
    """Ask the critic now, whatever the gate said and whether or not it has answered already."""

    hint: str | None = None


class Driver:
    """Lets the loop run. The loop waits for each of these calls, so a subclass pauses it by not returning."""

    async def notice(self, event: Event) -> None:
        pass

    async def steer_gate(self, step: Step, gate: Gate) -> Gate:
        """The gate to go by, asked before the critic is paid for."""
        return gate

    async def steer_action(self, step: Step) -> Choose | AskCritic | None:
        """Asked before `step.action` runs, and again after each `AskCritic`. None lets it run."""
        return None
