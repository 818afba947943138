"""A table of dated rows, less whatever surrounds them. Prices and statistics are read from it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time
from functools import cached_property
from typing import Any, TypeVar

from fsra.data.hints import NO_HINTS, Hints
from fsra.data.sniff import cells, stamps
from fsra.data.sniff.cells import Cell
from fsra.data.sniff.columns import NO_COLUMNS, Columns, columns_option, locate, refusal
from fsra.data.sniff.header import body_of, find_header, less_a_cut_row, texts_of, undated_header
from fsra.data.sniff.headings import plain
from fsra.data.sniff.records import json_records, records_rows
from fsra.data.sniff.rows import table_lines
from fsra.data.sniff.sources import Opened, Source, open_source
from fsra.errors import InputError, option

T = TypeVar("T")
Day = TypeVar("Day", bound=date)
# As in JSON's "symbol": "IBM", and in the row "Ticker,IBM,IBM" that yfinance writes.
_STATED = re.compile(
    r'"(?:\d\. )?(?:symbol|ticker)"\s*:\s*"([^"]+)"|^ticker[,;]+([^,;\s]+)[,;]\2\b', re.I | re.M
)


@dataclass(frozen=True)
class Sheet:
    """Dated rows. A cell is text, or the number or the time that a typed source gave."""

    name: str
    form: str
    header: list[str]  # empty if the file has none
    rows: list[list[Cell]]
    places: list[str]  # each row's file and line
    separator: str
    date_column: int
    hints: Hints
    named: Mapping[str, str] = field(default_factory=dict)  # the user's columns, by role
    stated: str = ""  # a ticker that the file gives outside its table
    whole: Sheet | None = None  # the file's table, if this is one ticker's columns of it

    @cached_property
    def memo(self) -> dict[str, Any]:
        """What was worked out about its tickers, since each of hundreds may be read from it."""
        return {}

    @cached_property
    def width(self) -> int:
        return max(len(self.header), *map(len, self.rows))

    def heading(self, index: int) -> str:
        return (self.header[index] if index < len(self.header) else "") or f"column {index + 1}"

    def values(self, index: int) -> list[Cell]:
        return [row[index] if index < len(row) else "" for row in self.rows]

    def column(self, index: int) -> list[str]:
        return [cells.shown(cell) for cell in self.values(index)]

    def only(self, rows: Sequence[int]) -> Sheet:
        return replace(
            self, rows=[self.rows[i] for i in rows], places=[self.places[i] for i in rows]
        )

    def find(self, names: Iterable[str]) -> int | None:
        """The column that has the earliest of these plain headings."""
        headings = [plain(h) if i != self.date_column else "" for i, h in enumerate(self.header)]
        return next((headings.index(name) for name in names if name in headings), None)

    def locate(self, column: str) -> int:
        """The column that a user gave by its heading or its number."""
        return locate(str(column), self.header, self.width, self.name)

    def has_numbers(self, index: int) -> bool:
        """Whether a column holds numbers, and not text or written dates."""
        column = (row[index] for row in self.rows if index < len(row))
        first = next(filter(cells.looks_numeric, column), None)
        if first is None or index == self.date_column:
            return False
        return cells.is_bare_number(first) or not cells.is_moment(first)

    def refusal(self, problem: str, example: str) -> InputError:
        """The error for a layout that needs `columns`, with an example of that option."""
        if self.whole:  # whose columns have other numbers
            return self.whole.refusal(problem, "close=HEADING")
        return refusal(problem, self.header, texts_of(self.rows[0]), example)

    @cached_property
    def moments(self) -> list[datetime]:
        stated = cells.moments(self.values(self.date_column), self.places, self.hints)
        universal = [moment.astimezone(UTC) for moment in stated]
        # UTC days that were exported in local time are still UTC days.
        return universal if all(moment.time() == time() for moment in universal) else stated

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark that the other columns show."""
        return cells.decimal_mark(
            cell
            for row in self.rows
            for i, cell in enumerate(row)
            if i != self.date_column and isinstance(cell, str)
            if not re.search(r":|[^\W\d]{4}", cell)
        )

    def _mark_of(self, column: Sequence[Cell]) -> str:
        marked = {i: c for i, c in enumerate(column) if isinstance(c, str) and cells.has_mark(c)}
        if not marked:
            return "."
        mark = self.hints.decimal or cells.decimal_mark(marked.values()) or self._mark
        for i, cell in marked.items():
            if mark is None and ("," in cell or self.separator == ";"):
                raise InputError(
                    f"{self.places[i]}: the mark in {cell[:40]!r} could set off decimals or "
                    f"thousands. Name the decimal mark with {option('decimal')}."
                )
        return mark or "."

    def numbers(self, index: int) -> list[float]:
        """A column's numbers, with NaN for a blank. Any other text is an error."""
        column = self.values(index)
        mark = self._mark_of(column)
        return [cells.number(c, mark, place) for c, place in zip(column, self.places, strict=True)]

    def amounts(self, index: int) -> list[float]:
        """The same for money or units, of which no real sum comes near overflow."""
        numbers = self.numbers(index)
        for number, place in zip(numbers, self.places, strict=True):
            if abs(number) > 1e30 or 0 < abs(number) < 1e-100:
                raise InputError(f"{place}: {number:g} cannot be a real amount. Correct it.")
        return numbers

    def spare_numbers(self, index: int) -> list[float]:
        """The same for a column that can be done without: what cannot be read is NaN."""
        column = self.values(index)
        try:
            mark = self._mark_of(column)
        except InputError:
            return [math.nan] * len(column)
        numbers = (cells.number_or_none(cell, mark) for cell in column)
        return [math.nan if number is None else number for number in numbers]

    def by_day(self, days: Sequence[Day], values: Sequence[T]) -> dict[Day, tuple[T, str]]:
        """Each day's value and its place, in date order. A repeated row counts once."""
        found: dict[Day, tuple[T, str]] = {}
        for day, value, place in zip(days, values, self.places, strict=True):
            earlier, where = found.setdefault(day, (value, place))
            if self.hints.keep == "last":
                found[day] = value, place
            elif self.hints.keep is None and earlier is not value and repr(earlier) != repr(value):
                cure = f"Delete one, or choose the first or the last with {option('keep')}."
                if len(days) > 3 and 2 * len(set(days)) <= len(days) + 1:
                    cure = (
                        "Most days do, so the file may hold several assets. Name the column that "
                        f"tells them apart, as in {columns_option('ticker=2')}. Only if all rows "
                        f"are one asset's, choose each day's first or last with {option('keep')}."
                    )
                raise InputError(
                    f"{place}: {day} appears twice, and {where.rpartition(', ')[2]} has another "
                    f"value. {cure}"
                )
        return {day: found[day] for day in sorted(found)}


