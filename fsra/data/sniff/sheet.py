"""The dated rows of a source, and which columns date them. Prices, statistics and logs are such."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from itertools import accumulate, pairwise
from statistics import median_low
from typing import Any, TypeVar

from fsra.data.hints import NO_HINTS, Hints
from fsra.data.sniff import cells
from fsra.data.sniff.cells import Cell
from fsra.data.sniff.headings import (
    DATES,
    NO_COLUMNS,
    SHORT_DATES,
    Columns,
    columns_option,
    locate,
    locate_all,
    names_a_time,
    plain,
    refusal,
)
from fsra.data.sniff.records import json_records, records_rows
from fsra.data.sniff.sources import Opened, Source, open_source
from fsra.data.sniff.table import (
    Line,
    body_of,
    find_header,
    less_a_cut_row,
    table_lines,
    texts_of,
    undated_header,
)
from fsra.errors import InputError, option

T = TypeVar("T")
Day = TypeVar("Day", bound=date)
# As in JSON's "symbol": "IBM", and in the row "Ticker,IBM,IBM" that yfinance writes.
_STATED = re.compile(
    r'"(?:\d\. )?(?:symbol|ticker)"\s*:\s*"([^"]+)"|^ticker[,;]+([^,;\s]+)[,;]\2\b', re.I | re.M
)
_Rows = Sequence[Sequence[cells.Cell]]
_SAMPLE = 200  # the rows that are looked at
_PACKED_CLOCK = re.compile(r"([012]?\d)([0-5]\d)([0-5]\d)")
_WIDEST_OFFSET = timedelta(hours=14)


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
    is_log: bool = False  # so its rows may be days apart

    @cached_property
    def memo(self) -> dict[str, Any]:
        """What was worked out about its tickers, since each of hundreds may be read from it."""
        return {}

    @cached_property
    def width(self) -> int:
        """The number of columns."""
        return max(len(self.header), *map(len, self.rows))

    def heading(self, index: int) -> str:
        """A column's heading, or "column 3" if it has none."""
        return (self.header[index] if index < len(self.header) else "") or f"column {index + 1}"

    def values(self, index: int) -> list[Cell]:
        """A column's cells."""
        return [row[index] if index < len(row) else "" for row in self.rows]

    def column(self, index: int) -> list[str]:
        """A column's cells as text."""
        return [cells.shown(cell) for cell in self.values(index)]

    def labels(self, index: int) -> list[str]:
        """A column of names. A blank goes with the row above, as under a merged cell."""
        texts = self.column(index)
        first = next(filter(None, texts), "")
        return list(accumulate(texts, lambda above, text: text or above, initial=first))[1:]

    def only(self, rows: Sequence[int]) -> Sheet:
        """The sheet of these rows, by their positions."""
        return replace(
            self, rows=[self.rows[i] for i in rows], places=[self.places[i] for i in rows]
        )

    def with_column(self, index: int, heading: str, values: Sequence[Cell]) -> Sheet:
        """The sheet with a column replaced, or with one added if `index` is its `width`."""
        header, *rows = (
            [*[*row, *[""] * index][:index], value, *row[index + 1 :]]
            for row, value in zip([self.header, *self.rows], [heading, *values], strict=True)
        )
        return replace(self, header=list(map(str, header)), rows=rows)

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
        """Each row's time."""
        stated = cells.moments(self.values(self.date_column), self.places, self.hints, self.is_log)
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
        texts = [cell for cell in column if isinstance(cell, str)]
        if not any(map(cells.has_mark, texts)):
            return "."
        if mark := self.hints.decimal or cells.decimal_mark(texts) or self._mark:
            return mark
        for cell, place in zip(column, self.places, strict=True):
            is_marked = isinstance(cell, str) and cells.has_mark(cell)
            if is_marked and ("," in str(cell) or self.separator == ";"):
                raise InputError(
                    f"{place}: the mark in {str(cell)[:40]!r} could set off decimals or "
                    f"thousands. Name the decimal mark with {option('decimal')}."
                )
        return "."

    def numbers(self, index: int) -> list[float]:
        """A column's numbers, with NaN for a blank. Any other text is an error."""
        column = self.values(index)
        mark = self._mark_of(column)
        return [cells.number(c, mark, place) for c, place in zip(column, self.places, strict=True)]

    def amounts(self, index: int) -> list[float]:
        """As `numbers`, for money or units, of which no real sum comes near overflow."""
        numbers = self.numbers(index)
        for number, place in zip(numbers, self.places, strict=True):
            if abs(number) > 1e30 or 0 < abs(number) < 1e-100:
                raise InputError(f"{place}: {number:g} cannot be a real amount. Correct it.")
        return numbers

    def spare_numbers(self, index: int) -> list[float]:
        """As `numbers`, for a column that can be done without: what cannot be read is NaN."""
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
    is_log: bool = False,
) -> Sheet:
    """Find the table in a source, its header and its dates.

    Args:
        source: A path or a DataFrame.
        hints: The options that settle how it is read.
        columns: The user's columns by role. `date`, `time` and `list` are used here, and all are
            kept as `named`.
        label: What an example of `columns` for this file begins with, such as "statistics: ".
        is_log: Whether it is a log. Its rows may be days apart, so 01/02 needs the user's word, and
            the holdings that a JSON record lists become columns.
    """
    opened = source if isinstance(source, Opened) else open_source(source, hints.sheet)
    stated = _STATED.search(f"{opened.text[:1000]}\n{opened.text[-200:]}")
    if opened.form == "JSON":
        records = json_records(opened, "rows", columns.get("list"), label, is_log)
        rows = records_rows([record for _, record in records], opened.name)
        opened = opened._replace(text="", rows=rows)
    separator, lines = table_lines(opened)
    header, first = find_header(lines)
    if first is None:
        header, first = undated_header(opened, lines, columns, label)
    lines = less_a_cut_row(opened, lines[first:])
    dates, *times = _stamp_columns(opened.name, header, lines, columns)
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
            row[dates] = _joined([row[i] for i in (dates, *times)])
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
        is_log=is_log,
    )


