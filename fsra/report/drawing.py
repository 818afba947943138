"""A frame of text as plain lines, HTML and LaTeX.

Its columns are pairs of a group and a heading, and its index names each row's section. Every cell
is escaped here. pandas' Styler is not used: it has no sections, and a notebook that is not trusted
drops its style sheet.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby
from typing import TYPE_CHECKING

from fsra.run import NOT_RECORDED
from fsra.run.trace import NO_MATHS

if TYPE_CHECKING:
    import pandas as pd

MATCH = "✓"  # the note of a number that equals the printed one
UNDEFINED = "undefined"
_NUMBER = re.compile(rf"[-+~<]?\d[\d.,%/± ]*([(\[].*[)\]])?|{UNDEFINED}|{NOT_RECORDED}")
_QUALIFIED = re.compile(r"([-+]?\d[\d.,%]*) (\(.*\)|\[.*\]|± .*)")  # with a spread or an interval

_HTML_MARKS = {"": "{}", "best": "<b>{}</b>", "second": "<u>{}</u>"}
_LONG_WORD = re.compile(r"\S{30}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_TABLE = "table-layout:auto;margin:0;font-size:12px;text-align:right"
_GROUP = '<div style="text-align:center;border-bottom:1px solid #888">{}</div>'
_OPAQUE = "position:sticky;background:var(--jp-layout-color0,Canvas)"
_PINNED = f"{_OPAQUE};left:0;z-index:1"  # a row's name, above the numbers that scroll sideways

_TEX_MARKS = {"": "{}", "best": r"\textbf{{{}}}", "second": r"\underline{{{}}}"}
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
_ONE_COLUMN = 55  # the characters of a row that fit one column of a two-column page
_TWO_COLUMNS = 120  # beyond these, long text wraps
# A missing run's words run into the empty cell beside them, and so widen no column.
_BESIDE_A_BLANK = re.compile(rf"(?<=& )({NOT_RECORDED}\S*) & (?= &| \\\\)")


@dataclass(frozen=True)
class Marked:
    """A cell's text, set apart.

    Args:
        text: What it says.
        mark: "best" is bold, and "second" underlined.
        note: The letter of a note, raised.
        more: What follows it: after a comma on a page, and in a second line on a screen.
    """

    text: str
    mark: str = ""
    note: str = ""
    more: str = ""

    def __str__(self) -> str:
        return f"{self.text}, {self.more}" if self.more else self.text


Cell = str | Marked


def _is_numeric(column: Iterable[Cell]) -> bool:
    """Whether a column holds mostly numbers, and so is set to the right."""
    found = [bool(_NUMBER.fullmatch(text)) for text in map(str, column) if text]
    return 2 * sum(found) >= len(found)


def _groups(shown: pd.DataFrame) -> list[tuple[str, int]]:
    """Each group of columns with how many it spans. Empty if no column is in one."""
    spans = [(group, len([*own])) for group, own in groupby(group for group, _ in shown)]
    return spans if any(group for group, _ in spans) else []


def _sections(shown: pd.DataFrame, rows: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    """Each section's title, with its own drawn rows."""
    for title, own in groupby(zip(shown.index, rows, strict=True), lambda pair: pair[0]):
        yield title, [row for _, row in own]


def lines(shown: pd.DataFrame) -> list[str]:
    """The table as lines of plain text."""
    if shown.empty:
        return ["  ".join(heading for _, heading in shown)]
    padded = []  # since pandas would set words to the right too
    for (group, heading), column in zip(shown, shown.to_numpy().T, strict=True):
        texts = [heading, *map(str, column)]
        form = f"{'>' if _is_numeric(column) else '<'}{max(map(len, texts))}"
        padded.append([f"{group} ", *(f"{text:{form}} " for text in texts)])
    groups, headings, *cells = map(list, zip(*padded, strict=True))
    frame = type(shown)(cells, columns=[groups, headings] if _groups(shown) else headings)
    rows = [row.rstrip() for row in frame.to_string(index=False, sparsify=True).split("\n")]
    drawn = rows[: -len(shown)]
    for title, own in _sections(shown, rows[-len(shown) :]):
        drawn += [title, *own] if title else own
    return drawn


def _html_cell(cell: Cell) -> str:
    """A screen is short of width, so a spread or an interval goes beneath its number."""
    cell = cell if isinstance(cell, Marked) else Marked(cell)
    text, more = found.groups() if (found := _QUALIFIED.fullmatch(cell.text)) else (cell.text, "")
    if _LONG_WORD.search(text):
        body = f'<span style="overflow-wrap:anywhere">{escape(text)}</span>'
    else:
        body = _DATE.sub(r'<span style="white-space:nowrap">\g<0></span>', escape(text))
    body = _HTML_MARKS[cell.mark].format(body)
    if cell.note:
        body += f'<sup style="line-height:0">{escape(cell.note)}</sup>'
    if beneath := escape(more).replace(" ", "&nbsp;") or escape(cell.more):
        body += f'<br><span style="font-size:.9em;opacity:.7">{beneath}</span>'
    return body


