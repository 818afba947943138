"""A table in LaTeX. It needs the booktabs and graphicx packages."""

import re
from collections.abc import Sequence
from itertools import pairwise

from fsra.report.grid import MATCH, Cell, Grid
from fsra.run import NOT_RECORDED

_TEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "±": r"$\pm$",
    "−": "-",
    MATCH: r"$\surd$",
    "×": r"$\times$",
}
_MARKS = {"": "{}", "best": r"\textbf{{{}}}", "second": r"\underline{{{}}}"}
_ONE_COLUMN = 55  # the characters of a row that fit one column of a two-column page
_TWO_COLUMNS = 120  # beyond these, long text wraps


def _tex_char(char: str) -> str:
    if char in _TEX:
        return _TEX[char]
    if char.isascii():
        return char if char.isprintable() else ""
    # pdfLaTeX stops at most other characters, so those are written as their code points.
    return char if "À" <= char <= "ÿ" and char not in "ðÐþÞ" else f"U+{ord(char):04X}"


def tex(text: str) -> str:
    # Two hyphens, as in a flag, would be set as a dash.
    return re.sub(r"-(?=-)", "-{}", "".join(map(_tex_char, " ".join(text.split()))))


def _cell(cell: Cell) -> str:
    text = _MARKS[cell.mark].format(re.sub(r"^-(?=\d)", "$-$", tex(cell.text)))
    return rf"{text}\textsuperscript{{{tex(cell.note)}}}" if cell.note else text


def _row(cells: Sequence[Cell]) -> str:
    """A missing run's words run into the empty cell beside them, and so widen no column."""
    parts: list[str] = []
    for before, cell in pairwise([Cell(), *cells]):
        if before.text == NOT_RECORDED and cell == Cell():
            parts[-1] = rf"\multicolumn{{2}}{{l}}{{{parts[-1]}}}"
        else:
            parts.append(_cell(cell))
    return " & ".join(parts) + r" \\"


def _head(grid: Grid) -> list[str]:
    spans, rules = [], []
    first = 1
    for name, width in grid.groups:
        spans.append(rf"\multicolumn{{{width}}}{{c}}{{{tex(name)}}}")
        if name:
            rules.append(rf"\cmidrule(lr){{{first}-{first + width - 1}}}")
        first += width
    headings = " & ".join(tex(heading) for _, heading in grid.columns) + r" \\"
    return [" & ".join(spans) + r" \\ " + "".join(rules), headings] if spans else [headings]


def _body(grid: Grid) -> list[str]:
    lines = []
    for number, row in enumerate(grid.rows):
        if isinstance(row, str) or number == 0:
            lines.append(r"\midrule")
        if isinstance(row, str):
            lines.append(rf"\multicolumn{{{len(grid.columns)}}}{{l}}{{\textit{{{tex(row)}}}}} \\")
        else:
            lines.append(_row(row))
    return lines


def environment(grid: Grid, label: str, caption: str, notes: Sequence[str]) -> str:
    """A wide table spans both columns of a page, and is scaled down only if it still overflows."""
    widths = [max(map(len, texts), default=0) for texts in grid.texts]
    headed = [
        max(width, len(heading)) + 1
        for width, (_, heading) in zip(widths, grid.columns, strict=True)
    ]
    layout = ""
    for numeric, width in zip(grid.numeric, widths, strict=True):
        if numeric:
            layout += "r"
        else:
            layout += "p{5cm}" if width > 45 and sum(headed) > _TWO_COLUMNS else "l"
    kind = "table*" if sum(headed) > _ONE_COLUMN else "table"
    small_print = "".join(f"{tex(note)}\n" for note in notes)
    return "\n".join(
        [
            rf"\begin{{{kind}}}[tp]\centering",
            rf"\caption{{{tex(caption)}}}\label{{tab:{label}}}",
            r"\footnotesize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{0.93}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{@{{}}{layout or 'l'}@{{}}}}\toprule",
            *_head(grid),
            *_body(grid),
            r"\bottomrule\end{tabular}}",
            rf"\par\smallskip{{\scriptsize\raggedright {small_print}\par}}",
            f"\\end{{{kind}}}\n",
        ]
    )
