"""The point of an episode that the screen shows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from engine.core.gate import Gate
from engine.core.records import Episode, Role, Rollout, Step
from engine.core.settings import Settings
from envs.protocol import Observation


@dataclass(frozen=True)
class Thresholds:
    tau: float
    delta: float

    def applied_to(self, gate: Gate) -> Gate:
        """The gate as these thresholds alone would set it."""
        answer = gate.answer if gate.has_own_scale else None
        rule = gate.rule if gate.rule in ("entropy", "margin") or gate.has_own_scale else "sag"
        return replace(gate, tau=self.tau, delta=self.delta, rule=rule, answer=answer, cooling=False, forced=None)


@dataclass(frozen=True)
class Moment:
    episode: Episode
    index: int
    """A finished step, or one past them: the draft if there is one, and otherwise the episode's end."""
    draft: Step | None = None
    writing: tuple[Role, str] | None = None
    """Who is writing in the draft, and their text so far."""
    scores: str | None = None
    """How a hosted actor's distribution was had."""
    what_if: Thresholds | None = None
    rescue: Rollout | None = None
    notes: Mapping[int, str] = field(default_factory=dict)

    @property
    def steps(self) -> list[Step]:
        return [*self.episode.steps, self.draft] if self.draft else self.episode.steps

    @property
    def step(self) -> Step | None:
        return self.episode.steps[self.index] if self.index < len(self.episode.steps) else self.draft

    def thresholds(self, settings: Settings) -> Thresholds:
        """The run's own for this episode. Under a critic budget, tau is not the one in the settings."""
        gates = (step.proposed_gate for step in self.steps if step.proposed_gate)
        source = next(gates, settings)
        return Thresholds(source.tau, source.delta)

    @property
    def observation(self) -> Observation:
        observation = self.step.observation if self.step else self.episode.last_observation
        assert observation is not None
        return observation

    def written_by(self, role: Role) -> str | None:
        return self.writing[1] if self.writing and self.writing[0] == role and self.step is self.draft else None
