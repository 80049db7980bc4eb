"""The search for an action that wins a lost episode, while it runs."""

from collections.abc import Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType

from engine.counterfactuals.why import Search
from sag_tui.inspector.lines import BLANK, Line, bar, paragraph
from sag_tui.inspector.loader import AgentLoader, error_words
from sag_tui.inspector.navigation import OpenWhy
from sag_tui.inspector.screens.dialogs import Reader
from sag_tui.inspector.widgets.pane import Pane
from sag_tui.text import forecast_words, plural

_MORE = 16


class WhyDialog(Reader):
    """It closes by itself once a rescue is found. Leaving it stops the search, and keeps what was tried."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "search", priority=True)]
    KEYS = "esc stops"

    def __init__(self, wanted: OpenWhy, loader: AgentLoader) -> None:
        self._store, self._number, self._loader = wanted.store, wanted.episode, loader
        self._search = Search(self._store, self._store.run(wanted.run), self._number)
        self._searching, self._problems = False, list[str]()
        super().__init__(f"Why was episode {self._number} lost?", self._lines)

    def on_mount(self) -> None:
        self.set_interval(0.25, lambda: self.query_one(Pane).show(self._lines))
        # Money is spent only on request.
        if self._search.plans and not self._search.run.settings.hosted_roles:
            self.action_search()
        else:
            self._plan()

    def action_search(self) -> None:
        if self._search.plans and not self._searching:
            self._searching, self._problems = True, []
            self.run_worker(self._play())

    @property
    def _tried(self) -> int:
        return sum(rollout.episode == self._number for rollout in self._store.rollouts(self._search.run.id))

    def _plan(self) -> None:
        self._search = Search(self._store, self._search.run, self._number, self._tried + _MORE)

    async def _play(self) -> None:
        try:
            self._problems = await self._search.play(self._loader.load, {})
        except Exception as error:  # Whatever a model or an environment raises, the app stays up.
            self._problems = [error_words(error)]
        self._searching = False
        if self._search.found:
            self.dismiss(None)
        else:
            self._plan()

    def _lines(self, width: int, height: int) -> Sequence[Line]:
        search, tried = self._search, self._tried
        lines = [*paragraph("One action is changed at a time, and the same agent plays on by itself.", width), BLANK]
        for problem in self._problems:
            lines += paragraph(problem, width, "bad")
        unrepeated = self._number in self._store.unrepeated(search.run.id)
        if self._searching:
            doing = self._loader.progress or f"{plural(search.played, 'rollout')} played, and no rescue is known yet"
            lines += [*paragraph(f"{doing}…", width, "bold"), [(bar(search.share_done, width), "actor")]]
        elif unrepeated:
            lines += paragraph("This episode does not repeat, so nothing is claimed.", width, "bold")
        elif tried:
            lines += paragraph(f"None found in {plural(tried, 'rollout')}.", width, "bold")
        if not search.plans:
            return [*lines, *paragraph("There is no other action to try.", width)]
        verb = "try again" if unrepeated else "try more" if tried else "start"
        onward = "" if self._searching else f" Press enter to {verb}."
        return [*lines, *paragraph(forecast_words(search.forecast()) + onward, width, "muted")]
