"""A table: a DataFrame with a name, a caption and notes, as text, HTML, LaTeX and CSV.

Text from users and models stays text in each, and the same table always gives the same bytes.
pandas' Styler is not used: it has no sections, and a notebook that is not trusted drops its styles.
"""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from html import escape
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fsra import paths
from fsra.errors import InputError, unknown
from fsra.files import check_ours, write_text
from fsra.run import NOT_RECORDED
from fsra.run.trace import NO_MATHS, as_text

if TYPE_CHECKING:
    import pandas as pd

Heading = str | tuple[str, str]  # or a group and the heading under it
MATCH = "✓"  # the note of a number that equals the printed one
SYNTHETIC, UNDEFINED = "synthetic data", "undefined"
_NUMBER = re.compile(rf"[-+~<]?\d[\d.,%/± ]*([(\[].*[)\]])?|{UNDEFINED}|{NOT_RECORDED}")


@dataclass(frozen=True)
class Marked:
    """A cell's text, set apart."""

    text: str
    mark: str = ""  # "best" is bold, and "second" underlined
    note: str = ""  # the letter of a note, which is raised
    more: str = ""  # follows after a comma on a page, and in a second line on a screen

    def __str__(self) -> str:
        return f"{self.text}, {self.more}" if self.more else self.text


class Table:
    """A table that shows itself in Jupyter, and saves itself as CSV and LaTeX.

    The keyword arguments from `columns` on choose what is shown. The CSV file always holds the
    whole frame.

    Args:
        name: The stem of its files.
        caption: Its title.
        frame: A DataFrame, or one mapping for each row. In a mapping, None is shown as a blank
            and NaN as "undefined". An index is kept, unless it only numbers the rows.
        notes: Sentences to go under it.
        data: What it was computed from, for a first column "data" that is not shown. Where that
            column says "synthetic", so does the caption.
        columns: Those to show, or each one's heading, or its group and heading. By default, all.
        hide: Those to leave out of that default.
        drop_empty: Whether to leave out a column that is blank, or that the frame lacks.
        rows: For each row, whether to show it.
        sections: A column whose values head groups of rows.
        formats: A column's format, such as ".3f". The default is two decimals. "interval" adds
            the columns NAME_low and NAME_high, in brackets, and "p" is for a p-value.
        shown: Text to show in place of all that, from `sectioned`.
        screen_only: Headings that LaTeX leaves out to fit a page, until `only` chooses.
    """

    def __init__(
        self,
        name: str,
        caption: str,
        frame: pd.DataFrame | Iterable[Mapping[str, Any]],
        notes: Iterable[str] = (),
        *,
        data: str = "",
        columns: Sequence[str] | Mapping[str, Heading] | None = None,
        hide: Collection[str] = (),
        drop_empty: bool = False,
        rows: Iterable[bool] | None = None,
        sections: str = "",
        formats: Mapping[str, str] | None = None,
        shown: pd.DataFrame | None = None,
        screen_only: Collection[str] = (),
    ) -> None:
        records, headings = _records(frame)
        if shown is None:
            if columns is None:
                columns = [key for key in headings if key not in ("data", sections, *hide)]
            if not isinstance(columns, Mapping):
                columns = {key: headings.get(key) or heading(key) for key in columns}
            for key in filter(None, (*columns, *(formats or ()), sections)):
                if records and key not in headings and not drop_empty:
                    raise unknown("column", key, headings)
            parts: dict[str, list[list[str]]] = {}
            for record in records if rows is None else np.array(records)[[*rows]]:
                cells = [_formatted(record, key, (formats or {}).get(key)) for key in columns]
                parts.setdefault(_text(record.get(sections)), []).append(cells)
            shown = sectioned(parts, columns.values())
        self.shown = shown.loc[:, (shown != "").any().to_numpy()] if drop_empty else shown
        first = {"data": data} if data else {}
        self._keys, self._records = [*(first | headings)], [first | own for own in records]
        sources = [data, *(record.get("data") for record in records)]
        self.name, self.caption = name, titled(caption, "synthetic" in sources)
        self.notes, self._screen_only = list(notes), screen_only

    @property
    def frame(self) -> pd.DataFrame:
        """All of its values, as in the CSV file but not rounded."""
        import pandas as pd

        return pd.DataFrame(self._records, columns=self._keys)

    def only(self, *names: str) -> Table:
        """Choose the columns to show, as in `table.only("Printed", "Ours, as released")`.

        Args:
            *names: Headings, or the names of groups of columns. Given both, a column must match
                both. The first column and those outside any group are always kept.

        Returns:
            The narrower table. Its frame, and so its CSV file, is unchanged.
        """
        group, text = (self.shown.columns.get_level_values(level) for level in (0, 1))
        if strangers := {*names} - (known := {*group, *text} - {""}):
            raise unknown("column", min(strangers), sorted(known))
        in_group, has_heading = group.isin(names), text.isin(names)
        kept = (in_group | ~in_group.any()) & (has_heading | ~has_heading.any())
        kept |= (group == "") & any(group)
        kept[:1] = True
        narrower = copy(self)
        narrower.shown, narrower._screen_only = self.shown.loc[:, kept], ()
        return narrower

    def retitled(self, name: str = "", caption: str = "", notes: Iterable[str] = ()) -> Table:
        """A copy under another name or caption, with more notes before its own."""
        other = copy(self)
        other.name, other.notes = name or self.name, [*notes, *self.notes]
        other.caption = titled(caption or self.caption, SYNTHETIC in self.caption)
        return other

    @property
    def records(self) -> list[dict[str, Any]]:
        """A mapping for each row, for JSON: a number that is not finite is None."""
        return [*map(finite, self._records)]

    def to_csv(self) -> str:
        """The frame as CSV text, with four decimals."""
        file = io.StringIO()
        rows = (map(_csv_cell, record.values(), record) for record in self._records)
        csv.writer(file, lineterminator="\n").writerows([map(as_text, self._keys), *rows])
        return file.getvalue()

    def to_html(self) -> str:
        """The table as it shows in Jupyter. The report finds its files by `data-table`."""
        caption, notes = escape(self.caption), "<br>".join(map(escape, self.notes))
        return (
            f'<div {NO_MATHS}><p data-table="{paths.slug(self.name)}"><b>{caption}</b></p>\n'
            f'<div class="fsra-scroll" style="overflow:auto">{_html_table(self.shown)}</div>\n'
            f'<p style="font-size:.85em;opacity:.8">{notes}</p></div>'
        )

    def to_latex(self) -> str:
        """A float labelled `tab:NAME`, which needs the booktabs and graphicx packages.

        A wide one spans both columns of a page, and is scaled down only if it still overflows.
        """
        printed = self.shown.loc[:, [text not in self._screen_only for _, text in self.shown]]
        return _tex_float(printed, paths.slug(self.name), self.caption, self.notes)

    def save(self, folder: Path) -> None:
        """Write NAME.csv and NAME.tex to a folder."""
        stem, values = paths.slug(self.name), self.to_csv()
        csv_file, tex_file = (Path(folder) / f"{stem}.{kind}" for kind in ("csv", "tex"))
        check_ours(tex_file, rf"\label{{tab:{stem}}}".encode())
        if not tex_file.exists():  # otherwise its label vouches for both
            check_ours(csv_file, values.partition("\n")[0].encode())
        write_text(csv_file, values)
        write_text(tex_file, self.to_latex())

    _repr_html_ = to_html

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.caption)  # a notebook shows the HTML, and need not store the table twice

    def __repr__(self) -> str:
        return "\n".join([self.caption, *_text_lines(self.shown), *self.notes])


