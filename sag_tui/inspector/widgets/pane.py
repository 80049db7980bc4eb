"""A scrolling panel of lines. It paints only those in view, so their number hardly matters."""

from collections.abc import Sequence

from rich.segment import Segment
from rich.style import Style
from textual.content import Content
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from sag_tui.inspector.lines import BLANK, Drawing, Line, one_line
from sag_tui.inspector.tones import palette
from sag_tui.text import spelled_out


class Pane(ScrollView, can_focus=True):
    ALLOW_MAXIMIZE = True

    def __init__(self, title: str = "", *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._drawing: Drawing = lambda width, height: ()
        self._lines: Sequence[Line] = ()
        self._tones: dict[str, Style] = {}
        self._title, self._top = "", 0
        self.entitle(title)

    def entitle(self, title: str) -> None:
        if title != self._title:
            self._title, self.border_title = title, Content(one_line(title))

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
        self.refresh()

    def render_line(self, y: int) -> Strip:
        width = self.scrollable_content_region.width
        segments = [Segment(spelled_out(text), self._style(tones)) for text, tones in self._line_at(y)]
        return Strip(segments).adjust_cell_length(width, self._style("")).simplify()

    def _line_at(self, y: int) -> Line:
        index = self.scroll_offset.y + y
        return self._lines[index] if index < len(self._lines) else BLANK

    def _redraw(self) -> None:
        width, height = self.scrollable_content_region.size
        if not width:
            return
        before = list(map(self._line_at, range(height)))
        self._wanted_top = self._top
        self._lines = self._drawing(width, height)
        self._set_length(max(height, len(self._lines)))
        top = min(self._wanted_top, self.virtual_size.height - height)
        if top != self._top:
            self._top = top
            self.scroll_to(y=top, animate=False, immediate=True, force=True)
        if changed := [Region(0, y, width, 1) for y, line in enumerate(before) if line != self._line_at(y)]:
            self.refresh(*changed)

    def _set_length(self, lines: int) -> None:
        """Assigning `virtual_size` would lay out and repaint the whole screen, though only a scrollbar changes."""
        self.set_reactive(Pane.virtual_size, Size(self.scrollable_content_region.width, lines))
        self._scroll_update(self.virtual_size)

    def _style(self, tones: str) -> Style:
        if tones not in self._tones:
            styles = palette(self.app.current_theme, self.app.theme_variables)
            self._tones[tones] = Style.chain(self.rich_style, *(styles[tone] for tone in tones.split()))
        return self._tones[tones]


class Note(Pane, can_focus=False):
    """A line or two that never scroll."""

    ALLOW_MAXIMIZE = False
