"""A table with its dates found and its remarks left out. Prices, statistics and logs are such."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property, partial
from itertools import accumulate, pairwise
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np

from fsra.data import cells, tables
from fsra.data.cells import DATES, Cell, names_a_time, plain
from fsra.data.hints import NO_HINTS, Columns, Hints, columns_option, locate, locate_all, refusal
from fsra.data.records import json_records, records_rows
from fsra.errors import InputError, option

# As in JSON's "symbol": "IBM", and in the row "Ticker,IBM,IBM" that yfinance writes.
_STATED = re.compile(
    r'"(?:\d\. )?(?:symbol|ticker)"\s*:\s*"([^"]+)"|^ticker[,;]+([^,;\s]+)[,;]\2\b', re.I | re.M
)
_SUMMARY = re.compile(r"(totals?|sum|average|mean|source|notes?)\b|#", re.IGNORECASE)
_ROUNDED = re.compile(r"-?\d[.,](\d{1,5})E\+(\d\d)")  # as a spreadsheet shows a long number
_DATE_HEADINGS = (*DATES, "t", "ts", "dt")
_CLOCK = r"\d\d?:\d\d.{0,15}"
_SAMPLE = 200  # the rows that show which columns hold dates


@dataclass(frozen=True, eq=False)
class Sheet:
    """Dated rows. Columns are given by their positions, since headings may repeat or be missing."""

    header: list[str]  # empty if the file has none
    rows: Any  # an array of cells
    places: list[str]  # each row's file and line
    separator: str
    name: str
    form: str
    file: str  # "prices", "statistics" or "log"
    hints: Hints
    stated: str = ""  # a ticker that the file gives outside its table
    date_column: int = 0
    whole: Sheet | None = None  # the file's table, if this is one ticker's columns of it

    @cached_property
    def named(self) -> Columns:
        """The columns that the user named, by role."""
        return self.hints.columns_of(self.file)

    @cached_property
    def memo(self) -> dict[str, Any]:
        """What was worked out about its tickers, since each of hundreds may be read from it."""
        return {}

    @property
    def width(self) -> int:
        """The number of columns."""
        return int(self.rows.shape[1])

    def heading(self, index: int) -> str:
        """A column's heading, or "column 3" if it has none."""
        return (self.header[index] if index < len(self.header) else "") or f"column {index + 1}"

    def values(self, index: int) -> list[Cell]:
        """A column's cells."""
        return list(self.rows[:, index])

    def column(self, index: int) -> list[str]:
        """A column's cells as text."""
        return [cell if type(cell) is str else cells.shown(cell) for cell in self.rows[:, index]]

    def labels(self, index: int) -> list[str]:
        """A column of names. A blank goes with the row above, as under a merged cell."""
        texts = self.column(index)
        first = next(filter(None, texts), "")
        return list(accumulate(texts, lambda above, text: text or above, initial=first))[1:]

    def only(self, rows: Sequence[int]) -> Sheet:
        """The sheet of these rows, by their positions."""
        return replace(self, rows=self.rows[list(rows)], places=[self.places[i] for i in rows])

    def with_column(self, index: int, heading: str, values: Sequence[Cell]) -> Sheet:
        """The sheet with a column replaced, or with one added if `index` is its `width`."""
        parts = self.rows[:, :index], np.array(values, object), self.rows[:, index + 1 :]
        header = [*self.header, *[""] * (self.width - len(self.header))]
        header[index : index + 1] = [heading]
        return replace(self, header=header, rows=np.column_stack(parts))

    def locate(self, column: str) -> int:
        """The column that a user gave by its heading or its number."""
        return locate(str(column), self.header, self.width, self.name)

    def refusal(self, problem: str, example: str) -> InputError:
        """The error for a layout that needs `columns`, with an example of that option."""
        if self.whole:  # whose columns have other numbers
            return self.whole.refusal(problem, "close=HEADING")
        return refusal(problem, self.header, tables.texts_of(self.rows[0]), example, self.file)

    @cached_property
    def moments(self) -> list[datetime]:
        """Each row's time. The rows of a log may be days apart, so there 01/02 needs a hint."""
        how = self.hints.day_first, self.hints.zone, self.file == "log"
        stated = cells.moments(self.values(self.date_column), self.places, *how)
        # UTC days that were exported in local time are still UTC days.
        if all(moment.astimezone(UTC).time() == time() for moment in stated):
            return [moment.astimezone(UTC) for moment in stated]
        return stated

    def has_numbers(self, index: int) -> bool:
        """Whether a column holds numbers, and not text or written dates."""
        first = next(filter(cells.looks_numeric, self.rows[:, index]), None)
        if first is None or index == self.date_column:
            return False
        return cells.is_bare_number(first) or not cells.is_moment(first)

    def numbers(self, index: int) -> list[float]:
        """A column's numbers, with NaN for a blank. Any other text is an error."""
        mark = self._mark_of(index)
        numbers: list[Any] = [cells.number(cell, mark) for cell in self.values(index)]
        if None in numbers:
            row = numbers.index(None)
            raise InputError(
                f"{self.places[row]}: {self.column(index)[row][: cells.LONGEST]!r} is not a "
                "number. Correct it, or leave the cell empty."
            )
        return numbers

    def amounts(self, index: int) -> list[float]:
        """As `numbers`, for money or units, which must be exact and far from overflow."""
        numbers = self.numbers(index)
        for number, cell, place in zip(numbers, self.values(index), self.places, strict=True):
            if abs(number) > 1e30 or 0 < abs(number) < 1e-100:
                raise InputError(f"{place}: {number:g} cannot be a real amount. Correct it.")
            found = abs(number) >= 100 and isinstance(cell, str) and _ROUNDED.fullmatch(cell)
            if found and int(found[2]) > len(found[1]):
                raise InputError(
                    f"{place}: a spreadsheet has rounded {cell!r}. Format the column as a number, "
                    "and save it again."
                )
        return numbers

    def spare_numbers(self, index: int) -> list[float]:
        """As `numbers`, for a column that can be done without: what cannot be read is NaN."""
        try:
            mark = self._mark_of(index)
        except InputError:
            return [math.nan] * len(self.rows)
        numbers = (cells.number(cell, mark) for cell in self.values(index))
        return [math.nan if number is None else number for number in numbers]

    def _mark_of(self, index: int) -> str:
        """A column's decimal mark: the user's, the one that it shows, or else the others'."""
        texts = [cell for cell in self.values(index) if isinstance(cell, str)]
        if not any(map(cells.has_mark, texts)):
            return "."
        if mark := self.hints.decimal or cells.decimal_mark(texts) or self._mark:
            return mark
        for text in filter(cells.has_mark, texts):
            if "," in text or self.separator == ";":
                raise InputError(
                    f"{self.places[self.values(index).index(text)]}: the mark in {text[:40]!r} "
                    f"could set off decimals or thousands. Name the decimal mark with "
                    f"{option('decimal')}."
                )
        return "."

    @cached_property
    def _mark(self) -> str | None:
        others = self.rows[:, [i for i in range(self.width) if i != self.date_column]]
        texts = (cell for cell in others.flat if isinstance(cell, str))
        return cells.decimal_mark(text for text in texts if not re.search(r":|[^\W\d]{4}", text))

    def one_each(self, stamps: Sequence[date], values: Sequence[object]) -> list[int]:
        """The position of one row for each stamp, in their order.

        Rows of one stamp must have the same `values`, unless `keep` says which counts.
        """
        found: dict[date, int] = {}
        for row, stamp in enumerate(stamps):
            first = found.setdefault(stamp, row)
            if self.hints.keep == "last":
                found[stamp] = row
            elif first < row and not self.hints.keep and repr(values[first]) != repr(values[row]):
                cure = f"Delete one, or choose the first or the last with {option('keep')}."
                if len(stamps) > 3 and 2 * len(set(stamps)) <= len(stamps) + 1:
                    cure = (
                        "Most days do, so the file may hold several assets. Name the column that "
                        f"tells them apart, as in {columns_option('ticker=2', self.file)}. Only if "
                        "all rows are one asset's, choose each day's first or last with "
                        f"{option('keep')}."
                    )
                raise InputError(
                    f"{self.places[row]}: {stamp} appears twice, and "
                    f"{self.places[first].rpartition(', ')[2]} has another value. {cure}"
                )
        return [found[stamp] for stamp in sorted(found)]


