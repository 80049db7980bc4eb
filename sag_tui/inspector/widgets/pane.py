"""A scrolling panel of lines. It paints only those in view, so their number hardly matters."""

from collections.abc import Sequence
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual.content import Content
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from sag_tui.inspector.lines import BLANK, Drawing, Line

_ROLES = ("actor", "critic", "human", "good", "bad", "muted", "faint", "bold", "lit", "cursor")
_COLOURS = ("red", "green", "blue", "purple", "yellow", "grey")


class Pane(ScrollView, can_focus=True):
    ALLOW_MAXIMIZE = True
    COMPONENT_CLASSES: ClassVar[set[str]] = {f"tone--{tone}" for tone in (*_ROLES, *_COLOURS)}

    def __init__(self, title: str = "", *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._drawing: Drawing = lambda width, height: ()
        self._lines: Sequence[Line] = ()
        self._tones: dict[str, Style] = {}
        self._title, self._top = "", 0
        self.entitle(title)

    def entitle(self, title: str) -> None:
        if title != self._title:
            self._title, self.border_title = title, Content(title)

    def show(self, drawing: Drawing) -> None:
        self._drawing = drawing
        self._redraw()

    def start_at(self, line: int) -> None:
        """Called by a drawing: scroll as near to this line as the end allows. Asking twice leaves a reader be."""
        self._wanted_top = line

    def on_resize(self) -> None:
        self._top = -1
        self._redraw()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._tones = {}

    def render_line(self, y: int) -> Strip:
        width = self.scrollable_content_region.width
        segments = [Segment(text, self._style(tones)) for text, tones in self._line_at(y)]
        return Strip(segments).adjust_cell_length(width, self._style("")).simplify()

    def _line_at(self, y: int) -> Line:
        index = self.scroll_offset.y + y
        return self._lines[index] if index < len(self._lines) else BLANK

    def _redraw(self) -> None:
        width, height = self.scrollable_content_region.size
        if not width:
            return
        self._wanted_top = self._top
        self._lines = self._drawing(width, height)
        self.virtual_size = Size(width, max(height, len(self._lines)))
        top = min(self._wanted_top, self.virtual_size.height - height)
        if top != self._top:
            self._top = top
            self.scroll_to(y=top, animate=False, immediate=True, force=True)
        self.refresh()

    def _style(self, tones: str) -> Style:
        if tones not in self._tones:
            self._tones[tones] = Style.chain(self.rich_style, *map(self._tone, tones.split()))
        return self._tones[tones]

    def _tone(self, tone: str) -> Style:
        """Only what the tone itself sets, but with a translucent colour blended into the background."""
        own, blended = (self.get_component_rich_style(f"tone--{tone}", partial=partial) for partial in (True, False))
        return own + Style(color=blended.color) if own.color else own


class Note(Pane, can_focus=False):
    """A line or two that never scroll."""

    ALLOW_MAXIMIZE = False
