"""What every full screen has: a footer of keys, help, and a way back."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import ClassVar

from rich.cells import cell_len
from textual.binding import ActiveBinding, Binding, BindingType
from textual.screen import Screen
from textual.widgets import Footer

from sag_tui.inspector.lines import BLANK, Line, Span, fit, one_line, paragraph
from sag_tui.inspector.screens.dialogs import Reader
from sag_tui.inspector.widgets import panels
from sag_tui.inspector.widgets.pane import Note
from sag_tui.text import printable

POLL_SECONDS = 0.5
_ALSO_IN_A_WIDE_FOOTER = ("run_until", "hint", "train", "fork", "why", "note", "tokens", "prompts")
_EXPLAINED = (panels.GatePanel, panels.ActionsPanel, panels.ReasoningPanel, panels.TimelinePanel, panels.WorldPanel)


def key(keys: str, action: str, name: str, explanation: str, *, show: bool = False, first: bool = False) -> Binding:
    """A binding that help and the palette can describe. `first` takes it before a focused panel can."""
    return Binding(keys, action, name, show=show, tooltip=explanation, priority=first, id=action)


# The app binds these, which puts them last in every footer.
COMMON_KEYS = [
    key("question_mark", "screen.help", "Help", "List the keys and explain the signals.", show=True),
    key("q", "app.quit", "Quit", "Leave. Every finished step is already stored.", show=True),
]


class Page(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("escape", "back", "Back", "Go back to the screen before."),
        key("T", "app.toggle_dark", "Light or dark", "Switch between the light and the dark theme."),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.held = ExitStack()
        """What is let go of when the screen closes."""

    async def on_unmount(self) -> None:
        self.held.close()

    def footer(self) -> Footer:
        return Footer(show_command_palette=False, compact=True)

    def tell(self, message: str) -> None:
        self.app.clear_notifications()
        self.notify(printable(message), markup=False, timeout=2 + len(message) / 25)

    def on_screen_suspend(self) -> None:
        self.app.clear_notifications()

    def on_resize(self) -> None:
        # `refresh_bindings` would leave the footer as it is while another window has the focus.
        self.query_one(Footer).refresh(recompose=True)

    @property
    def active_bindings(self) -> dict[str, ActiveBinding]:
        """A wide footer has room for more of them."""
        shown = _ALSO_IN_A_WIDE_FOOTER if self.app.size.width >= 150 else ()
        return {
            keys: active._replace(binding=replace(active.binding, show=True))
            if active.binding.action in shown
            else active
            for keys, active in super().active_bindings.items()
        }

    def write_note(self, note: str, main: Span, aside: str = "") -> None:
        """A line with its main text on the left, and what fits of the aside on the right."""

        def draw(width: int, height: int) -> list[Line]:
            text, room = one_line(main[0]), width - cell_len(aside) - 2
            if cell_len(text) <= room or (cell_len(aside) <= width // 2 and note == "status"):
                return [[(fit(text, room + 1) + " ", main[1]), (aside, "muted")]]
            return [[(fit(text, width), main[1])]]

        self.query_one(f"#{note}", Note).show(draw)

    def keys(self) -> Iterator[Binding]:
        """The keys that apply on this screen, its own first."""
        for kind in type(self).__mro__:
            for binding in vars(kind).get("BINDINGS", ()) if issubclass(kind, Page) else ():
                if self.check_action(binding.action.partition("(")[0], ()):
                    yield binding
        yield from COMMON_KEYS

    def action_back(self) -> None:
        if len(self.app.screen_stack) > 2:
            self.app.pop_screen()

    def action_help(self) -> None:
        def draw(width: int, height: int) -> list[Line]:
            lines: list[Line] = [[("Keys", "bold")]]
            for binding in self.keys():
                lines += paragraph(
                    binding.tooltip, width, "", (self.app.get_key_display(binding).ljust(7), "actor bold")
                )
            lines += paragraph("Search all commands.", width, "", ("^p     ", "actor bold"))
            for panel in _EXPLAINED:
                lines += [BLANK, [(panel.TITLE.split()[0], "bold")], *paragraph(panel.HELP, width)]
            return lines

        self.app.push_screen(Reader("Help", draw))
