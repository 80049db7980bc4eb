"""One page that needs nothing else: no script, no font and no request."""

from pathlib import Path
from typing import TextIO

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from sag_tui.reporting.document import Document, Plot
from sag_tui.reporting.drawing import svg_element


def write(document: Document, stream: TextIO) -> None:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    print(templates.get_template("page.html").render(document=document, svg=_svg), file=stream)


def _svg(plot: Plot) -> str:
    return svg_element([plot], inline=True)
