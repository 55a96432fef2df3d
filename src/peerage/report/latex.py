"""Tables for a paper, with `booktabs`."""

import re
from collections.abc import Iterable

from peerage.report.tables import TEXT_COLUMNS, Cells

HEADING = (
    "% Tables from peerage. They need the package booktabs. With graphicx, they shrink to fit.\n"
)
SPECIAL = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    # After a line break, a bracket or a star would be read as its option.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def escaped(text: str) -> str:
    return "".join(SPECIAL.get(mark, mark) for mark in re.sub(r"[\s\x00-\x1f]+", " ", text))


def latex_of(tables: Iterable[Cells]) -> str:
    return HEADING + "\n".join(map(_table, tables))


def _table(cells: Cells) -> str:
    """It is shrunk only if it is wider than the text."""
    rows = [
        " & ".join(
            rf"\textbf{{{escaped(text)}}}" if best else escaped(text) for text, best, _ in row
        )
        for row in cells.rows
    ]
    alignments = "".join("l" if name in TEXT_COLUMNS else "r" for name in cells.columns)
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{escaped(cells.caption)}}}",
        r"\providecommand{\resizebox}[3]{#3}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        " & ".join(map(escaped, cells.columns)) + r" \\",
        r"\midrule",
        *(row + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