def _html_row(tag: str, cells: Iterable[str], styles: Sequence[str]) -> str:
    parts = (
        f'<{tag} style="{style}">{cell}</{tag}>' if style else f"<{tag}>{cell}</{tag}>"
        for cell, style in zip(cells, styles, strict=True)
    )
    return f"<tr>{''.join(parts)}</tr>"


def _html_grid(shown: pd.DataFrame) -> str:
    if shown.columns.empty:
        return ""
    cells = shown.to_numpy()
    styles = ["" if _is_numeric(column) else "text-align:left" for column in cells.T]
    styles[0] = f"{_PINNED};{styles[0]}"
    groups = "".join(
        f'<th colspan="{span}">{group and _GROUP.format(escape(group))}</th>'
        for group, span in _groups(shown)
    )
    headings = (escape(heading).replace(" %", "&nbsp;%") for _, heading in shown)
    head = (groups and f"<tr>{groups}</tr>") + _html_row("th", headings, styles)
    drawn = [f'<table style="{_TABLE}"><thead style="{_OPAQUE};top:0;z-index:2">{head}</thead>']
    rows = (_html_row("td", map(_html_cell, row), styles) for row in cells)
    for title, own in _sections(shown, rows):
        text = f'<span style="position:sticky;left:.5em">{escape(title)}</span>'
        above = f'<tr><th colspan="{len(styles)}" style="text-align:left">{text}</th></tr>'
        drawn += [above, *own] if title else own
    return "\n".join([*drawn, "</table>"])


def html(shown: pd.DataFrame, name: str, caption: str, notes: Sequence[str]) -> str:
    """The table in HTML. `name` is the stem of its files, which the report links beside it."""
    return (
        f'<div {NO_MATHS}><p data-table="{escape(name)}"><b>{escape(caption)}</b></p>\n'
        f'<div class="fsra-scroll" style="overflow:auto">{_html_grid(shown)}</div>\n'
        f'<p style="font-size:.85em;opacity:.8">{"<br>".join(map(escape, notes))}</p></div>'
    )


def _tex_char(char: str) -> str:
    if char in _TEX:
        return _TEX[char]
    if char.isascii():
        return char if char.isprintable() else ""
    # pdfLaTeX stops at most other characters, so those are written as their code points.
    return char if "À" <= char <= "ÿ" and char not in "ðÐþÞ" else f"U+{ord(char):04X}"


def _tex(text: str) -> str:
    # Two hyphens, as in a flag, would be set as a dash.
    return re.sub(r"-(?=-)", "-{}", "".join(map(_tex_char, " ".join(text.split()))))


def _tex_cell(cell: Cell) -> str:
    cell = cell if isinstance(cell, Marked) else Marked(cell)
    text = _TEX_MARKS[cell.mark].format(re.sub(r"^-(?=\d)", "$-$", _tex(str(cell))))
    return rf"{text}\textsuperscript{{{_tex(cell.note)}}}" if cell.note else text


def _tex_row(cells: Iterable[Cell]) -> str:
    row = rf"{' & '.join(map(_tex_cell, cells))} \\"
    return _BESIDE_A_BLANK.sub(r"\\multicolumn{2}{l}{\1}", row)


def _tex_rows(shown: pd.DataFrame) -> list[str]:
    if shown.columns.empty:
        return [r"~ \\"]  # a box with no width cannot be scaled
    groups, rules, last = [], "", 0
    for group, span in _groups(shown):
        groups.append(rf"\multicolumn{{{span}}}{{c}}{{{_tex(group)}}}")
        rules += rf"\cmidrule(lr){{{last + 1}-{last + span}}}" if group else ""
        last += span
    drawn = [rf"{' & '.join(groups)} \\ {rules}"] if groups else []
    drawn.append(_tex_row(heading for _, heading in shown))
    for title, own in _sections(shown, map(_tex_row, shown.to_numpy())):
        above = rf"\multicolumn{{{shown.shape[1]}}}{{l}}{{\textit{{{_tex(title)}}}}} \\"
        drawn += [r"\midrule", above, *own] if title else [r"\midrule", *own]
    return drawn


def latex(shown: pd.DataFrame, label: str, caption: str, notes: Sequence[str]) -> str:
    """The table as a LaTeX float, labelled `tab:LABEL`."""
    columns = shown.to_numpy().T
    widths = [max((len(str(cell)) for cell in column), default=0) for column in columns]
    width = sum(max(own, len(text)) + 1 for own, (_, text) in zip(widths, shown, strict=True))
    layout = "".join(
        "r" if _is_numeric(column) else "p{5cm}" if own > 45 and width > _TWO_COLUMNS else "l"
        for column, own in zip(columns, widths, strict=True)
    )
    kind = "table*" if width > _ONE_COLUMN else "table"
    small_print = "".join(f"{_tex(note)}\n" for note in notes)
    return "\n".join(
        [
            rf"\begin{{{kind}}}[tp]\centering",
            rf"\caption{{{_tex(caption)}}}\label{{tab:{label}}}",
            r"\footnotesize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{0.93}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{@{{}}{layout or 'l'}@{{}}}}\toprule",
            *_tex_rows(shown),
            r"\bottomrule\end{tabular}}",
            rf"\par\smallskip{{\scriptsize\raggedright {small_print}\par}}",
            f"\\end{{{kind}}}\n",
        ]
    )