def sectioned(parts: Mapping[str, Sequence[Any]], headings: Iterable[Heading]) -> pd.DataFrame:
    """What a `Table` shows, from each section's rows of text and each column's heading."""
    import pandas as pd

    titles = [title for title, rows in parts.items() for _ in rows]
    cells = [row for rows in parts.values() for row in rows]
    pairs = [("", own) if isinstance(own, str) else own for own in headings]
    return pd.DataFrame(cells, titles, pd.MultiIndex.from_tuples(pairs, names=[None] * 2), object)


def heading(key: str) -> str:
    """A column's name as words: "total_return" gives "Total return"."""
    return key[:1].upper() + key[1:].replace("_", " ")


def titled(title: str, is_synthetic: bool) -> str:
    """A title that says so, once, if its data is invented."""
    return f"{title} ({SYNTHETIC})" if is_synthetic and SYNTHETIC not in title else title


def p_text(p: float) -> str:
    """A p-value in three decimals, and never as zero."""
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def finite(values: Mapping[str, Any]) -> dict[str, Any]:
    """The same values with None for NaN and infinity, which JSON lacks."""
    return {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in values.items()
    }


def _records(given: Any) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Rows of Python's own values, so that a count stays whole, and the heading of each key."""
    import pandas as pd

    def plain(value: Any) -> Any:
        if isinstance(value, pd.Timestamp) and value == value.normalize():
            return value.date()
        if value is pd.NA or value is pd.NaT:
            return None
        return value.item() if isinstance(value, np.generic) else value

    if not isinstance(given, pd.DataFrame | pd.Series):
        rows = list(given)
        keys = dict.fromkeys(key for row in rows for key in row)
        return [{k: plain(row.get(k)) for k in keys} for row in rows], {k: heading(k) for k in keys}
    frame = pd.DataFrame(given)
    is_count = frame.index.names == [None] and (frame.index.dtype.kind == "i" or frame.empty)
    frame = frame.reset_index(drop=is_count, allow_duplicates=True)
    headings = {}
    for column in frame.columns:
        parts = [str(p) for p in (column if isinstance(column, tuple) else [column]) if p != ""]
        *group, last = map(heading, parts or [""])
        headings["_".join(parts)] = (", ".join(group), last)
    if len(headings) < frame.shape[1]:
        raise InputError("Two columns of this DataFrame have the same name. Rename one.")
    cells = np.where(frame.isna(), np.array(None), frame.astype(object))
    return [dict(zip(headings, map(plain, row), strict=True)) for row in cells], headings


