"""The first screen."""

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Label, OptionList

from sag_tui.first_run import settings_to_play
from sag_tui.inspector.navigation import OpenDemo, OpenLive, OpenRuns
from sag_tui.inspector.screens.base import Page

_CHOICES = {
    "Start an episode": "Step a model through a BabyAI task. Downloads it once.",
    "Open a stored run": "Replay what eval or the inspector recorded.",
    "See the demo": "Real recordings, with nothing to download.",
}


class HomeScreen(Page):
    def compose(self) -> ComposeResult:
        with Vertical():
            yield Label("sag-tui", id="name")
            yield Label("See, steer and pay for each decision of an LLM agent.")
            yield OptionList(*(Content.assemble((name, "bold"), f"\n{more}\n") for name, more in _CHOICES.items()))
        yield self.footer()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.app.post_message((_first_episode, OpenRuns, OpenDemo)[event.option_index]())


def _first_episode() -> OpenLive:
    return OpenLive(*settings_to_play({}, None, watched=True))
