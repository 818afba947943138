"""A frame of text as plain lines, HTML and LaTeX.

Its columns are pairs of a group and a heading, and its index names each row's section. Every cell
is escaped here, and then pandas draws the grid. Styles in HTML are inline, since a notebook that
is not trusted drops the style sheet that Styler would write.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any

from fsra.run import NOT_RECORDED
from fsra.run.trace import NO_MATHS

if TYPE_CHECKING:
    import pandas as pd

MATCH = "✓"  # the note of a number that equals the printed one
UNDEFINED = "undefined"
_NUMBER = re.compile(rf"[-+~<]?\d[\d.,%/± ]*([(\[].*[)\]])?|{UNDEFINED}|{NOT_RECORDED}")
_QUALIFIED = re.compile(r"([-+]?\d[\d.,%]*) (\(.*\)|\[.*\]|± .*)")  # with a spread or an interval

_STYLER = {  # pandas' defaults, which a user may have changed
    "display.multi_sparse": True,
    "styler.render.max_rows": None,
    "styler.render.max_columns": None,
    "styler.format.escape": None,
    "styler.format.formatter": None,
    "styler.latex.environment": None,
}

_HTML_MARKS = {"": "{}", "best": "<b>{}</b>", "second": "<u>{}</u>"}
_LONG_WORD = re.compile(r"\S{30}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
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


def mapped(frame: pd.DataFrame, change: Callable[[Any], Any]) -> pd.DataFrame:
    """Like `frame.map`, which would turn a count beside a blank into a float."""
    cells = [[*map(change, row)] for row in frame.astype(object).to_numpy()]
    return type(frame)(cells, frame.index, frame.columns, dtype=object)


def _columns(shown: pd.DataFrame) -> list[list[str]]:
    return [[*map(str, column)] for column in shown.to_numpy().T]


def _is_numeric(texts: Sequence[str]) -> bool:
    """Whether a column holds mostly numbers, and so is set to the right."""
    found = [bool(_NUMBER.fullmatch(text)) for text in texts if text]
    return 2 * sum(found) >= len(found)


def _relabelled(
    shown: pd.DataFrame,
    columns: Sequence[Sequence[str]],
    groups: Sequence[str],
    headings: Sequence[str],
) -> pd.DataFrame:
    """The frame that pandas draws. It has a row of groups only if some column is in one."""
    cells = list(zip(*columns, strict=True))
    labels = [groups, headings] if any(group for group, _ in shown) else headings
    return type(shown)(cells, columns=labels, dtype=object)


def _styled(frame: pd.DataFrame, form: str, **options: Any) -> str:
    """Styler's `to_html` or `to_latex` of the whole frame, whatever options the user has set."""
    import pandas as pd

    with pd.option_context(*chain(*_STYLER.items()), "styler.render.max_elements", frame.size + 1):
        styler = frame.style.hide()
        return str(getattr(styler, f"to_{form}")(sparse_columns=True, **options))


def _with_sections(
    shown: pd.DataFrame, rows: Sequence[str], section: Callable[[str], str]
) -> Iterator[str]:
    """Drawn rows, those of the headings first, with each section's title above its own."""
    first = len(rows) - len(shown)
    yield from rows[:first]
    for title, own in groupby(zip(shown.index, rows[first:], strict=True), lambda pair: pair[0]):
        yield from [section(title)] if title else []
        yield from (row for _, row in own)


def lines(shown: pd.DataFrame) -> list[str]:
    """The table as lines of plain text."""
    if shown.empty:
        return ["  ".join(text for _, text in shown)]
    padded = []
    for (_, heading), texts in zip(shown, _columns(shown), strict=True):
        align, width = ">" if _is_numeric(texts) else "<", max(map(len, [heading, *texts]))
        padded.append([f"{text:{align}{width}} " for text in (heading, *texts)])
    groups = [f"{group} " for group, _ in shown]
    frame = _relabelled(shown, [own[1:] for own in padded], groups, [own[0] for own in padded])
    rows = [row.rstrip() for row in frame.to_string(index=False, sparsify=True).split("\n")]
    return list(_with_sections(shown, rows, str))


def _html_cell(cell: str | Marked, is_numeric: bool) -> str:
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
    return body if is_numeric else _aligned(body)


