"""The driver that lets a person hold the loop and steer it. It knows nothing of the screen."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from typing import Any

from engine.core import events
from engine.core.events import AskCritic, Choose, Driver, Event
from engine.core.gate import Gate
from engine.core.loops import times_taken
from engine.core.records import Episode, Role, Step, Update

Override = Choose | AskCritic | None


class Hold(Enum):
    GATE = auto()
    """The actor has proposed, and the critic has not been paid for."""
    ACTION = auto()
    PAUSE = auto()
    """In the middle of the model's work."""


class Until(Enum):
    GATE_OPENS = "the gate opens"
    CRITIC_DISAGREES = "the critic disagrees"
    AGENT_REPEATS = "the agent repeats itself"
    EPISODE_ENDS = "the episode ends"
    TASKS_END = "every task is played"


class Debugger(Driver):
    def __init__(self, on_change: Callable[[], None]) -> None:
        self.episode: Episode | None = None
        self.draft: Step | None = None
        self.writing: tuple[Role, str] | None = None
        self.training: events.Training | None = None
        self.update: Update | None = None
        """The update that finished since the last step."""
        self.hold: Hold | None = None
        self.until: Until | None = None
        """What it is running towards, or None when it goes one decision at a time."""
        self.stopped_because: Until | None = None
        self.overruled = False
        """Whether the work in progress follows an action that a person chose."""
        self.standing_gate: dict[str, Any] = {}
        """Fields of `Gate` that a person has set from now on."""
        self._on_change = on_change
        self._pausing = False
        self._release: asyncio.Future[Override] | None = None
        self._answers: list[Override] = []
        """What the person decided before the loop came to ask."""
        self._critic: asyncio.Task[Any] | None = None

    @property
    def deciding(self) -> bool:
        """Whether the draft can be steered now."""
        return self.hold in (Hold.GATE, Hold.ACTION)

    @property
    def paused(self) -> bool:
        """It is from the moment that a person asks. A forward pass that is under way still ends, out of sight."""
        return self._pausing or self.hold is Hold.PAUSE

    @property
    def consulting(self) -> bool:
        """Whether the critic is at work, or paused in it."""
        return self._critic is not None and not self._critic.done()

    def step(self) -> None:
        self.until = None
        self._go_on()

    def run(self, until: Until) -> None:
        self.until = until
        self._go_on()

    def pause(self) -> None:
        self.until, self._pausing = None, self.hold is None
        self._on_change()

    def choose(self, action: str) -> None:
        self._shut_gate()
        self._go_on(Choose(action))

    def dismiss_critic(self) -> None:
        """Stop the critic where it is, and run the actor's action."""
        assert self._critic and self.draft and self.draft.gate
        self._critic.cancel()
        if not self.draft.critiques:
            self.draft.gate = replace(self.draft.gate, forced=False)
        self._answers = [Choose(str(self.draft.actor_action))]
        self.until = self.writing = None
        self._go_on()

    def ask_critic(self, hint: str | None = None) -> None:
        assert self.draft is not None
        if self.hold is Hold.GATE and self.draft.gate and not hint:
            if not self.draft.gate.open:
                self.draft.gate = replace(self.draft.gate, forced=True)
            self._go_on()
        else:
            # The loop opens the gate for this override; left open, the critic would first answer without the hint.
            self._shut_gate()
            self._go_on(AskCritic(hint))

    def set_gate(self, tau: float, delta: float, forced: bool | None) -> None:
        self.standing_gate = {"tau": tau, "delta": delta, "forced": forced}
        if self.hold is Hold.GATE and self.draft and self.draft.gate:
            self.draft.gate = replace(self.draft.gate, **self.standing_gate)
        self._on_change()

    async def notice(self, event: Event) -> None:
        if self._pausing and isinstance(event, events.Writing | events.Thought | events.Noted):
            await self._wait(Hold.PAUSE)
        match event:
            case events.EpisodeStarted(episode):
                self.episode, self.draft, self.writing = episode, None, None
            case events.StepStarted(step):
                self.draft, self._answers = step, []
            case events.Writing(_, role, text):
                self.writing = role, text
            case events.CriticAsked():
                self.writing, self._critic = ("critic", ""), asyncio.current_task()
            case events.Thought() | events.Noted() | events.Critiqued():
                self.writing = None
            case events.Acted():
                self.draft = self.update = self.writing = None
            case events.EpisodeEnded() if self.until is not Until.TASKS_END:
                self.until, self._pausing = None, False
            case events.Training():
                self.training = event
            case events.Updated(update):
                self.training, self.update = None, update
        self._on_change()

    async def steer_gate(self, step: Step, gate: Gate) -> Gate:
        step.gate = replace(gate, **self.standing_gate)
        if self._stops({Until.GATE_OPENS: step.gate.open}):
            override = await self._wait(Hold.GATE)
            # With no critic to wait for, the person has already seen all there is to see of this step.
            if not step.gate.open:
                self._answers.append(override)
        return step.gate

    async def steer_action(self, step: Step) -> Override:
        if self._answers:
            return self._answers.pop()
        assert self.episode is not None
        earlier = [past for past in self.episode.steps if past.attempt == step.attempt]
        reached = {
            Until.CRITIC_DISAGREES: step.action != step.actor_action or any(one.outweighed for one in step.critiques),
            Until.AGENT_REPEATS: times_taken(earlier, step.observation.text, step.action) > 0,
        }
        return await self._wait(Hold.ACTION) if self._stops(reached) else None

    def _stops(self, reached: dict[Until, bool]) -> bool:
        if self.until and reached.get(self.until):
            self.until, self.stopped_because = None, self.until
        return self.until is None

    def _shut_gate(self) -> None:
        if self.hold is Hold.GATE and self.draft and self.draft.gate and self.draft.gate.open:
            self.draft.gate = replace(self.draft.gate, forced=False)

    async def _wait(self, hold: Hold) -> Override:
        self.hold, self._pausing = hold, False
        self._release = asyncio.get_running_loop().create_future()
        self._on_change()
        try:
            return await self._release
        finally:
            self.hold = None

    def _go_on(self, override: Override = None) -> None:
        self.hold, self._pausing, self.stopped_because = None, False, None
        self.overruled = isinstance(override, Choose)
        if self._release and not self._release.done():
            self._release.set_result(override)
        self._on_change()
