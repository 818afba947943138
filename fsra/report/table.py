"""A table for the notebook, a CSV file and a LaTeX file. Outside text stays text in all three.

They are written here, not by pandas, so that the same table gives the same bytes in any version.
"""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fsra import paths
from fsra.files import write_text
from fsra.run.metrics import NoNumber
from fsra.run.trace import NO_MATHS

if TYPE_CHECKING:
    import pandas as pd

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
    "×": r"$\times$",
}
_MARKS = {"best": ("<b>{}</b>", r"\textbf{{{}}}"), "second": ("<u>{}</u>", r"\underline{{{}}}")}
_NUMERIC = re.compile(r"[-+~]?\d[\d.,%/± ]*([(\[].*[)\]])?|")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


@dataclass(frozen=True)
class Cell:
    text: str = ""
    mark: str = ""  # "best" or "second"
    note: str = ""  # the letter of a note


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


def as_text(value: Any, decimals: int | None = 2) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:z.{decimals}f}" if isinstance(value, float) and decimals else str(value)


def _csv_cell(value: Any, decimals: int | None = 4) -> str:
    is_formula = isinstance(value, str) and _FORMULA.match(value)
    return f"'{value}" if is_formula else as_text(value, decimals)


@dataclass(frozen=True, repr=False)
class Table:
    """A table that shows itself in Jupyter, and saves itself as CSV and LaTeX.

    Args:
        name: The stem of its files.
        caption: Its title.
        records: The numbers, one mapping for each row of the CSV file.
        columns: The group and the heading of each column that is shown.
        rows: The cells that are shown. A string is the heading of a section.
        notes: Sentences to go under it.
    """

    name: str
    caption: str
    records: Sequence[Mapping[str, Any]]
    columns: Sequence[tuple[str, str]]
    rows: Sequence[Sequence[Cell] | str]
    notes: Sequence[str] = field(default=())

    @classmethod
    def plain(
        cls,
        name: str,
        caption: str,
        records: Iterable[Mapping[str, Any]],
        notes: Sequence[str] = (),
        hide: Sequence[str] = ("data",),
        last: str = "",
    ) -> Table:
        """A table that shows its records as they are. The key `last` is shown at the right."""
        records = list(records)
        keys = sorted((key for key in _keys(records) if key not in hide), key=last.__eq__)
        rows = [[Cell(as_text(record.get(key))) for key in keys] for record in records]
        columns = [("", key[:1].upper() + key[1:].replace("_", " ")) for key in keys]
        return cls(name, caption, records, columns, rows, notes)

    @property
    def frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(list(self.records))

    def _groups(self) -> list[tuple[str, int]]:
        groups = [(name, len(list(own))) for name, own in groupby(g for g, _ in self.columns)]
        return groups if any(name for name, _ in groups) else []

    def _columns(self) -> list[list[str]]:
        rows = [row for row in self.rows if not isinstance(row, str)]
        return [[row[i].text for row in rows] for i in range(len(self.columns))]

    def _numeric(self) -> list[bool]:
        return [
            all(isinstance(text, NoNumber) or _NUMERIC.fullmatch(text) for text in texts)
            for texts in self._columns()
        ]

    def to_csv(self, decimals: int | None = 4) -> str:
        """With None, numbers are not rounded."""
        out, keys = io.StringIO(), _keys(self.records)
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(map(_csv_cell, keys))
        writer.writerows(
            [_csv_cell(record.get(key), decimals) for key in keys] for record in self.records
        )
        return out.getvalue()

    def to_html(self) -> str:
        styles = [
            "text-align:right;white-space:nowrap" if n else "text-align:left"
            for n in self._numeric()
        ]

        def line(tag: str, texts: Iterable[str]) -> str:
            own = styles if tag == "td" else [style.partition(";")[0] for style in styles]
            cells = zip(own, texts, strict=True)
            return "<tr>" + "".join(f'<{tag} style="{s}">{t}</{tag}>' for s, t in cells) + "</tr>"

        def show(cell: Cell) -> str:
            text = (
                _MARKS[cell.mark][0].format(escape(cell.text)) if cell.mark else escape(cell.text)
            )
            return text + (f"<sup>{cell.note}</sup>" if cell.note else "")

        groups = "".join(
            f'<th colspan="{width}" style="text-align:center;'
            f'{"border-bottom:1px solid #888" if name else ""}">{escape(name)}</th>'
            for name, width in self._groups()
        )
        head = (f"<tr>{groups}</tr>" if groups else "") + line(
            "th", (escape(h) for _, h in self.columns)
        )
        body = "\n".join(
            f'<tr><th colspan="{len(styles)}" style="text-align:left">{escape(row)}</th></tr>'
            if isinstance(row, str)
            else line("td", map(show, row))
            for row in self.rows
        )
        notes = "<br>".join(map(escape, self.notes))
        return (
            f"<div {NO_MATHS}><p><b>{escape(self.caption)}</b></p>\n"
            f'<table style="table-layout:auto;margin-left:0"><thead>{head}</thead>\n'
            f"<tbody>{body}</tbody></table>\n"
            f'<p style="font-size:.85em;opacity:.8">{notes}</p></div>'
        )

    def to_latex(self) -> str:
        """A `table` environment. It needs the booktabs and graphicx packages."""

        def show(cell: Cell) -> str:
            text = re.sub(r"^-(?=\d)", "$-$", tex(cell.text))
            text = _MARKS[cell.mark][1].format(text) if cell.mark else text
            return text + (rf"\textsuperscript{{{cell.note}}}" if cell.note else "")

        widths = [max(map(len, texts), default=0) for texts in self._columns()]
        layout = (
            "r" if n else "p{7cm}" if w > 45 else "l"
            for n, w in zip(self._numeric(), widths, strict=True)
        )
        lines, rules, first = [], "", 1
        for name, width in self._groups():
            rules += rf"\cmidrule(lr){{{first}-{first + width - 1}}}" if name else ""
            first += width
        if rules:
            spans = (rf"\multicolumn{{{w}}}{{c}}{{{tex(name)}}}" for name, w in self._groups())
            lines.append(" & ".join(spans) + rf" \\ {rules}")
        lines.append(" & ".join(tex(heading) for _, heading in self.columns) + r" \\")
        for number, row in enumerate(self.rows):
            lines += [r"\midrule"] if isinstance(row, str) or number == 0 else []
            section = rf"\multicolumn{{{len(widths)}}}{{l}}{{\textit{{{tex(str(row))}}}}}"
            lines.append((section if isinstance(row, str) else " & ".join(map(show, row))) + r" \\")
        notes = "".join(f"{tex(note)}\\par\n" for note in self.notes)
        return "\n".join(
            [
                r"\begin{table}[htbp]\centering",
                rf"\caption{{{tex(self.caption)}}}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{''.join(layout)}}}\toprule",
                *lines,
                r"\bottomrule\end{tabular}}",
                rf"\par\smallskip{{\scriptsize\raggedright {notes}}}",
                "\\end{table}\n",
            ]
        )

    def save(self, folder: Path) -> None:
        write_text(folder / f"{paths.slug(self.name)}.csv", self.to_csv())
        write_text(folder / f"{paths.slug(self.name)}.tex", self.to_latex())

    def _repr_html_(self) -> str:
        return self.to_html()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.caption)  # a notebook shows the HTML, and need not store the table twice

    def __repr__(self) -> str:
        head = [heading for _, heading in self.columns]
        widths = [
            max(map(len, [h, *texts])) for h, texts in zip(head, self._columns(), strict=True)
        ]

        def line(texts: Iterable[str]) -> str:
            cells = zip(texts, widths, self._numeric(), strict=True)
            return "  ".join(t.rjust(w) if n else t.ljust(w) for t, w, n in cells).rstrip()

        body = [row if isinstance(row, str) else line(c.text for c in row) for row in self.rows]
        return "\n".join([self.caption, line(head), *body, *self.notes])


def _keys(records: Iterable[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for record in records for key in record))
