"""What an update did to one step: its scores under the previous adapter, beside its own."""

from collections.abc import Sequence

from engine.counterfactuals.rescoring import find_predecessor, prepare_actor, rescore, scoring_settings
from sag_tui.inspector.lines import Line, paragraph
from sag_tui.inspector.loader import AgentLoader, error_words
from sag_tui.inspector.navigation import OpenRescoring
from sag_tui.inspector.screens.dialogs import Reader
from sag_tui.inspector.views.rescoring import rescoring_lines
from sag_tui.inspector.widgets.pane import Pane


class RescoringDialog(Reader):
    """Creating one refuses an episode that has no earlier adapter, before any model is loaded."""

    def __init__(self, wanted: OpenRescoring, loader: AgentLoader) -> None:
        self._predecessor = find_predecessor(wanted.store, wanted.episode)
        self._wanted, self._loader = wanted, loader
        title = f"Step {wanted.step.number}: before and after adapter {wanted.episode.adapter_version}"
        super().__init__(title, self._waiting)

    def on_mount(self) -> None:
        self._ticker = self.set_interval(0.25, lambda: self.query_one(Pane).show(self._drawing))
        self.run_worker(self._show_both())

    def _waiting(self, width: int, height: int) -> Sequence[Line]:
        return paragraph(f"{self._loader.progress or 'Scoring this step under the previous adapter'}…", width)

    async def _show_both(self) -> None:
        wanted, earlier = self._wanted, self._predecessor
        try:
            if (agent := wanted.agent) is None:
                agent = await self._loader.load(scoring_settings(wanted.store, wanted.episode))
                await prepare_actor(agent, wanted.store, wanted.episode, earlier)
            before = await rescore(wanted.step, earlier, agent)
        except Exception as error:  # Whatever a model raises, the app stays up.
            words = error_words(error)
            self._drawing = lambda width, _: paragraph(words, width, "bad")
        else:
            name = f"adapter {earlier.version}" if earlier.adapter else "no adapter"
            names = name, f"adapter {wanted.episode.adapter_version}"
            self._drawing = lambda width, _: rescoring_lines(before, wanted.step, names, width)
        self._ticker.stop()
        self.query_one(Pane).show(self._drawing)
