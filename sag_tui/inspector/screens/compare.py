"""A fork beside the episode it came from."""

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from engine.core.records import Run
from engine.store import Store
from sag_tui.inspector.moment import Moment
from sag_tui.inspector.screens.episode import Scrubbable
from sag_tui.inspector.views.transcript import ending_tone, ending_words
from sag_tui.inspector.widgets import panels
from sag_tui.inspector.widgets.pane import Note


class CompareScreen(Scrubbable):
    def __init__(self, store: Store, fork: Run) -> None:
        super().__init__()
        assert fork.origin is not None
        self._origin, self._index = fork.origin, fork.origin.step
        self._has_critic = fork.settings.has_critic
        self._branches = {
            "original": store.episode(fork.origin.run, fork.origin.episode),
            "fork": store.episode(fork.id, fork.origin.episode),
        }

    @property
    def moment(self) -> Moment:
        return Moment(max(self._branches.values(), key=lambda episode: len(episode.steps)), self._index)

    def compose(self) -> ComposeResult:
        yield Note(id="heading")
        with Horizontal(id="body"):
            for name in self._branches:
                with Vertical(id=f"{name}-branch"):
                    yield Note(id=name)
                    yield panels.WorldPanel()
                    yield panels.TranscriptPanel()
                    yield panels.ActionsPanel()
                    yield panels.ReasoningPanel()
                    yield panels.TimelinePanel()
        yield Note(id="status")
        yield self.footer()

    def on_mount(self) -> None:
        self.write_note("heading", (f"Task: {self.moment.episode.goal}", "bold"))
        self.write_note(
            "status", (f"The fork starts at step {self._origin.step}.", ""), "← → step both · esc goes back"
        )
        for name, episode in self._branches.items():
            self.write_note(
                name, (f"{name.title()}: {ending_words(episode)}", f"bold {ending_tone(episode)}"), f"run {episode.run}"
            )
        for panel in self.query(panels.ActionsPanel):
            panel.entitle(panel.TITLE if self._has_critic else panel.TITLE_WITHOUT_CRITIC)
        self.go_to(self._index)

    def go_to(self, index: int) -> None:
        self._index = min(index, len(self.moment.episode.steps))
        for name, episode in self._branches.items():
            for panel in self.query_one(f"#{name}-branch").query(panels.Panel):
                panel.present(Moment(episode, min(self._index, len(episode.steps))))
