"""A table: a DataFrame with a name, a caption and notes, as text, HTML, LaTeX and CSV.

Text from users and models stays text in each, and the same table always gives the same bytes.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fsra import paths
from fsra.errors import InputError, unknown
from fsra.files import check_ours, write_text
from fsra.report import drawing
from fsra.run.trace import as_text

if TYPE_CHECKING:
    import pandas as pd

Heading = str | tuple[str, str]  # or a group and the heading under it
SYNTHETIC = "synthetic data"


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
        shown: Text to show in place of all that, such as a pivot. Its columns are pairs of a
            group and a heading, and its index names each row's section.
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
        values, headings = _flattened(frame)
        if shown is None:
            if columns is None:
                columns = [key for key in headings if key not in ("data", sections, *hide)]
            for key in filter(None, (*columns, *(formats or ()), sections)):
                if len(values) and key not in headings and not drop_empty:
                    raise unknown("column", key, headings)
            if not isinstance(columns, Mapping):
                columns = {key: headings.get(key) or heading(key) for key in columns}
            chosen = values if rows is None else values.loc[list(rows)]
            shown = _laid_out(chosen, columns, sections, formats or {})
        if drop_empty:
            shown = shown.loc[:, (shown != "").any().to_numpy()]
        if data:
            values.insert(0, "data", values.pop("data") if "data" in values else data)
        caption = titled(caption, "synthetic" in [data, *values.get("data", ())])
        self.name, self.caption, self.notes, self.shown = name, caption, list(notes), shown
        self._values, self._screen_only = values, screen_only

    @property
    def frame(self) -> pd.DataFrame:
        """All of its values, as in the CSV file but not rounded."""
        import pandas as pd

        return pd.DataFrame(self._values.to_dict("list")) if len(self._values) else self._values

    def only(self, *names: str) -> Table:
        """Choose the columns to show, as in `table.only("Printed", "Ours, as released")`.

        Args:
            *names: Headings, or the names of groups of columns. Given both, a column must match
                both. The first column and those outside any group are always kept.

        Returns:
            The narrower table. Its frame, and so its CSV file, is unchanged.
        """
        groups = {group for group, _ in self.shown if group}
        headings = {text for _, text in self.shown}
        for name in names:
            if name not in groups | headings:
                raise unknown("column", name, sorted(groups | headings))
        wanted_groups = groups.intersection(names) or groups
        wanted_headings = headings.intersection(names) or headings

        def is_kept(number: int, group: str, text: str) -> bool:
            if number == 0 or (groups and not group):
                return True
            return text in wanted_headings and (not group or group in wanted_groups)

        narrower = copy(self)
        narrower.shown = self.shown.loc[:, [is_kept(n, *own) for n, own in enumerate(self.shown)]]
        narrower._screen_only = ()
        return narrower

    def retitled(self, name: str = "", caption: str = "", notes: Iterable[str] = ()) -> Table:
        """A copy under another name or caption, with more notes before its own."""
        other = copy(self)
        other.name, other.notes = name or self.name, [*notes, *self.notes]
        other.caption = titled(caption or self.caption, SYNTHETIC in self.caption)
        return other

    def to_dicts(self) -> list[dict[str, Any]]:
        """A mapping for each row, for JSON: a number that is not finite is None."""
        return [finite(row) for row in self._values.to_dict("records")]

    def to_csv(self, decimals: int | None = 4) -> str:
        """The frame as CSV text, rounded to so many decimals. With None it is not rounded."""
        import pandas as pd

        def cell(value: Any, key: str = "") -> str:
            if isinstance(value, str):
                return as_text(value)
            is_p = isinstance(value, float) and (key == "p" or key.endswith("_p"))
            if is_p and decimals and 0 < value < 10**-decimals:
                return f"{value:.1e}"
            return "" if value != value else _text(value, f"z.{decimals}f" if decimals else "")

        keys = list(self._values)
        cells = [[*map(cell, row, keys)] for row in self._values.to_numpy()]
        frame = pd.DataFrame(cells, columns=[*map(cell, keys)], dtype=object)
        return frame.to_csv(index=False, lineterminator="\n")

    def to_html(self) -> str:
        """The table as it shows in Jupyter."""
        return drawing.html(self.shown, paths.slug(self.name), self.caption, self.notes)

    def to_latex(self) -> str:
        """A float labelled `tab:NAME`, which needs the booktabs and graphicx packages.

        A wide one spans both columns of a page, and is scaled down only if it still overflows.
        """
        printed = self.shown.loc[:, [text not in self._screen_only for _, text in self.shown]]
        return drawing.latex(printed, paths.slug(self.name), self.caption, self.notes)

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
        return "\n".join([self.caption, *drawing.lines(self.shown), *self.notes])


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


def _flattened(given: Any) -> tuple[pd.DataFrame, dict[str, Heading]]:
    """Python's own values under plain keys, so that a count stays whole, and each key's heading."""
    import pandas as pd

    if not isinstance(given, pd.DataFrame | pd.Series):
        rows = list(given)
        keys = list(dict.fromkeys(key for row in rows for key in row))
        cells = [[_plain(row.get(key)) for key in keys] for row in rows]
        return pd.DataFrame(cells, columns=keys, dtype=object), {key: heading(key) for key in keys}
    frame = pd.DataFrame(given)
    is_count = frame.index.names == [None] and (frame.index.dtype.kind == "i" or frame.empty)
    frame = frame.reset_index(drop=is_count)
    headings: dict[str, Heading] = {}
    for column in frame.columns:
        parts = [str(p) for p in (column if isinstance(column, tuple) else [column]) if p != ""]
        *group, last = map(heading, parts or [""])
        headings["_".join(parts)] = (", ".join(group), last)
    if len(headings) < frame.shape[1]:
        raise InputError("Two columns of this DataFrame have the same name. Rename one.")

    def value(own: Any) -> Any:
        if pd.isna(own) is True:
            return None
        is_day = isinstance(own, pd.Timestamp) and own == own.normalize()
        return own.date() if is_day else _plain(own)

    cells = [[*map(value, row)] for row in frame.astype(object).to_numpy()]
    return pd.DataFrame(cells, columns=list(headings), dtype=object), headings


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _text(value: Any, form: str = "z.2f") -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return drawing.UNDEFINED if math.isnan(value) else format(value, form)
    return "" if value is None else str(value)


def _laid_out(
    values: pd.DataFrame, columns: Mapping[str, Heading], sections: str, formats: Mapping[str, str]
) -> pd.DataFrame:
    """The text of the chosen columns, with the rows of each section together."""

    def cell(row: Mapping[str, Any], key: str) -> str:
        value: Any = row.get(key)
        form = formats.get(key)
        if form == "interval":
            low, high = row.get(f"{key}_low"), row.get(f"{key}_high")
            is_known = low is not None and math.isfinite(low)
            return _text(value) + (f" [{low:z.2f}, {high:z.2f}]" if is_known else "")
        is_number = isinstance(value, int | float) and value == value
        if form == "p" and is_number:
            return p_text(value)
        return format(value, form) if form and is_number else _text(value)

    parts: dict[str, list[list[str]]] = {}
    for row in values.to_dict("records"):
        parts.setdefault(_text(row.get(sections)), []).append([cell(row, key) for key in columns])
    return sectioned(parts, columns.values())


def sectioned(
    parts: Mapping[str, Sequence[Sequence[drawing.Cell]]], headings: Iterable[Heading]
) -> pd.DataFrame:
    """What a `Table` shows, from each section's rows and each column's heading."""
    import pandas as pd

    titles = [title for title, rows in parts.items() for _ in rows]
    cells = [row for rows in parts.values() for row in rows]
    pairs = [("", own) if isinstance(own, str) else own for own in headings]
    return pd.DataFrame(cells, titles, pd.MultiIndex.from_tuples(pairs, names=[None] * 2), object)
