"""A delimited text file of daily rows, less whatever surrounds them."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from statistics import median_high
from typing import TypeVar

from fsra.data import cells
from fsra.errors import InputError
from fsra.files import read_text

T = TypeVar("T")
_Lines = list[tuple[int, list[str]]]  # each row with its line number
_TOP = 60  # the lines in which the header is looked for
# A bar's start comes before names that may mean its end.
_DATE_NAMES = (
    "timeopen",
    "opentime",
    "date",
    "day",
    "datum",
    "snappedat",
    "eventdate",
    "datetime",
    "time",
    "timestamp",
    "unix",
)
_SUMMARY = re.compile(r"(totals?|sum|average|mean|source|notes?)\b|#", re.IGNORECASE)


def plain(heading: str) -> str:
    """A heading without case, accents or punctuation."""
    return re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFKD", heading).lower())


@dataclass(frozen=True)
class Sheet:
    header: list[str]  # empty if the file has none
    rows: list[list[str]]
    places: list[str]  # each row's file and line
    separator: str
    date_column: int

    def column(self, index: int) -> list[str]:
        return [row[index] if index < len(row) else "" for row in self.rows]

    def only(self, rows: Sequence[int]) -> Sheet:
        return replace(
            self, rows=[self.rows[i] for i in rows], places=[self.places[i] for i in rows]
        )

    def find(self, names: Iterable[str]) -> int | None:
        """The column that has the earliest of these plain headings."""
        headings = [plain(h) if i != self.date_column else "" for i, h in enumerate(self.header)]
        return next((headings.index(name) for name in names if name in headings), None)

    def moments(self, day_first: bool | None = None) -> list[datetime]:
        return cells.moments(self.column(self.date_column), self.places, day_first)

    @cached_property
    def _mark(self) -> str | None:
        skip = self.date_column
        others = [c for row in self.rows for i, c in enumerate(row) if i != skip and ":" not in c]
        return cells.decimal_mark([cell for cell in others if not re.search(r"[^\W\d]{4}", cell)])

    def numbers(self, index: int, decimal: str | None = None) -> list[float]:
        column = self.column(index)
        mark = decimal or cells.decimal_mark(column) or self._mark
        if mark is None:
            for cell, place in zip(column, self.places, strict=True):
                if "," in cell or ("." in cell and self.separator == ";"):
                    raise InputError(
                        f"{place}: the mark in {cell!r} could set off decimals or thousands. "
                        "Name the decimal mark with --decimal."
                    )
        return [cells.number(c, mark or ".", p) for c, p in zip(column, self.places, strict=True)]

    def by_day(self, days: Sequence[date], values: Sequence[T]) -> dict[date, T]:
        """Values in date order. A repeated row is dropped, and a conflicting one is an error."""
        found: dict[date, T] = {}
        for day, value, place in zip(days, values, self.places, strict=True):
            if repr(found.setdefault(day, value)) != repr(value):
                raise InputError(
                    f"{place}: {day} appears twice with different values. Keep one row a day."
                )
        return dict(sorted(found.items()))


def _split(text: str, separator: str) -> _Lines:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    return [(line, row) for line, row in rows if any(row)]


def _is_data(row: Sequence[str]) -> bool:
    filled = [cell for cell in row if cell]
    return len(filled) > 1 and _has_date(filled)


def _has_date(row: Sequence[str]) -> bool:
    return any(map(cells.is_moment, row))


def _header(lines: _Lines) -> tuple[list[str], int]:
    """The header, if there is one, and where the data begin. A title above may hold a date too."""
    data = [i for i, (_, row) in enumerate(lines) if _is_data(row)]
    if not data:
        return [], len(lines)
    usual_width = median_high(sum(map(bool, lines[i][1])) for i in data)
    worded = {
        i: {*map(plain, row)}
        for i, (_, row) in enumerate(lines)
        if sum(map(bool, row)) >= max(2, usual_width - 1)
        and not _has_date(row)
        and not any(re.fullmatch(r"[\d.,]+", cell) for cell in row)
    }
    named = [i for i, words in worded.items() if words & {*_DATE_NAMES, "open", "close"}]
    found = named[:1] or [i for i in worded if i < data[0]][-1:]
    if not found:
        return [], data[0]
    return lines[found[0]][1], next((i for i in data if i > found[0]), data[0])


def _body(lines: _Lines, header: list[str]) -> _Lines:
    """The rows of data, less repeated headers, totals and a footer."""
    body = [
        (line, row)
        for line, row in lines
        if row != header and not _SUMMARY.match(next(filter(None, row)))
    ]
    while body and not _has_date(body[-1][1]) and sum(map(bool, body[-1][1])) == 1:
        body.pop()
    return body


def read_sheet(path: Path) -> Sheet:
    text = unicodedata.normalize("NFKC", read_text(path))
    top = "\n".join(text.split("\n", _TOP)[:_TOP])
    try:
        separator = max(";\t|,", key=lambda s: sum(_is_data(row) for _, row in _split(top, s)))
        lines = _split(text, separator)
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}. Check its quotes.") from None
    header, first = _header(lines[:_TOP])
    body = _body(lines[first:], header)
    if not body or not _is_data(body[0][1]):
        raise InputError(f"{path} has no rows with a date and a value. Give a CSV of daily rows.")
    for line, row in body:
        if header and any(row[len(header) :]):
            raise InputError(
                f"{path}, line {line} has more cells than the header. Put quotes around any "
                f"value that holds {separator!r}."
            )
    dated = [i for i, cell in enumerate(body[0][1]) if cells.is_moment(cell)]
    ranks = {i: _DATE_NAMES.index(h) for i, h in enumerate(map(plain, header)) if h in _DATE_NAMES}
    column = min(dated, key=lambda i: (ranks.get(i, math.inf), i))
    places = [f"{path}, line {line}" for line, _ in body]
    return Sheet(header, [row for _, row in body], places, separator, column)
