"""Success against cost as one picture, with the warnings beneath."""

from textwrap import wrap
from typing import TextIO

from envs.errors import BadInputError
from sag_tui.reporting.document import Document
from sag_tui.reporting.drawing import INK, WIDTH, draw, picture, tag, text

_LINE, _LETTERS_A_PLOT = 16, 72


def write(document: Document, stream: TextIO) -> None:
    plots = [plot for section in document.sections for plot in section.plots if not plot.stages]
    if not plots:
        raise BadInputError("There is nothing to plot: no counted episode used a model. Add a run whose episodes did.")
    drawn = [draw(plot) for plot in plots]
    top = max(height for _, height in drawn) + _LINE
    notes = [f"{document.title}. Bars are 95% Wilson intervals.", *document.warnings]
    lines = [line for note in notes for line in wrap(note, _LETTERS_A_PLOT * len(plots))]
    content = [
        *(tag("g", plot, transform=f"translate({place * WIDTH})") for place, (plot, _) in enumerate(drawn)),
        *(text(line, 4, top + place * _LINE, font_size=11) for place, line in enumerate(lines)),
    ]
    size = WIDTH * len(plots), top + len(lines) * _LINE
    svg = picture("Success against cost", "\n".join(content), *size, color=INK, xmlns="http://www.w3.org/2000/svg")
    print(svg, file=stream)
