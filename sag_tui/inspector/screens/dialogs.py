"""Small questions, asked over the current screen. Escape answers None."""

from collections.abc import Sequence
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Label, RadioButton, RadioSet

from engine.config.options import build_settings
from engine.core.validation import validated
from envs.errors import BadInputError
from envs.tool_calls import Tool, checked_call
from sag_tui.inspector.lines import Drawing, one_line
from sag_tui.inspector.widgets.pane import Pane
from sag_tui.inspector.widgets.table import Column, Table

Answer = TypeVar("Answer")
GateAnswer = tuple[float, float, bool | None]


class Dialog(ModalScreen[Answer | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", "Cancel")]

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = title

    def frame(self, keys: str) -> Vertical:
        frame = Vertical(classes="dialog")
        frame.border_title, frame.border_subtitle = Content(one_line(self._title)), Content(keys)
        return frame


class Picker(Dialog[str]):
    """A list that narrows as one types. Where free text is allowed, what was typed is its last entry."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, f"move({rows})", priority=True)
        for key, rows in {"up": -1, "down": 1, "pageup": -10, "pagedown": 10}.items()
    ]

    def __init__(self, title: str, choices: Sequence[str], *, free_text: bool = False) -> None:
        super().__init__(title)
        self._choices, self._free_text = choices, free_text
        self._table = Table[str]([Column("", lambda text: text if text in choices else f"Send as typed: {text}")])
        self._table.can_focus = False
        self._table.styles.height = len(choices) + 1

    def compose(self) -> ComposeResult:
        with self.frame("enter chooses · esc cancels"):
            yield Input(placeholder="Type to filter" + (", or any command" if self._free_text else ""), compact=True)
            yield self._table

    def on_mount(self) -> None:
        self._table.fill(self._choices)

    def on_input_changed(self, event: Input.Changed) -> None:
        typed = event.value.strip()
        words = typed.lower().split()
        matches = [choice for choice in self._choices if all(word in choice.lower() for word in words)]
        # `shelf 1` should offer `go to shelf 1` before `go to shelf 12`.
        matches.sort(key=lambda choice: (choice != typed, not set(words) <= set(choice.lower().split())))
        self._table.fill(matches + ([typed] if self._free_text and typed and typed not in matches else []))
        self._table.action_move(-self._table.cursor)

    def on_input_submitted(self) -> None:
        self._table.action_choose()

    def on_table_chosen(self, event: Table.Chosen) -> None:
        if self.is_active:
            self.dismiss(event.row)

    def action_move(self, rows: int) -> None:
        self._table.action_move(rows)


class Question(Dialog[str]):
    def __init__(self, title: str, answer: str = "", keys: str = "enter sends · esc cancels") -> None:
        super().__init__(title)
        self._answer, self._keys = answer, keys

    def compose(self) -> ComposeResult:
        with self.frame(self._keys):
            yield Input(self._answer, compact=True, select_on_focus=False)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value.strip())


class CallEditor(Dialog[str]):
    """It closes only on a call that fits its tool's schema."""

    def __init__(self, call: str, tools: Sequence[Tool]) -> None:
        super().__init__("Edit the call")
        self._call, self._tools = call, tools

    def compose(self) -> ComposeResult:
        with self.frame("enter runs it · esc cancels"):
            yield Input(self._call, compact=True, select_on_focus=False)
            yield Label(classes="problem", markup=False)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            self.dismiss(checked_call(event.value, self._tools))
        except BadInputError as error:
            self.query_one(".problem", Label).update(one_line(str(error)))


class GateDialog(Dialog[GateAnswer]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "apply", priority=True)]
    _MODES: ClassVar[dict[bool | None, str]] = {None: "By the rule", True: "Always open", False: "Always shut"}

    def __init__(self, tau: float, delta: float, forced: bool | None, gate: str) -> None:
        super().__init__("The gate, from now on")
        self._settings = build_settings({}).model_dump() | {"gate": gate}
        self._thresholds, self._forced = {"tau": tau, "delta": delta}, forced

    def compose(self) -> ComposeResult:
        with self.frame("tab moves · enter applies · esc cancels"):
            for name, value in self._thresholds.items():
                with Horizontal():
                    yield Label(name)
                    yield Input(f"{value:g}", id=name, compact=True)
            with _Modes(compact=True):
                yield from (_Mode(label, forced is self._forced) for forced, label in self._MODES.items())
            yield Label(classes="problem", markup=False)

    def action_apply(self) -> None:
        try:
            typed = {name: self.query_one(f"#{name}", Input).value for name in self._thresholds}
            checked = validated(self._settings | typed)
        except BadInputError as error:
            self.query_one(".problem", Label).update(str(error).replace("--", ""))
        else:
            self.dismiss((checked.tau, checked.delta, list(self._MODES)[self.query_one(RadioSet).pressed_index]))


class _Mode(RadioButton):
    """Shows its state by shape, where Textual's uses colour alone."""

    @property
    def _button(self) -> Content:
        return Content("●" if self.value else "○")


class _Modes(RadioSet):
    """The arrows choose as they move, since enter applies the whole dialog."""

    def action_next_button(self) -> None:
        self._press(1)

    def action_previous_button(self) -> None:
        self._press(-1)

    def _press(self, offset: int) -> None:
        if self.has_focus:
            self._selected = (self.pressed_index + offset) % len(self.children)
            self.action_toggle_button()


class Reader(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "dismiss(None)")]
    KEYS = "↑ ↓ home end scroll · esc closes"

    def __init__(self, title: str, drawing: Drawing) -> None:
        super().__init__(title)
        self._drawing = drawing

    def compose(self) -> ComposeResult:
        with self.frame(self.KEYS):
            yield Pane()

    def on_mount(self) -> None:
        self.query_one(Pane).show(self._drawing)