def _text(value: Any, form: str = "z.2f") -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return UNDEFINED if math.isnan(value) else format(value, form)
    return "" if value is None else str(value)


def _formatted(record: Mapping[str, Any], key: str, form: str | None) -> str:
    value, low, high = (record.get(key + end) for end in ("", "_low", "_high"))
    if form == "interval":
        is_known = low is not None and math.isfinite(low)
        return _text(value) + (f" [{low:z.2f}, {high:z.2f}]" if is_known else "")
    if form and isinstance(value, int | float) and value == value:
        return p_text(value) if form == "p" else format(value, form)
    return _text(value)


def _csv_cell(value: Any, key: str) -> str:
    if isinstance(value, str):
        return as_text(value)
    if isinstance(value, float) and f"_{key}".endswith("_p") and 0 < value < 1e-4:
        return f"{value:.1e}"
    return _text(value, "z.4f") if value == value else ""


def _is_numeric(column: Iterable[object]) -> bool:
    """Whether a column holds mostly numbers, and so is set to the right."""
    found = [bool(_NUMBER.fullmatch(text)) for text in map(str, column) if text]
    return 2 * sum(found) >= len(found)


def _groups(shown: pd.DataFrame) -> list[tuple[str, int]]:
    """Each group of columns with how many it spans. Empty if no column is in one."""
    spans = [(group, len([*own])) for group, own in groupby(group for group, _ in shown)]
    return spans if any(group for group, _ in spans) else []


def _sections(shown: pd.DataFrame, rows: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    """Each section's title, with its own drawn rows."""
    for title, own in groupby(zip(shown.index, rows, strict=False), lambda pair: pair[0]):
        yield title, [row for _, row in own]


def _text_lines(shown: pd.DataFrame) -> Iterator[str]:
    columns, last = [], ""
    for (group, text), cells in zip(shown, shown.to_numpy().T, strict=True):
        above, last = "" if group == last else group, group
        texts = [" ".join(str(cell).split()) for cell in (text, *cells)]
        width, pad = max(map(len, [above, *texts])), str.rjust if _is_numeric(cells) else str.ljust
        columns.append([above.ljust(width), *(pad(own, width) for own in texts)])
    lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    yield from filter(None, lines[:2])
    for title, rows in _sections(shown, lines[2:]):
        yield from [title, *rows] if title else rows


_QUALIFIED = re.compile(r"([-+]?\d[\d.,%]*) (\(.*\)|\[.*\]|± .*)")  # with a spread or an interval
_TABLE = "table-layout:auto;margin:0;font-size:12px;text-align:right"
_GROUP = '<div style="text-align:center;border-bottom:1px solid #888">{}</div>'
_OPAQUE = "position:sticky;background:var(--jp-layout-color0,Canvas)"


def _html_cell(given: str | Marked) -> str:
    """A screen is short of width, so a spread or an interval goes beneath its number."""
    cell = given if isinstance(given, Marked) else Marked(given)
    text, more = found.groups() if (found := _QUALIFIED.fullmatch(cell.text)) else (cell.text, "")
    body = re.sub(
        r"\d{4}-\d\d-\d\d", r'<span style="white-space:nowrap">\g<0></span>', escape(text)
    )
    if re.search(r"\S{30}", text):
        body = f'<span style="overflow-wrap:anywhere">{escape(text)}</span>'
    body = {"best": f"<b>{body}</b>", "second": f"<u>{body}</u>"}.get(cell.mark, body)
    if cell.note:
        body += f'<sup style="line-height:0">{escape(cell.note)}</sup>'
    if beneath := escape(more).replace(" ", "&nbsp;") or escape(cell.more):
        body += f'<br><span style="font-size:.9em;opacity:.7">{beneath}</span>'
    return body


def _html_table(shown: pd.DataFrame) -> str:
    """The headings and each row's name stay in place, above the numbers that scroll."""
    if shown.columns.empty:
        return ""
    styles = ["" if _is_numeric(column) else "text-align:left" for column in shown.to_numpy().T]
    styles[0] = f"{_OPAQUE};left:0;z-index:1;{styles[0]}"
    attributes = [style and f' style="{style}"' for style in styles]

    def row(tag: str, cells: Iterable[str]) -> str:
        pairs = zip(attributes, cells, strict=True)
        return f"<tr>{''.join(f'<{tag}{style}>{cell}</{tag}>' for style, cell in pairs)}</tr>"

    groups = "".join(
        f'<th colspan="{span}">{group and _GROUP.format(escape(group))}</th>'
        for group, span in _groups(shown)
    )
    headings = row("th", (escape(text).replace(" %", "&nbsp;%") for _, text in shown))
    head = (groups and f"<tr>{groups}</tr>") + headings
    lines = [f'<table style="{_TABLE}"><thead style="{_OPAQUE};top:0;z-index:2">{head}</thead>']
    for title, own in _sections(shown, (row("td", map(_html_cell, r)) for r in shown.to_numpy())):
        text = f'<span style="position:sticky;left:.5em">{escape(title)}</span>'
        above = f'<tr><th colspan="{len(styles)}" style="text-align:left">{text}</th></tr>'
        lines += [above, *own] if title else own
    return "\n".join([*lines, "</table>"])


_TEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': "''"},
    **{"±": r"$\pm$", "−": "-", MATCH: r"$\surd$", "×": r"$\times$"},
}
_ONE_COLUMN = 55  # the characters of a row that fit one column of a two-column page
_TWO_COLUMNS = 120  # beyond these, long text wraps