def _aligned(body: str, style: str = "text-align:left") -> str:
    return body and f'<div style="{style}">{body}</div>'


def html(shown: pd.DataFrame, name: str, caption: str, notes: Sequence[str]) -> str:
    """The table in HTML. `name` is the stem of its files, which the report links beside it."""
    return (
        f'<div {NO_MATHS}><p data-table="{escape(name)}"><b>{escape(caption)}</b></p>\n'
        f'<div class="fsra-scroll" style="overflow:auto">{_html_grid(shown)}</div>\n'
        f'<p style="font-size:.85em;opacity:.8">{"<br>".join(map(escape, notes))}</p></div>'
    )


def _html_grid(shown: pd.DataFrame) -> str:
    if shown.columns.empty:
        return ""
    cells, groups, headings = [], [], []
    for (group, heading), column in shown.items():
        is_numeric = _is_numeric([*map(str, column)])
        cells.append([_html_cell(cell, is_numeric) for cell in column])
        groups.append(_aligned(escape(group), "text-align:center;border-bottom:1px solid #888"))
        heading = escape(heading).replace(" %", "&nbsp;%")
        headings.append(heading if is_numeric else _aligned(heading))
    frame = _relabelled(shown, cells, groups, headings)
    drawn = re.sub(r"\s*\n\s*(?=<)| (?=>)", "", _styled(frame, "html", exclude_styles=True))
    drawn = re.sub(r"<tr><t[dh]", rf'\g<0> style="{_PINNED}"', drawn)

    def section(title: str) -> str:
        text = f'<span style="position:sticky;left:.5em">{escape(title)}</span>'
        return f'<tr><th colspan="{shown.shape[1]}" style="text-align:left">{text}</th></tr>'

    start, *rows = re.split(r"(?=<tr>)", drawn)
    start = start.replace("<thead", f'<thead style="{_OPAQUE};top:0;z-index:2"').replace(
        "<table", '<table style="table-layout:auto;margin:0;font-size:12px;text-align:right"'
    )
    return "\n".join([start, *_with_sections(shown, rows, section)]).strip()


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


def _tex_cell(cell: str | Marked) -> str:
    cell = cell if isinstance(cell, Marked) else Marked(cell)
    text = _TEX_MARKS[cell.mark].format(re.sub(r"^-(?=\d)", "$-$", _tex(str(cell))))
    return rf"{text}\textsuperscript{{{_tex(cell.note)}}}" if cell.note else text


def latex(shown: pd.DataFrame, label: str, caption: str, notes: Sequence[str]) -> str:
    """The table as a LaTeX float, labelled `tab:LABEL`."""
    columns = _columns(shown)
    widths = [max(map(len, texts), default=0) for texts in columns]
    width = sum(max(own, len(text)) + 1 for own, (_, text) in zip(widths, shown, strict=True))
    layout = "".join(
        "r" if _is_numeric(texts) else "p{5cm}" if own > 45 and width > _TWO_COLUMNS else "l"
        for texts, own in zip(columns, widths, strict=True)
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


def _tex_rows(shown: pd.DataFrame) -> list[str]:
    if shown.columns.empty:
        return [r"~ \\"]  # a box with no width cannot be scaled
    cells = [[*map(_tex_cell, column)] for column in shown.to_numpy().T]
    groups, headings = ([_tex(own[level]) for own in shown] for level in (0, 1))
    frame = _relabelled(shown, cells, groups, headings)
    drawn = _styled(frame, "latex", multicol_align="c")
    rows = [_BESIDE_A_BLANK.sub(r"\\multicolumn{2}{l}{\1}", row) for row in drawn.split("\n")]
    rows = [row for row in rows if row.endswith(r"\\")]
    for group, own in groupby(enumerate(groups, start=1), lambda pair: pair[1]):
        numbers = [number for number, _ in own]
        rows[0] += rf" \cmidrule(lr){{{numbers[0]}-{numbers[-1]}}}" if group else ""
    if len(shown) and not shown.index[0]:
        rows[-len(shown) - 1] += r" \midrule"

    def section(title: str) -> str:
        return rf"\midrule\multicolumn{{{shown.shape[1]}}}{{l}}{{\textit{{{_tex(title)}}}}} \\"

    return list(_with_sections(shown, rows, section))
