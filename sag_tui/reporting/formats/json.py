"""The findings as one object."""

import json
from typing import TextIO

from sag_tui.reporting.document import Document


def write(document: Document, stream: TextIO) -> None:
    print(json.dumps(document.findings), file=stream)
