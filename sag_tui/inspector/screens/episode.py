"""One step at a glance. The live screen and replay both build on this."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical

from engine.core.cost import bills_of, hosted_cost
from engine.core.records import Origin, Rollout, Run, Step
from engine.core.settings import Settings
from engine.store import Store
from envs.errors import BadInputError, RunError
from sag_tui.inspector.lines import paragraph
from sag_tui.inspector.moment import Moment
from sag_tui.inspector.navigation import OpenComparison, OpenFork, OpenWhatIf, OpenWhy
from sag_tui.inspector.screens.base import Page, key
from sag_tui.inspector.screens.dialogs import Question, Reader
from sag_tui.inspector.views.details import prompt_lines, token_lines
from sag_tui.inspector.widgets import panels
from sag_tui.inspector.widgets.pane import Note
from sag_tui.text import agent_name, dollars, spelled_out

_FAR = 10**9
_NEW_LINE = "↵"
_NEED_A_CRITIC = ("ask_critic", "hint", "reject", "gate", "critic_call", "shift", "unshift")


class Scrubbable(Page):
    """A screen with a position in an episode."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("left", "scrub(-1)", "Earlier", "Look at the step before.", first=True),
        key("right", "scrub(1)", "Later", "Look at the step after.", first=True),
        key("home", f"scrub({-_FAR})", "First step", "Look at the first step.", first=True),
        key("end", f"scrub({_FAR})", "Latest step", "Look at the latest step.", first=True),
        key("z", "zoom", "Zoom", "Enlarge the focused panel, or shrink it again. Tab moves the focus."),
    ]

    @property
    def moment(self) -> Moment | None:
        raise NotImplementedError

    def go_to(self, index: int) -> None:
        raise NotImplementedError

    def action_scrub(self, steps: int) -> None:
        if self.moment:
            self.go_to(max(0, self.moment.index + steps))

    def on_timeline_panel_picked(self, event: panels.TimelinePanel.Picked) -> None:
        self.go_to(event.index)

    def action_zoom(self) -> None:
        if self.maximized:
            self.minimize()
        elif self.focused:
            self.maximize(self.focused, container=False)