def read_sheet(
    source: tables.Source | Sheet, hints: Hints = NO_HINTS, file: str = "prices"
) -> Sheet:
    """Find the table in a source, with all its tickers.

    Args:
        source: A path or a DataFrame. Statistics may be a folder of daily files. A sheet that was
            read before passes as it is.
        hints: The options that settle how it is read.
        file: "prices", "statistics" or "log". A log's listed holdings become columns.
    """
    if isinstance(source, Sheet):
        return source
    if file == "statistics" and isinstance(source, str | Path) and Path(source).is_dir():
        opened = _folder(Path(source))
    else:
        opened = tables.open_source(source, sheet=hints.sheet if file == "prices" else None)
    stated = _STATED.search(f"{opened.text[:1000]}\n{opened.text[-200:]}")
    if opened.form == "JSON":
        records = json_records(opened.text, opened.name, file, hints.columns_of(file).get("list"))
        opened = opened._replace(text="", rows=records_rows(records, opened.name))
    ticker = stated[1] or stated[2] if stated else ""
    sheet = Sheet(*tables.dated_table(opened), opened.name, opened.form, file, hints, ticker)
    dates, *times = _date_columns(sheet)
    sheet = _less_remarks(replace(sheet, date_column=dates))
    if sheet.header and (overfull := (sheet.rows[:, len(sheet.header) :] != "").any(axis=1)).any():
        raise InputError(
            f"{sheet.places[overfull.argmax()]} has more cells than the header. Put quotes around "
            f"any value that holds {sheet.separator!r}."
        )
    if "date" not in sheet.named and (dates := _finer_column(sheet)) != sheet.date_column:
        sheet = replace(sheet, date_column=dates)
    if times := times or _time_column(sheet):
        sheet.rows[:, dates] = [cells.joined(parts) for parts in sheet.rows[:, [dates, *times]]]
        sheet.rows[:, times] = ""
    return sheet