def _tex(text: str) -> str:
    """pdfLaTeX stops at most letters beyond Latin-1, so those are written as their code points."""
    text = re.sub(r"[\0-\x1f\x7f]", "", " ".join(text.split())).translate(str.maketrans(_TEX))
    text = re.sub(r"[^ -~À-ÿ]|[ðÐþÞ]", lambda char: f"U+{ord(char[0]):04X}", text)
    return re.sub(r"-(?=-)", "-{}", text)  # two hyphens, as in a flag, would be set as a dash


def _tex_cell(given: str | Marked) -> str:
    cell = given if isinstance(given, Marked) else Marked(given)
    text = re.sub(r"^-(?=\d)", "$-$", _tex(str(cell)))
    text = {"best": rf"\textbf{{{text}}}", "second": rf"\underline{{{text}}}"}.get(cell.mark, text)
    return rf"{text}\textsuperscript{{{_tex(cell.note)}}}" if cell.note else text


def _tex_rows(shown: pd.DataFrame) -> list[str]:
    def row(cells: Iterable[str | Marked]) -> str:
        return rf"{' & '.join(map(_tex_cell, cells))} \\"

    if shown.columns.empty:
        return [r"~ \\"]  # a box with no width cannot be scaled
    groups, rules, last = [], "", 0
    for group, span in _groups(shown):
        groups.append(rf"\multicolumn{{{span}}}{{c}}{{{_tex(group)}}}")
        rules += rf"\cmidrule(lr){{{last + 1}-{last + span}}}" if group else ""
        last += span
    lines = [rf"{' & '.join(groups)} \\ {rules}"] if groups else []
    lines.append(row(text for _, text in shown))
    for title, own in _sections(shown, map(row, shown.to_numpy())):
        above = rf"\multicolumn{{{shown.shape[1]}}}{{l}}{{\textit{{{_tex(title)}}}}} \\"
        lines += [r"\midrule", above, *own] if title else [r"\midrule", *own]
    return lines


def _tex_float(shown: pd.DataFrame, label: str, caption: str, notes: Sequence[str]) -> str:
    columns = shown.to_numpy().T
    widths = [max((len(str(cell)) for cell in column), default=0) for column in columns]
    width = sum(max(own, len(text)) + 1 for own, (_, text) in zip(widths, shown, strict=True))
    layout = "".join(
        "r" if _is_numeric(column) else "p{5cm}" if own > 45 and width > _TWO_COLUMNS else "l"
        for column, own in zip(columns, widths, strict=True)
    )
    kind = "table*" if width > _ONE_COLUMN else "table"
    small_print = "".join(f"{_tex(note)}\n" for note in notes)
    lines = [
        rf"\begin{{{kind}}}[tp]\centering",
        rf"\caption{{{_tex(caption)}}}\label{{tab:{label}}}",
        r"\footnotesize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{0.93}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{@{{}}{layout or 'l'}@{{}}}}\toprule",
        *_tex_rows(shown),
        r"\bottomrule\end{tabular}}",
        rf"\par\smallskip{{\scriptsize\raggedright {small_print}\par}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"