class EpisodeScreen(Scrubbable):
    AUTO_FOCUS = "TranscriptPanel"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("l", "tokens", "Log-probabilities", "Show the log-probability of each token of each action."),
        key("e", "prompts", "Exact prompts", "Show exactly what the actor and the critic were given."),
        key("b", "what_if", "What if", "Score this step under another adapter, model, instruction or thought."),
        key("f", "fork", "Fork", "Branch from this step, leaving the original as it is."),
        key("v", "compare", "Compare branches", "Show a fork beside the episode it came from."),
        key("w", "why", "Why", "Find one action that wins this lost episode, and show it beside the original."),
        key("m", "note", "Note", "Write a note on this step, or change or remove it."),
        key("s", "save", "Save a page", "Write this episode to an HTML page in the current folder."),
    ]

    def __init__(self, store: Store) -> None:
        super().__init__()
        self.store = store
        self._has_critic = True
        self._marks_read: object = None
        self._marks: tuple[Rollout | None, dict[int, str]] = None, {}

    @property
    def may_fork(self) -> bool:
        """A fork shares the model, so nothing here may go on using it or change its adapter."""
        return True

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._has_critic or action not in _NEED_A_CRITIC

    def compose(self) -> ComposeResult:
        yield Note(id="heading")
        with Horizontal(id="body"):
            with Vertical(id="left"):
                yield panels.WorldPanel()
                yield panels.TranscriptPanel()
            with Vertical(id="right"):
                yield panels.ActionsPanel()
                yield panels.GatePanel()
                yield panels.ReasoningPanel()
        yield panels.TimelinePanel()
        yield Note(id="status")
        yield self.footer()

    def present(self, moment: Moment, settings: Settings, origin: Origin | None) -> None:
        episode = moment.episode
        facts = [f"run {episode.run}", f"episode {episode.number}"]
        if origin:
            facts.append(f"fork of run {origin.run}")
        elif any(step.steered for step in episode.steps):
            facts.append("steered")
        if settings.attempts > 1:
            facts.append(f"attempt {(moment.step or episode).attempt + 1} of {settings.attempts}")
        if settings.split.startswith("starter"):
            facts.append("starter task")
        calls = (call for step in moment.steps[: moment.index + 1] for call in step.usage)
        if (cost := hosted_cost(settings, bills_of(calls))) is not None:
            facts.append(dollars(cost))
        if self.size.width >= 140:
            facts.insert(0, agent_name(settings))
        self._head(f"Task: {episode.goal}", " · ".join(facts))
        if self._has_critic and not (settings.has_critic or settings.has_stand_in):
            self._hide_critic()
        moment = replace(self._marked(moment), scores=settings.scores)
        for panel in self.query(panels.Panel):
            panel.present(moment)

    def _marked(self, moment: Moment) -> Moment:
        """The moment with its episode's rescue and notes, which are read again only after a write."""
        run, number = moment.episode.run, moment.episode.number
        if self._marks_read != (now := (run, number, self.store.change_counter())):
            self._marks_read = now
            self._marks = self.store.rescues(run).get(number), self.store.annotations(run, number)
        return replace(moment, rescue=self._marks[0] or moment.rescue, notes=self._marks[1])

    def action_why(self) -> None:
        if self.moment:
            self.app.post_message(OpenWhy(self.store, self.moment.episode.run, self.moment.episode.number))

    def action_note(self) -> None:
        if not (self.moment and self.moment.step and self.moment.step.outcome):
            self.tell("A note goes on a finished step. Press ← for the last one.")
            return
        run, episode, step = self.moment.episode.run, self.moment.episode.number, self.moment.index

        shown = spelled_out(self.store.annotations(run, episode).get(step, "")).replace("\n", _NEW_LINE)

        def write(text: str | None) -> None:
            try:
                # What is shown is not always what is stored, so only a change is written.
                if text is not None and text != shown:
                    self.store.annotate(run, episode, step, text.replace(_NEW_LINE, "\n"))
                    self.go_to(step)
            except (BadInputError, RunError) as error:
                self.tell(str(error))

        keys = "enter saves · empty removes · esc cancels"
        self.app.push_screen(Question(f"A note on step {step}", shown, keys), write)

    def action_save(self) -> None:
        from sag_tui.sharing import save_page

        if self.moment:
            episode = self.moment.episode
            try:
                self.tell(f"Wrote {save_page(self.store, self.store.run(episode.run), episode.number, Path.cwd())}")
            except OSError as error:
                self.tell(f"Cannot write in this folder: {error.strerror}. Use `sag-tui export` with --output.")
            except BadInputError as error:
                self.tell(str(error))

    def action_tokens(self) -> None:
        if step := self._scored_step():
            title = f"Step {step.number}: log-probability, token id and token"
            self.app.push_screen(Reader(title, lambda width, _: token_lines(step, width)))

    def action_prompts(self) -> None:
        if (step := self.moment.step if self.moment else None) and step.prompt:
            self.app.push_screen(Reader(f"Step {step.number}: prompts", lambda width, _: prompt_lines(step, width)))
        else:
            self.tell("No model has answered this step.")

    def action_what_if(self) -> None:
        if (step := self._scored_step()) and self.moment:
            # A copy, since a step that is in play goes on changing.
            self.app.post_message(OpenWhatIf(self.store, self.moment.episode, replace(step), self.may_fork))

    def action_fork(self) -> None:
        if self.moment and self.moment.step and self.moment.step.outcome:
            episode = self.moment.episode
            self.app.post_message(OpenFork(self.store, Origin(episode.run, episode.number, self.moment.index)))
        else:
            self.tell("A fork starts from a finished step, and this is not one.")

    def action_compare(self) -> None:
        if self.moment is None:
            return
        episode = self.moment.episode
        here = episode.run, episode.number
        forks = [run for run in self.store.runs() if run.origin and (run.origin.run, run.origin.episode) == here]
        run = self.store.run(episode.run)
        if run.origin or forks:
            self._compare(run if run.origin else forks[-1])
        else:
            self.tell("This episode has no fork yet. Press f on one of its steps.")

    def _compare(self, fork: Run) -> None:
        origin = fork.origin
        assert origin is not None
        sides = [
            (name, self.store.episode(run, origin.episode))
            for name, run in [("Original", origin.run), ("Fork", fork.id)]
        ]
        remark = f"Run {fork.id} forks from run {origin.run} at step {origin.step}."
        self.app.post_message(OpenComparison(sides, origin.step, remark))

    def _hide_critic(self) -> None:
        self._has_critic = self.query_one(panels.GatePanel).display = False
        self.refresh_bindings()

    def _head(self, goal: str, facts: str) -> None:
        """The whole goal, on up to three lines, with the facts at the end of the last that has room."""
        width, heading = (self.size.width or self.app.size.width) - 2, self.query_one("#heading", Note)
        rows = ["".join(text for text, _ in line).rstrip() for line in paragraph(goal, width)]
        if cell_len(rows[-1] + facts) + 2 > width:
            rows.append("")
        lines = [[(row, "bold")] for row in rows]
        lines[-1].append((facts.rjust(width - cell_len(rows[-1])), "muted"))
        heading.styles.height = min(3, len(lines))
        heading.show(lambda width, height: lines)

    def _scored_step(self) -> Step | None:
        if self.moment and self.moment.step and self.moment.step.scores:
            return self.moment.step
        self.tell("No model has scored this step.")
        return None
