"""The world at one moment, from the environment's snapshot."""

from contextlib import suppress
from typing import Any

from rich.cells import cell_len

from sag_tui.inspector.lines import BLANK, Line, Span, one_line, paragraph

World = dict[str, Any]
_ARROWS = "▶▼◀▲"
_PAGE_ROLES = {
    "title": ("{}", "bold"),
    "price": ("{}", "good"),
    "button": ("[{}]", "actor"),
    "link": ("[{}]", "blue"),
    "visited": ("[{} ✓]", "purple"),
    "option": ("○ {}", ""),
    "chosen": ("● {}", "good bold"),
}
_WALLS = ("░░", "██")
_SHAPES = {"ball": "●", "box": "■", "key": "†", "open": "/", "closed": "D", "locked": "L"}
_INITIALS = {"red": "r", "green": "g", "blue": "b", "purple": "p", "yellow": "y", "grey": "e"}
_LEGEND = ["▲ agent", "· in view", "● ball", "■ box", "† key", "D L / door", "e grey"]


def world_lines(world: World, width: int, height: int) -> list[Line]:
    # A user's world may have one of these kinds and a shape of its own.
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        match world.get("kind"):
            case "grid":
                return _grid(world, width, height)
            case "house":
                return _house(world, width)
            case "shop":
                return _shop(world, width)
    facts = [f"{name}: {value}" for name, value in world.items()]
    return list(paragraph("\n".join(facts) or "This environment has no picture.", width, "" if facts else "muted"))


def _grid(world: World, width: int, height: int) -> list[Line]:
    large = width >= 4 * world["width"] and height >= 2 * world["height"]
    rows: list[list[Span]] = []
    for cells in _cells(world):
        if large:
            rows.append([(text * 2 if text in _WALLS else f" {text} ", tone) for text, tone in cells])
            rows.append([(text * 2 if text in _WALLS else "    ", tone) for text, tone in cells])
        else:
            rows.append(cells)
    held = world["carrying"]
    legend = [*((entry, "muted") for entry in _LEGEND), *([(f"holds {held[0]}", held[1])] if held else [])]
    if width >= (4 if large else 2) * world["width"] + 13:
        for row, (entry, tone) in zip(rows, legend, strict=False):
            row.append((f"  {entry}", tone))
    return list(rows)


def _cells(world: World) -> list[list[Span]]:
    """Each object has its colour's initial beside it, and the field of view is dotted as well as lit."""
    things = {
        (x, y): (_INITIALS[colour] + _SHAPES[state or kind], colour) for x, y, kind, colour, state in world["objects"]
    }
    held = world["carrying"]
    things[tuple(world["agent"])] = _ARROWS[world["direction"]] + (_SHAPES[held[0]] if held else " "), "bold"

    def cell(x: int, y: int) -> Span:
        seen = world["visible"][y][x] == "1"
        if (x, y) in things:
            return things[x, y][0], things[x, y][1] + (" lit" if seen else "")
        if world["walls"][y][x] == "#":
            return _WALLS[seen], "faint"
        return (" ·", "muted lit") if seen else ("  ", "")

    return [[cell(x, y) for x in range(world["width"])] for y in range(world["height"])]


def _shop(world: World, width: int) -> list[Line]:
    """The page, flowing as in a browser. Brackets and marks tell its parts apart without colour."""
    lines: list[Line] = []
    for pieces in world["lines"]:
        row: list[Span] = []
        for role, text in pieces:
            form, tone = _PAGE_ROLES.get(role, ("{}", ""))
            shown = one_line(form.format(text))
            if row and sum(cell_len(part) for part, _ in row) + cell_len(shown) > width:
                lines, row = [*lines, row], []
            *full, last = paragraph(shown, width, tone)
            lines += full
            row += [*last, (" ", "")]
        lines.append(row)
    for name, value in world.get("reward_parts", {}).items():
        lines += paragraph(f"{value:.3g}", width, "bold", (f"{name.replace('_', ' '):12} ", "muted"))
    return lines


def _house(world: World, width: int) -> list[Line]:
    searched, unsearched = world["searched"], world["unsearched"]
    lines = [
        *paragraph(world["place"] or "the middle of the room", width, "bold", ("At       ", "muted")),
        *paragraph(world["holding"] or "nothing", width, "bold", ("Holding  ", "muted")),
        *paragraph(f"{len(searched)} of {len(searched) + len(unsearched)}", width, "", ("Searched ", "muted")),
    ]
    for place, things in searched.items():
        lines += paragraph(f"{place}: {', '.join(things) or 'empty'}", width, "", ("✓ ", "good"))
    if unsearched:
        lines += [BLANK, *paragraph(", ".join(unsearched), width, "muted", ("? ", "muted"))]
    return lines
