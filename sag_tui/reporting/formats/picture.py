"""Success against cost as one picture, with the warnings beneath."""

from typing import TextIO

from envs.errors import BadInputError
from sag_tui.reporting.document import Document
from sag_tui.reporting.drawing import picture, svg_element


def write(document: Document, stream: TextIO, form: str) -> None:
    plots = [plot for section in document.sections for plot in section.plots if not plot.stages]
    if not plots:
        raise BadInputError("There is nothing to plot: no counted episode used a model. Add a run whose episodes did.")
    notes = [f"{document.title}. Bars are 95% intervals.", *document.warnings]
    if form == "svg":
        stream.write(svg_element(plots, notes))
    else:
        stream.buffer.write(picture(plots, form, notes))
