"""A table in HTML. Styles are inline, since a notebook that is not trusted keeps no others."""

import re
from collections.abc import Sequence
from html import escape

from fsra.report.grid import Cell, Grid
from fsra.run.trace import NO_MATHS

_MARKS = {"": "{}", "best": "<b>{}</b>", "second": "<u>{}</u>"}
_LONG_WORD = re.compile(r"\S{30}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_PAD = "padding:.3em .45em"
_OPAQUE = "background:var(--jp-layout-color0,Canvas)"
# A row's name stays in view while its numbers scroll sideways.
_PINNED = f"position:sticky;left:0;{_OPAQUE}"


def _breakable(text: str) -> str:
    """Escaped text that wraps inside a word too long for any column, and never inside a date."""
    if _LONG_WORD.search(text):
        return f'<span style="overflow-wrap:anywhere">{escape(text)}</span>'
    return _DATE.sub(r'<span style="white-space:nowrap">\g<0></span>', escape(text))


def _cell(cell: Cell) -> str:
    text = _MARKS[cell.mark].format(_breakable(cell.text))
    if cell.note:
        text += f'<sup style="line-height:0">{escape(cell.note)}</sup>'
    if cell.beneath:
        text += f'<br><span style="font-size:.9em;opacity:.7">{escape(cell.beneath)}</span>'
    return text


def _row(tag: str, styles: Sequence[str], contents: Sequence[str]) -> str:
    cells = [f'<{tag} style="{s}">{text}</{tag}>' for s, text in zip(styles, contents, strict=True)]
    return f"<tr>{''.join(cells)}</tr>"


def _groups(grid: Grid) -> str:
    cells = "".join(
        f'<th colspan="{width}" style="{_PAD};text-align:center;'
        f'{"border-bottom:1px solid #888" if name else _PINNED}">{escape(name)}</th>'
        for name, width in grid.groups
    )
    return f"<tr>{cells}</tr>" if cells else ""


def _section(title: str, width: int) -> str:
    pinned = f'<span style="position:sticky;left:.45em">{escape(title)}</span>'
    return f'<tr><th colspan="{width}" style="{_PAD};text-align:left">{pinned}</th></tr>'


def block(grid: Grid, name: str, caption: str, notes: Sequence[str]) -> str:
    """`name` is the stem of the table's files, which the report links beside it."""
    headings = [f"{_PAD};text-align:{'right' if n else 'left'}" for n in grid.numeric]
    if headings:
        headings[0] += f";{_PINNED}"
    cells = [
        f"{style};white-space:nowrap" if numeric else style
        for style, numeric in zip(headings, grid.numeric, strict=True)
    ]
    head = _groups(grid) + _row(
        "th", headings, [escape(heading).replace(" %", "&nbsp;%") for _, heading in grid.columns]
    )
    body = "\n".join(
        _section(row, len(cells)) if isinstance(row, str) else _row("td", cells, [*map(_cell, row)])
        for row in grid.rows
    )
    return (
        f'<div {NO_MATHS}><p data-table="{escape(name)}"><b>{escape(caption)}</b></p>\n'
        '<div class="fsra-scroll" style="overflow:auto">'
        '<table style="table-layout:auto;margin:0;font-size:12px">'
        f'<thead style="position:sticky;top:0;z-index:1;{_OPAQUE}">{head}</thead>\n'
        f"<tbody>{body}</tbody></table></div>\n"
        f'<p style="font-size:.85em;opacity:.8">{"<br>".join(map(escape, notes))}</p></div>'
    )
