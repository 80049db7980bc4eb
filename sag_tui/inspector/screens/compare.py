"""Two episodes side by side: a fork or a rescue beside its original, or one task in two runs."""

from dataclasses import replace
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical

from sag_tui.inspector.moment import Moment
from sag_tui.inspector.navigation import OpenComparison
from sag_tui.inspector.screens.base import key
from sag_tui.inspector.screens.episode import Scrubbable
from sag_tui.inspector.views.transcript import ending_tone
from sag_tui.inspector.widgets import panels
from sag_tui.inspector.widgets.pane import Note
from sag_tui.step_words import ending_words


class CompareScreen(Scrubbable):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("f", "fork", "Fork", "Branch from the original at the step marked ★, to try the rescue.", show=True)
    ]

    def __init__(self, wanted: OpenComparison) -> None:
        super().__init__()
        self._wanted, self._index = wanted, wanted.step

    @property
    def moment(self) -> Moment:
        longer = max((episode for _, episode in self._wanted.sides), key=lambda episode: len(episode.steps))
        return Moment(longer, self._index)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._wanted.fork is not None if action == "fork" else bool(super().check_action(action, parameters))

    def action_fork(self) -> None:
        assert self._wanted.fork is not None
        # A copy, since a message is delivered only once.
        self.app.post_message(replace(self._wanted.fork))

    def compose(self) -> ComposeResult:
        yield Note(id="heading")
        with Horizontal(id="body"):
            for place, (_, episode) in enumerate(self._wanted.sides):
                with Vertical(id=f"side-{place}"):
                    yield Note(id=f"name-{place}")
                    yield panels.WorldPanel()
                    yield panels.TranscriptPanel()
                    yield panels.ActionsPanel()
                    if any(step.gate for step in episode.steps):
                        yield panels.VerdictPanel()
                    yield panels.ReasoningPanel()
                    yield panels.TimelinePanel()
        yield Note(id="status")
        yield self.footer()

    def on_mount(self) -> None:
        self.write_note("heading", (f"Task: {self.moment.episode.goal}", "bold"))
        self.write_note("status", (self._wanted.remark, "bold"), "← → step both · esc goes back")
        for place, (name, episode) in enumerate(self._wanted.sides):
            self.write_note(f"name-{place}", (f"{name}: {ending_words(episode)}", f"bold {ending_tone(episode)}"))
        self.go_to(self._index)

    def go_to(self, index: int) -> None:
        self._index = min(index, len(self.moment.episode.steps))
        for place, (_, episode) in enumerate(self._wanted.sides):
            moment = Moment(episode, min(self._index, len(episode.steps)), rescue=self._wanted.rescue)
            for panel in self.query_one(f"#side-{place}").query(panels.Panel):
                panel.present(moment)
