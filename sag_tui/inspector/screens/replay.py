"""A stored episode, with no model behind it."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

from textual.binding import BindingType

from engine.core.gate import HIGHEST_SCORE
from engine.core.loops import repeated_steps
from engine.core.records import Run
from engine.store import Store
from envs.errors import BadInputError
from sag_tui.inspector.moment import Moment, Thresholds
from sag_tui.inspector.navigation import OpenSearch
from sag_tui.inspector.screens.base import POLL_SECONDS, key
from sag_tui.inspector.screens.episode import EpisodeScreen
from sag_tui.inspector.views.transcript import ending_tone
from sag_tui.step_words import ending_words


class ReplayScreen(EpisodeScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("space", "scrub(1)", "Step", "Look at the step after.", show=True),
        key("c", "critic_call(1)", "Critic call", "Jump to the next critic call.", show=True),
        key("C", "critic_call(-1)", "Earlier critic call", "Jump to the critic call before."),
        key(
            "n", "episode(1)", "Episode", "Open the next episode of the list, as it is filtered and sorted.", show=True
        ),
        key("N", "episode(-1)", "Earlier episode", "Open the episode before."),
        key(
            "left_square_bracket",
            "shift(-0.05, 0)",
            "Lower tau",
            "See which steps a lower tau would send to the critic.",
        ),
        key("right_square_bracket", "shift(0.05, 0)", "Tau", "The same for a higher tau.", show=True),
        key("left_curly_bracket", "shift(0, -0.1)", "Lower delta", "The same for a lower delta."),
        key("right_curly_bracket", "shift(0, 0.1)", "Delta", "The same for a higher delta.", show=True),
        key("0", "unshift", "Stored thresholds", "Return to the gate as it really was."),
        key("L", "loop", "Loop", "Jump to the next step that repeats an earlier one."),
        key("slash", "search", "Search", "Find text in every run, and open the step that has it."),
        key("F", "follow", "Follow", "Follow a run that is still being written, or stop following."),
    ]

    def __init__(
        self,
        store: Store,
        run: Run,
        number: int,
        listed: Callable[[], list[int]] | None = None,
        *,
        following: bool = False,
        step: int | None = None,
    ) -> None:
        """`listed` gives the episodes to move among, which are otherwise all of the run's."""
        super().__init__(store)
        self._listed = listed or (lambda: [episode.number for episode in store.episodes(run.id)])
        self._run, self._following = run, following
        self._seen = store.change_counter()
        self._episode = store.episode(run.id, number)
        start = self._latest if following else run.origin.step if run.origin else 0
        self._index = start if step is None else min(step, len(self._episode.steps))
        self._what_if: Thresholds | None = None
        self._rates: tuple[float, float] | None = None

    @property
    def moment(self) -> Moment:
        return Moment(self._episode, self._index, what_if=self._what_if)

    @property
    def _latest(self) -> int:
        return max(0, len(self._episode.steps) - 1)

    def on_mount(self) -> None:
        self.set_interval(POLL_SECONDS, self._poll)
        self._redraw()

    def on_resize(self) -> None:
        self._redraw()

    def go_to(self, index: int) -> None:
        self._index, self._following = min(index, len(self._episode.steps)), False
        self._redraw()

    def action_critic_call(self, direction: int) -> None:
        calls = [step.number for step in self._episode.steps if step.critiques][::direction]
        found = next((number for number in calls if (number - self._index) * direction > 0), None)
        if found is None:
            self.tell(f"There is no {'later' if direction > 0 else 'earlier'} critic call in this episode.")
        else:
            self.go_to(found)

    def action_loop(self) -> None:
        repeats = repeated_steps(self._episode.steps)
        if repeats:
            self.go_to(next((number for number in repeats if number > self._index), repeats[0]))
        else:
            self.tell("No step of this episode repeats another.")

    def action_search(self) -> None:
        self.app.post_message(OpenSearch(self.store))

    def action_episode(self, direction: int) -> None:
        here, listed = self._episode.number, self._listed()
        # An episode that was followed, or that has since ended, may not be in the list.
        order = listed if here in listed else sorted([*listed, here])
        if 0 <= (place := order.index(here) + direction) < len(order):
            self._episode = self.store.episode(self._run.id, order[place])
            self.go_to(0)
        else:
            self.tell(f"This is the list's {'last' if direction > 0 else 'first'} episode.")

    def action_shift(self, tau: float, delta: float) -> None:
        now = self._what_if or self.moment.thresholds(self._run.settings)
        tau += 0 if math.isinf(now.tau) else now.tau
        tau = tau if self._run.settings.has_own_gate else min(HIGHEST_SCORE, max(0, tau))
        shifted = Thresholds(round(tau, 6), round(max(0, now.delta + delta), 6))
        self._rates = self.store.gate_rates(self._run.id, self._run.settings.gate, shifted.tau, shifted.delta)
        if self._rates:
            self._what_if = shifted
            self._redraw()
        else:
            self.tell("No step of this run was scored, so there is no gate to move.")

    def action_unshift(self) -> None:
        self._what_if = self._rates = None
        self._redraw()

    def action_follow(self) -> None:
        self._following = not self._following
        self._reload()

    def _poll(self) -> None:
        if self.is_active and (self._run.status == "running" or self.store.change_counter() != self._seen):
            self._reload()

    def _reload(self) -> None:
        self._seen, self._run = self.store.change_counter(), self.store.run(self._run.id)
        # A run whose world varies begins an unfinished episode again, and for a moment does not have it.
        with suppress(BadInputError):
            if self._following:
                begun = [episode.number for episode in self.store.episodes(self._run.id) if episode.steps]
                self._episode = self.store.episode(self._run.id, max(begun, default=self._episode.number))
            elif self._episode.ending in (None, "interrupted"):
                self._episode = self.store.episode(self._run.id, self._episode.number)
        self._index = self._latest if self._following else min(self._index, len(self._episode.steps))
        self._redraw()

    def _redraw(self) -> None:
        self.present(self.moment, self._run.settings, self._run.origin)
        if self._what_if and self._rates:
            (was, would), gate = self._rates, f"τ {self._what_if.tau:.2f} δ {self._what_if.delta:.2f}"
            rate = f"{gate}: call rate {would:.0%} of the run, was {was:.0%}. Not a success rate."
            self.write_note("status", (rate, "critic bold"), "0 resets")
        elif self._following and self._run.status == "running":
            self.write_note("status", ("Following the run as it is written.", "bold"), "F stops")
        else:
            onward = "b previous adapter" if self._episode.adapter_version else "esc goes back"
            onward = onward if self._episode.ending in (None, "success", "interrupted", "unknown") else "w why"
            hint = "← → step · f forks · " + ("F follows" if self._run.status == "running" else onward)
            self.write_note("status", (ending_words(self._episode), ending_tone(self._episode)), hint)