def _folder(folder: Path) -> tables.Opened:
    """Each daily file is JSON, or a header above a row."""
    records = [
        {"date": day.date(), **{k: v for k, v in record.items() if plain(k) not in DATES}}
        for day, path in tables.daily_files(folder)
        for _, record in tables.read_records(path, "statistics", lambda heading: False)
        if isinstance(record, dict)
    ]
    return tables.Opened(str(folder), "folder", rows=records_rows(records, str(folder)))


def _less_remarks(sheet: Sheet) -> Sheet:
    """Without repeated headers, totals, comments and a footer."""
    rows, header = sheet.rows, sheet.header
    firsts = [cell or next(filter(str, rows[i])) for i, cell in enumerate(rows[:, 0])]
    is_remark = (rows[:, : len(header)] == np.array(header, object)).all(axis=1) & bool(header)
    for i, first in enumerate(firsts):
        if isinstance(first, str) and _SUMMARY.match(first):
            stamp = rows[i, sheet.date_column]
            # SUM is a ticker too, but a last total of dates such as 20240301 passes for an epoch.
            is_sum = i == len(rows) - 1 and cells.is_bare_number(stamp) and first not in firsts[:i]
            is_sum = is_sum and plain(first) in ("total", "totals", "sum")
            is_remark[i] = first.startswith("#") or is_sum or not cells.is_moment(stamp)
    kept = np.flatnonzero(~is_remark).tolist()
    while kept and not tables.has_date(last := rows[kept[-1]]) and (last != "").sum() == 1:
        kept.pop()
    if not kept:
        raise InputError(f"{sheet.name} has only remarks. Give one row a day.")
    return sheet if len(kept) == len(rows) else sheet.only(kept)


