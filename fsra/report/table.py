"""A table for the notebook, a CSV file and a LaTeX file. Outside text stays text in all three.

They are written here, not by pandas, so that the same table gives the same bytes in any version.
"""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fsra import paths
from fsra.errors import unknown
from fsra.files import check_ours, write_text
from fsra.report import html, latex
from fsra.report.grid import Cell, Grid
from fsra.run.metrics import NoNumber as NoNumber

if TYPE_CHECKING:
    import pandas as pd

_QUALIFIED = re.compile(r"([-+]?\d[\d.,%]*) (\(.*\)|\[.*\]|± .*)")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def as_text(value: Any, decimals: int | None = 2) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:z.{decimals}f}" if isinstance(value, float) and decimals else str(value)


def heading(key: str) -> str:
    return key[:1].upper() + key[1:].replace("_", " ")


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
        joined: The numbers of columns that join each row's name, to save width.
        unshown: Those of columns that only the plain text shows.
        unprinted: Those of columns that LaTeX leaves out to fit a page, until `only` chooses.
    """

    name: str
    caption: str
    records: Sequence[Mapping[str, Any]]
    columns: Sequence[tuple[str, str]]
    rows: Sequence[Sequence[Cell] | str]
    notes: Sequence[str] = field(default=())
    joined: Sequence[int] = ()
    unshown: Sequence[int] = ()
    unprinted: Sequence[int] = ()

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
        columns = [("", heading(key)) for key in keys]
        return cls(name, caption, records, columns, rows, notes)

    @property
    def frame(self) -> pd.DataFrame:
        """The records as a DataFrame."""
        import pandas as pd

        return pd.DataFrame(list(self.records))

    def to_dicts(self):  # type: ignore[no-untyped-def]
        from fsra.report.tables import finite

        return [*map(finite, self.records)]

    def only(self, *names: str) -> Table:
        """Choose the columns to show, as in `table.only("Printed", "Ours, as released")`.

        Args:
            *names: Headings, or the names of groups of columns. Given both, a column must match
                both. The first column and those outside any group are always kept.

        Returns:
            The narrower table. Its records, and so its CSV file, are unchanged.
        """
        groups = {group for group, _ in self.columns if group}
        headings = {text for _, text in self.columns}
        for name in names:
            if name not in groups | headings:
                raise unknown("column", name, sorted(groups | headings))
        wanted_groups = groups.intersection(names) or groups
        wanted_headings = headings.intersection(names) or headings

        def is_kept(number: int, group: str, heading: str) -> bool:
            if number == 0 or (groups and not group):
                return True
            return heading in wanted_headings and (not group or group in wanted_groups)

        kept = [number for number, column in enumerate(self.columns) if is_kept(number, *column)]
        return replace(
            self,
            columns=[self.columns[number] for number in kept],
            rows=[row if isinstance(row, str) else [row[n] for n in kept] for row in self.rows],
            joined=[kept.index(number) for number in self.joined if number in kept],
            unshown=[kept.index(number) for number in self.unshown if number in kept],
            unprinted=(),
        )

    def _grid(self, for_print: bool) -> Grid:
        """A screen is short of width and a page of height, so only a screen gets second lines."""
        left_out = {*self.joined, *self.unshown, *(self.unprinted if for_print else ())}
        kept = [number for number in range(len(self.columns)) if number not in left_out]

        def laid_out(row: Sequence[Cell]) -> list[Cell]:
            name, *rest = (row[number] for number in kept)
            more = ", ".join(row[number].text for number in self.joined if row[number].text)
            if for_print:
                return [replace(name, text=f"{name.text}, {more}") if more else name, *rest]
            return [replace(name, beneath=more), *map(_in_two_lines, rest)]

        rows = [row if isinstance(row, str) else laid_out(row) for row in self.rows]
        return Grid([self.columns[number] for number in kept], rows)

    def to_csv(self, decimals: int | None = 4) -> str:
        """The records as CSV text, rounded to so many decimals. With None they are not rounded."""
        out = io.StringIO()
        keys = _keys(self.records)
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(map(_csv_cell, keys))
        writer.writerows(
            [_csv_cell(record.get(key), decimals) for key in keys] for record in self.records
        )
        return out.getvalue()

    def to_html(self) -> str:
        """The table as it shows in Jupyter."""
        return html.block(
            self._grid(for_print=False), paths.slug(self.name), self.caption, self.notes
        )

    def to_latex(self) -> str:
        """A float labelled `tab:NAME`. It needs the booktabs and graphicx packages."""
        return latex.environment(
            self._grid(for_print=True), paths.slug(self.name), self.caption, self.notes
        )

    def save(self, folder: Path) -> None:
        """Write NAME.csv and NAME.tex to a folder."""
        stem, values = paths.slug(self.name), self.to_csv()
        csv_file, tex_file = (Path(folder) / f"{stem}.{kind}" for kind in ("csv", "tex"))
        check_ours(tex_file, rf"\label{{tab:{stem}}}".encode())
        if not tex_file.exists():  # otherwise its label vouches for both
            check_ours(csv_file, values.partition("\n")[0].encode())
        write_text(csv_file, values)
        write_text(tex_file, self.to_latex())

    def _repr_html_(self) -> str:
        return self.to_html()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.caption)  # a notebook shows the HTML, and need not store the table twice

    def __repr__(self) -> str:
        grid = Grid(self.columns, self.rows)
        head = [text for _, text in self.columns]
        widths = [max(map(len, [h, *texts])) for h, texts in zip(head, grid.texts, strict=True)]
        numeric = grid.numeric

        def line(texts: Iterable[str]) -> str:
            cells = zip(texts, widths, numeric, strict=True)
            return "  ".join(t.rjust(w) if n else t.ljust(w) for t, w, n in cells).rstrip()

        body = [row if isinstance(row, str) else line(c.text for c in row) for row in self.rows]
        return "\n".join([self.caption, line(head), *body, *self.notes])


def _in_two_lines(cell: Cell) -> Cell:
    """A number with its spread or its interval beneath it, where that takes no width."""
    found = _QUALIFIED.fullmatch(cell.text)
    return replace(cell, text=found[1], beneath=found[2]) if found else cell


def _keys(records: Iterable[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for record in records for key in record))
