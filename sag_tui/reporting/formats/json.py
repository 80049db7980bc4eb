"""The findings as one object."""

from typing import TextIO

from engine.core.strict_json import strict_json
from sag_tui.reporting.document import Document


def write(document: Document, stream: TextIO) -> None:
    print(strict_json(document.findings), file=stream)
