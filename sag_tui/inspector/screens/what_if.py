"""One step's distribution and gate under a change, beside its own."""

from typing import ClassVar

from textual.binding import Binding, BindingType

from engine.config.options import given_options
from engine.core.records import Origin
from engine.counterfactuals.what_if import previous_adapter, score_under, scoring_settings
from engine.run.variant import Variant, fork_settings
from envs.errors import BadInputError
from sag_tui.inspector.lines import paragraph
from sag_tui.inspector.loader import AgentLoader, error_words
from sag_tui.inspector.navigation import OpenFork, OpenWhatIf
from sag_tui.inspector.screens.dialogs import Question, Reader
from sag_tui.inspector.views.what_if import what_if_lines
from sag_tui.inspector.widgets.pane import Pane

_QUESTIONS = {
    "adapter": "An adapter: a folder, a run, RUN:VERSION, starter or none",
    "model": "A model: a name, a folder, or api:NAME and its server's URL",
    "instruction": "A text file with another instruction",
    "thought": "The thought",
}
_CHOOSE = "Choose what to change: a for the adapter, m the model, i the instruction or t the thought."


class WhatIfDialog(Reader):
    """It begins with the adapter that was asked for, or else with the one before the episode's."""

    KEYS = "a adapter · m model · i instruction · t thought · f forks · esc closes"
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(change[0], f"ask({change!r})") for change in _QUESTIONS),
        Binding("f", "fork"),
    ]

    def __init__(self, wanted: OpenWhatIf, loader: AgentLoader) -> None:
        fork_settings(wanted.store, wanted.episode.run)
        super().__init__(f"Step {wanted.step.number}: what if?", lambda width, _: paragraph(_CHOOSE, width))
        self._wanted, self._loader = wanted, loader
        self._variant: Variant | None = None

    def on_mount(self) -> None:
        self._ticker = self.set_interval(0.25, self._redraw, pause=True)
        store, episode = self._wanted.store, self._wanted.episode
        try:
            if self._wanted.adapter:
                self._try("adapter", self._wanted.adapter)
            elif earlier := previous_adapter(store, episode):
                self.run_worker(self._show(earlier, came_first=True), exclusive=True)
        except BadInputError as error:
            self._tell(f"{error}\n\n{_CHOOSE}")

    def action_ask(self, change: str) -> None:
        question = Question(_QUESTIONS[change], (self._wanted.step.thought or "") if change == "thought" else "")
        self.app.push_screen(question, lambda answer: None if answer is None else self._try(change, answer))

    def action_fork(self) -> None:
        wanted = self._wanted
        if not (self._variant and wanted.step.outcome and wanted.may_fork):
            self.notify("A fork needs a change, a finished step, and a model that is not at work.")
            return
        self.dismiss(None)
        origin = Origin(wanted.episode.run, wanted.episode.number, wanted.step.number)
        self.app.post_message(OpenFork(wanted.store, origin, self._variant))

    def _try(self, change: str, answer: str) -> None:
        options = {} if change == "thought" else {change: answer or None}
        if change == "model" and answer.lower().startswith("api:"):
            options = dict(zip(("model", "api_base"), answer.split(maxsplit=1), strict=False))
        try:
            thought = answer if change == "thought" else None
            variant = Variant.of(self._wanted.store, self._wanted.episode, given_options(options), thought)
        except BadInputError as error:
            self._tell(str(error))
        else:
            self.run_worker(self._show(variant, came_first=False), exclusive=True)

    async def _show(self, variant: Variant, *, came_first: bool) -> None:
        store, episode, step = self._wanted.store, self._wanted.episode, self._wanted.step
        self._variant = None
        self._drawing = lambda width, _: paragraph(f"{self._loader.progress or f'Scoring with {variant.name}'}…", width)
        self._ticker.resume()
        try:
            agent = await self._loader.load(scoring_settings(variant))
            again = await score_under(variant, store, episode, step, agent)
        except Exception as error:  # Whatever a model raises, the app stays up.
            self._tell(error_words(error))
            return
        sides = [("as played", step), (variant.name, again)][:: -1 if came_first else 1]
        self._variant, self._drawing = variant, lambda width, _: what_if_lines(*sides, width=width)
        self._ticker.pause()
        self._redraw()

    def _tell(self, problem: str) -> None:
        self._variant, self._drawing = None, lambda width, _: paragraph(problem, width, "bad")
        self._ticker.pause()
        self._redraw()

    def _redraw(self) -> None:
        self.query_one(Pane).show(self._drawing)
