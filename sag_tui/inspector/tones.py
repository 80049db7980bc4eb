"""The style of each tone in the current theme. As CSS component classes they made every screen slow to open."""

from functools import lru_cache

from rich.style import Style
from textual.color import Color
from textual.theme import Theme

_FROM_THEME = {"actor": "text-primary", "critic": "text-warning", "good": "text-success", "bad": "text-error"}
_FADED = {"muted": 0.62, "faint": 0.3}
_DARK_AND_LIGHT = {
    "human": ("#d08cf0", "#7b2fbe"),
    "red": ("#ff6b6b", "#c01c28"),
    "green": ("#5fd068", "#1a7f37"),
    "blue": ("#62a8ff", "#0b57d0"),
    "purple": ("#c58af9", "#7b2fbe"),
    "yellow": ("#f2d63c", "#8f7300"),
    "grey": ("#a8a8a8", "#606060"),
}


def palette(theme: Theme, variables: dict[str, str]) -> dict[str, Style]:
    colours = tuple(variables[name] for name in ("background", "foreground", "panel", *_FROM_THEME.values()))
    return _palette(theme.dark, *colours)


@lru_cache(maxsize=4)
def _palette(dark: bool, *colours: str) -> dict[str, Style]:
    background, foreground, panel, *accents = map(Color.parse, colours)
    inks = dict(zip(_FROM_THEME, accents, strict=True))
    inks |= {tone: Color.parse(pair[not dark]) for tone, pair in _DARK_AND_LIGHT.items()}
    styles = {tone: Style(color=(background + ink).rich_color) for tone, ink in inks.items()}
    for tone, strength in _FADED.items():
        # A theme of the terminal's own colours cannot be blended.
        faded = background.blend(foreground, strength).rich_color
        styles[tone] = Style(dim=True) if background.ansi is not None else Style(color=faded)
    cursor = styles["actor"] + Style(bold=True, reverse=True)
    return styles | {
        "search": styles["good"],
        "bold": Style(bold=True),
        "lit": Style(bgcolor=panel.rich_color),
        "cursor": cursor,
    }