def read_sheet(
    source: Source | Opened,
    hints: Hints = NO_HINTS,
    columns: Columns = NO_COLUMNS,
    label: str = "",
) -> Sheet:
    """Find the table in a source, its header and its dates.

    Args:
        source: A path or a DataFrame.
        hints: The options that settle how it is read.
        columns: The user's columns by role. `date`, `time` and `list` are used here, and all are
            kept as `named`.
        label: What an example of `columns` for this file begins with, such as "statistics: ".
    """
    opened = source if isinstance(source, Opened) else open_source(source, hints.sheet)
    stated = _STATED.search(f"{opened.text[:1000]}\n{opened.text[-200:]}")
    if opened.form == "JSON":
        records = json_records(opened, "rows", columns.get("list"), label)
        rows = records_rows([record for _, record in records], opened.name)
        opened = opened._replace(text="", rows=rows)
    separator, lines = table_lines(opened)
    header, first = find_header(lines)
    if first is None:
        header, first = undated_header(opened, lines, columns, label)
    lines = less_a_cut_row(opened, lines[first:])
    dates, *times = stamps.stamp_columns(opened.name, header, lines, columns)
    body = body_of(lines, header, dates)
    if not body:
        raise InputError(f"{opened.name} has only remarks. Give one row a day.")
    for line, row in body:
        if header and any(cell != "" for cell in row[len(header) :]):
            raise InputError(
                f"{opened.place(line)} has more cells than the header. Put quotes around any "
                f"value that holds {separator!r}."
            )
        if times and len(row) > max(dates, *times):
            row[dates] = stamps.joined([row[i] for i in (dates, *times)])
            for i in times:
                row[i] = ""
    return Sheet(
        name=opened.name,
        form=opened.form,
        header=header,
        rows=[row for _, row in body],
        places=[opened.place(line) for line, _ in body],
        separator=separator,
        date_column=dates,
        hints=hints,
        named=columns,
        stated=stated[1] or stated[2] if stated else "",
    )