def _stamp_columns(
    name: str, header: Sequence[str], lines: Sequence[Line], columns: Columns
) -> list[int]:
    """The column of the dates, then any that hold the rest of each stamp."""
    rows = [row for _, row in lines]
    if "date" in columns:
        width = max(len(header), len(rows[0]))
        parts = (columns[role] for role in ("date", "time") if role in columns)
        found = [i for part in parts for i in locate_all(part, header, width, name)]
    else:
        dates = _date_column(header, rows)
        rows = [row for _, row in body_of(lines[:1000], header, dates)]
        found = [_finer_column(header, rows, dates)]
    if len(found) == 1 and (clock := _time_column(header, rows, found[0])) is not None:
        found.append(clock)
    return found


def _sample(rows: _Rows, column: int) -> list[cells.Cell]:
    return [row[column] if column < len(row) else "" for row in rows[:_SAMPLE]]


def _moments(rows: _Rows, column: int) -> list[datetime | None]:
    return [cells.any_moment(cell) for cell in _sample(rows, column)]


def _date_column(header: Sequence[str], rows: _Rows) -> int:
    """A column that is headed as a date, or else one whose values run like days.

    A volume or an identifier may look like an epoch, but it jumps about or stands still.
    """

    def rank(column: int) -> tuple[float, bool, bool]:
        heading = header[column] if column < len(header) else ""
        names = (*DATES, *SHORT_DATES)
        place = names.index(plain(heading)) if plain(heading) in names else math.inf
        moments = _moments(rows, column)
        steps = [b - a for a, b in pairwise(sorted({m for m in moments if m}))]
        runs = bool(steps) and median_low(steps).days <= 7 and moments.count(None) < len(steps)
        is_number = cells.is_bare_number(rows[0][column])
        return place, is_number and not runs, not names_a_time(heading)

    return min((i for i, cell in enumerate(rows[0]) if cells.is_moment(cell)), key=rank)


def _finer_column(header: Sequence[str], rows: _Rows, dates: int) -> int:
    """A column that states the same moments better, or else `dates`.

    An epoch beats a local time, and full times beat a date that repeats.
    """
    stated = [moment for moment in _moments(rows, dates) if moment]
    if any(moment.tzinfo is not cells.UNSTATED for moment in stated):
        return dates
    has_times = any(moment.time() != time() for moment in stated)
    for column, heading in enumerate(header):
        if column == dates or not names_a_time(heading):
            continue
        others = [moment for moment in _moments(rows, column) if moment]
        if not others or len(others) != len(stated):
            continue
        offsets = [a - b for a, b in zip(stated, others, strict=True)]
        if has_times:
            if others[0].tzinfo is not cells.UNSTATED and all(map(_is_zone_offset, offsets)):
                return column
        elif len(set(others)) > 2 * len(set(stated)) and max(map(abs, offsets)).days < 2:
            return column
    return dates


def _is_zone_offset(offset: timedelta) -> bool:
    return abs(offset) <= _WIDEST_OFFSET and not offset % timedelta(minutes=15)


def _time_column(header: Sequence[str], rows: _Rows, dates: int) -> int | None:
    """The column that holds the time of day, where the dates have none."""
    if any(moment and moment.time() != time() for moment in _moments(rows, dates)):
        return None
    headed = [i for i, heading in enumerate(header) if plain(heading) == "time" and i != dates]
    for column in (*headed, dates + 1):
        clock = r"\d\d?:\d\d.{0,15}" + (f"|{_PACKED_CLOCK.pattern}" if column in headed else "")
        if all(re.fullmatch(clock, cells.shown(cell)) for cell in _sample(rows, column)):
            return column
    return None


def _joined(parts: Sequence[cells.Cell]) -> str:
    """One stamp from a date and a time, or from a year, a month, a day and perhaps a time."""
    texts = [cells.shown(part) for part in parts]
    if packed := _PACKED_CLOCK.fullmatch(texts[-1]):
        texts[-1] = ":".join(packed.groups())
    if len(texts) >= 3:
        texts[:3] = ["-".join(texts[:3])]
    return " ".join(texts)
