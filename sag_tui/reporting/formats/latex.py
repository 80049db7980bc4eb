"""A document of booktabs tables, which compiles as it is and whose tables can be lifted into a paper."""

import re
from collections.abc import Iterable, Iterator
from typing import TextIO

from sag_tui.reporting.document import Document, Table

_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[margin=18mm]{geometry}
\usepackage{booktabs,graphicx}
\setlength{\parindent}{0pt}
\newcommand{\fitted}[1]{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}\par\smallskip}
\begin{document}
\raggedright"""
_LONGEST_LIST, _ROWS_A_PAGE = 10, 45
_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After the end of a row, these would be read as its options.
    **{character: f"{{{character}}}" for character in "[*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "±": r"$\pm$",
}


def write(document: Document, stream: TextIO) -> None:
    print("\n".join(_lines(document)), file=stream)


def write_fragment(document: Document, stream: TextIO) -> None:
    """Bare tabulars to `\\input`, which need only booktabs. What would go in a caption is in comments."""
    for table in document.sections[0].tables:
        comments = [table.title, table.note, *(f"Warning: {warning}" for warning in document.warnings)]
        lines = [f"% {_escaped(comment)}" for comment in comments if comment]
        print("\n".join([*lines, *_tabular(table, table.rows)]), file=stream)


def _lines(document: Document) -> Iterator[str]:
    yield _PREAMBLE
    yield rf"{{\LARGE {_escaped(document.title)}\par}}\medskip"
    yield from (rf"{_escaped(sentence)}\par" for sentence in document.answer)
    yield from (rf"\textbf{{Warning:}} {_escaped(warning)}\par" for warning in document.warnings)
    for section in document.sections:
        yield f"\n\\section*{{{section.title}}}"
        for table in section.tables:
            yield from _table(table.shortened(_LONGEST_LIST))
    yield r"\end{document}"


def _table(table: Table) -> Iterator[str]:
    yield f"\n\\subsection*{{{_escaped(table.title)}}}"
    # A tabular cannot break across pages.
    for start in range(0, len(table.rows), _ROWS_A_PAGE):
        yield r"\fitted{" + "\n".join(_tabular(table, table.rows[start : start + _ROWS_A_PAGE])) + "}"
    if table.note:
        yield rf"{{\small {_escaped(table.note)}\par}}"


def _tabular(table: Table, rows: list[dict[str, str]]) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    columns = "".join("r" if table.is_figure(heading) else "l" for heading in table.headings)
    yield from [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", line(map(_escaped, table.headings)), r"\midrule"]
    for row in rows:
        yield line(
            rf"\texttt{{{_escaped(cell)}}}" if heading in table.commands else _escaped(cell)
            for heading, cell in row.items()
        )
    yield from [r"\bottomrule", r"\end{tabular}"]


def _escaped(text: str) -> str:
    """pdfLaTeX stops at a character that its fonts lack, so those beyond Latin-1 are spelled out."""
    spelled = (_ESCAPES.get(letter, letter if letter <= "\xff" else f"{{[}}U+{ord(letter):04X}]") for letter in text)
    return re.sub("-(?=-)", "-{}", "".join(spelled))