def _date_columns(sheet: Sheet) -> list[int]:
    """The column of the dates, then any that the user named for the rest of each stamp."""
    problem = f"{sheet.name} has no rows with a date and a value."
    if not len(sheet.rows) or sheet.width < 2:
        raise InputError(f"{problem} Give one row a day, with commas or tabs between cells.")
    if "date" in sheet.named:
        parts = (sheet.named[role] for role in ("date", "time") if role in sheet.named)
        return [i for own in parts for i in locate_all(own, sheet.header, sheet.width, sheet.name)]
    if not tables.is_data(first := list(sheet.rows[0])):
        for cell in first:
            cells.refuse_a_month(cell, sheet.places[0])
        problem += " A date is written as 2024-01-31, or as a year, a month and a day joined by +."
        raise sheet.refusal(problem, "date=1+2+3")
    dated = [i for i, cell in enumerate(first) if cells.is_moment(cell)]
    return [min(dated, key=partial(_rank, sheet))] if len(dated) > 1 else dated


def _sample(sheet: Sheet, column: int) -> list[datetime]:
    """The times in a column's first cells."""
    return list(filter(None, map(cells.any_moment, sheet.rows[:_SAMPLE, column])))


def _rank(sheet: Sheet, column: int) -> tuple[float, bool, bool]:
    """First comes a column that is headed as a date, and then one whose values run like days.

    A volume or an identifier may look like an epoch, but it jumps about or stands still.
    """
    heading = sheet.heading(column)
    place = _DATE_HEADINGS.index(plain(heading)) if plain(heading) in _DATE_HEADINGS else math.inf
    moments = _sample(sheet, column)
    steps = [b - a for a, b in pairwise(sorted(set(moments)))]
    undated = min(len(sheet.rows), _SAMPLE) - len(moments)
    runs = undated < len(steps) and median_low(steps).days <= 7
    is_a_number = cells.is_bare_number(sheet.rows[0, column]) and not runs
    return place, is_a_number, not names_a_time(heading)


def _finer_column(sheet: Sheet) -> int:
    """A column that states the same moments better, or else that of the dates.

    An epoch beats a local time, and full times beat a date that repeats.
    """
    stated = _sample(sheet, dates := sheet.date_column)
    if not stated or any(moment.tzinfo is not cells.UNSTATED for moment in stated):
        return dates
    for column, heading in enumerate(sheet.header):
        others = _sample(sheet, column) if column != dates and names_a_time(heading) else []
        if len(others) != len(stated):
            continue
        offsets = [abs(a - b) for a, b in zip(stated, others, strict=True)]
        if any(moment.time() != time() for moment in stated):
            if others[0].tzinfo is not cells.UNSTATED and all(map(_is_zone_offset, offsets)):
                return column
        elif len(set(others)) > 2 * len(set(stated)) and max(offsets).days < 2:
            return column
    return dates


def _is_zone_offset(offset: timedelta) -> bool:
    return offset <= timedelta(hours=14) and not offset % timedelta(minutes=15)


def _time_column(sheet: Sheet) -> list[int]:
    """The column that holds the time of day, if the dates have none and there is one."""
    dates = sheet.date_column
    headed = [i for i, name in enumerate(sheet.header) if plain(name) == "time" and i != dates]
    for column in (*headed, *range(dates + 1, sheet.width)[:1]):
        clock = f"{_CLOCK}|{cells.PACKED_CLOCK.pattern}" if column in headed else _CLOCK
        if all(re.fullmatch(clock, cells.shown(cell)) for cell in sheet.rows[:_SAMPLE, column]):
            return [] if any(at.time() != time() for at in _sample(sheet, dates)) else [column]
    return []
