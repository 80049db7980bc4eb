"""The line in which a search is typed."""

from collections.abc import Callable

from textual.timer import Timer
from textual.widgets import Input

from engine.store.search import LONGEST_SEARCH

_PAUSE_SECONDS = 0.15


class SearchBox(Input):
    """It searches when typing pauses, or on enter, since a large file takes longer to scan than a key may."""

    def __init__(self, find: Callable[[str], None]) -> None:
        placeholder = "Text in goals, observations, thoughts, actions, rationales or notes"
        super().__init__(placeholder=placeholder, compact=True, max_length=LONGEST_SEARCH, select_on_focus=False)
        self._find, self._searched = find, ""
        self._waiting: Timer | None = None

    def on_input_changed(self) -> None:
        if self._waiting:
            self._waiting.stop()
        self._waiting = self.set_timer(_PAUSE_SECONDS, self.search_now)

    def on_input_submitted(self) -> None:
        self.search_now()

    def search_now(self) -> None:
        if (text := self.value if self.value.strip() else "") != self._searched:
            self._searched = text
            self._find(text)
