"""Lines of plain text with tones, and the ways to shape them."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from sag_tui.text import printable

Span = tuple[str, str]
"""Text, and the names of its tones with spaces between."""
Line = Sequence[Span]
Drawing = Callable[[int, int], Sequence[Line]]
"""Lines for a width and a height."""

BLANK: Line = ()
_EIGHTHS = " ▏▎▍▌▋▊▉"
_LEVELS = " ▁▂▃▄▅▆▇█"
_CONSOLE = Console()


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def fit(text: str, width: int) -> str:
    """Exactly `width` cells: padded, or cut with an ellipsis."""
    text = one_line(text)
    if width < 1:
        return ""
    return set_cell_size(text, width) if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"


@lru_cache(maxsize=2048)
def paragraph(text: str, width: int, tone: str = "", label: Span = ("", "")) -> tuple[Line, ...]:
    """Wrapped text, indented under its label."""
    indent = cell_len(label[0])
    rows = Text(printable(text)).wrap(_CONSOLE, max(2, width - indent), overflow="fold", tab_size=4)
    return tuple((label if not at else (" " * indent, ""), (row.plain, tone)) for at, row in enumerate(rows))


def bar(share: float, width: int) -> str:
    whole, part = divmod(round(share * width * 8), 8)
    return ("█" * whole + _EIGHTHS[part]).ljust(width)[:width]


def column(share: float, height: int) -> list[str]:
    """A vertical bar from the top down. Zero still shows a sliver, to tell it from nothing."""
    eighths = max(1, round(share * height * 8))
    return [_LEVELS[min(8, max(0, eighths - 8 * row))] for row in reversed(range(height))]
