"""A table of daily rows, less whatever surrounds them."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from functools import cached_property
from statistics import median_high
from typing import Any, TypeVar

from fsra.data import limits
from fsra.data.hints import NO_HINTS, Hints
from fsra.data.sniff import cells
from fsra.data.sniff.headings import DATES, plain
from fsra.data.sniff.records import json_records
from fsra.data.sources import Opened, Source, csv_text, open_source
from fsra.errors import InputError, option

T = TypeVar("T")
_Lines = list[tuple[int, list[str]]]  # each row with its line number
_TOP = 60  # the lines in which the header is looked for
_SUMMARY = re.compile(r"(totals?|sum|average|mean|source|notes?)\b|#", re.IGNORECASE)


@dataclass(frozen=True)
class Sheet:
    name: str
    form: str
    header: list[str]  # empty if the file has none
    rows: list[list[str]]
    places: list[str]  # each row's file and line
    separator: str
    date_column: int
    hints: Hints

    def heading(self, index: int) -> str:
        return (self.header[index] if index < len(self.header) else "") or f"column {index + 1}"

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

    @cached_property
    def moments(self) -> list[datetime]:
        stated = cells.moments(self.column(self.date_column), self.places, self.hints)
        universal = [moment.astimezone(UTC) for moment in stated]
        # UTC days that were exported in local time are still UTC days.
        return universal if all(moment.time() == time() for moment in universal) else stated

    @cached_property
    def _mark(self) -> str | None:
        skip = self.date_column
        others = [c for row in self.rows for i, c in enumerate(row) if i != skip and ":" not in c]
        return cells.decimal_mark([cell for cell in others if not re.search(r"[^\W\d]{4}", cell)])

    def numbers(self, index: int) -> list[float]:
        column = self.column(index)
        mark = self.hints.decimal or cells.decimal_mark(column) or self._mark
        if mark is None:
            for cell, place in zip(column, self.places, strict=True):
                if "," in cell or ("." in cell and self.separator == ";"):
                    raise InputError(
                        f"{place}: the mark in {cell[:40]!r} could set off decimals or thousands. "
                        f"Name the decimal mark with {option('decimal')}."
                    )
        return [cells.number(c, mark or ".", p) for c, p in zip(column, self.places, strict=True)]

    def by_day(self, days: Sequence[date], values: Sequence[T]) -> dict[date, tuple[T, str]]:
        """Each day's value and its place, in date order. A repeated row counts once."""
        found: dict[date, tuple[T, str]] = {}
        for day, value, place in zip(days, values, self.places, strict=True):
            earlier, where = found.setdefault(day, (value, place))
            if self.hints.keep == "last":
                found[day] = value, place
            elif self.hints.keep is None and repr(earlier) != repr(value):
                raise InputError(
                    f"{place}: {day} appears twice, and {where.rpartition(', ')[2]} has another "
                    f"value. Delete one, or choose the first or the last with {option('keep')}."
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
        if sum(map(bool, row)) >= max(1, usual_width - 2)
        and len(row) > 1
        and not _has_date(row)
        and not any(re.fullmatch(r"[\d.,]+", cell) for cell in row)
    }
    named = [i for i, words in worded.items() if words & {*DATES, "open", "close"}]
    named.sort(key=lambda i: -len(worded[i]))
    found = named[:1] or [i for i in worded if i < data[0]][-1:]
    if not found:
        return [], data[0]
    return lines[found[0]][1], next((i for i in data if i > found[0]), data[0])


def _with_tickers(header: list[str], above: _Lines) -> list[str]:
    """yfinance names each column's asset in a second row, which matters if there are several."""
    tickers = next((row for _, row in above if plain(row[0]) == "ticker" and row != header), [])
    if len({*tickers[1:]} - {""}) < 2 or len(tickers) != len(header):
        return header
    return [header[0], *(f"{h} {t}".strip() for h, t in zip(header[1:], tickers[1:], strict=True))]


def _body(lines: _Lines, header: list[str], dates: int) -> _Lines:
    """The rows of data, less repeated headers, totals and a footer."""
    body = [
        (line, row)
        for line, row in lines
        if row != header
        and not (_SUMMARY.match(first := next(filter(None, row))) and _is_remark(row, first, dates))
    ]
    while body and not _has_date(body[-1][1]) and sum(map(bool, body[-1][1])) == 1:
        body.pop()
    return body


def _is_remark(row: Sequence[str], first: str, dates: int) -> bool:
    return first.startswith("#") or not _has_date(row[dates : dates + 1])


def records_text(records: Sequence[Any], name: str) -> str:
    """JSON records as CSV text. Fields that hold lists or objects are left out."""
    if all(isinstance(record, list) for record in records):
        return csv_text([[], *records])
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{name} is not a list of records. Give one object for each day.")
    fields = {k: 0 for r in records for k, v in r.items() if not isinstance(v, list | dict)}
    limits.check_table(len(records), len(fields), name)
    return csv_text([fields, *(map(record.get, fields) for record in records)])


def read_sheet(source: Source | Opened, hints: Hints = NO_HINTS) -> Sheet:
    opened = source if isinstance(source, Opened) else open_source(source, hints.sheet)
    name, text = opened.name, opened.text
    if opened.form == "JSON":
        text = records_text([record for _, record in json_records(opened, "rows")], name)
    limits.check(text.count("\n") - 1, "rows", name)
    limits.check(max(map(text.count, ";\t|,")), "cells", name)
    text = unicodedata.normalize("NFKC", text)
    top = text.split("\n", _TOP)[:_TOP]
    try:
        splits = {separator: _split("\n".join(top), separator) for separator in ";\t|,"}
        widest = max((len(row) for lines in splits.values() for _, row in lines), default=0)
        limits.check(widest, "columns", name)
        separator = max(splits, key=lambda s: sum(_is_data(row) for _, row in splits[s]))
        lines = _split(text, separator)
    except csv.Error as error:
        raise InputError(f"{name} is not a CSV file: {error}. Check its quotes.") from None
    header, first = _header(lines[:_TOP])
    if first >= min(len(lines), _TOP):
        raise InputError(f"{name} has no rows with a date and a value. Give one row a day.")
    dated = [i for i, cell in enumerate(lines[first][1]) if cells.is_moment(cell)]
    ranks = {i: DATES.index(h) for i, h in enumerate(map(plain, header)) if h in DATES}
    column = min(dated, key=lambda i: (ranks.get(i, math.inf), i))
    body = _body(lines[first:], header, column)
    if not body:
        raise InputError(f"{name} has only remarks. Give one row a day.")
    for line, row in body:
        if header and any(row[len(header) :]):
            raise InputError(
                f"{opened.place(line)} has more cells than the header. Put quotes around any "
                f"value that holds {separator!r}."
            )
    rows, places = [row for _, row in body], [opened.place(line) for line, _ in body]
    header = _with_tickers(header, lines[:first])
    return Sheet(name, opened.form, header, rows, places, separator, column, hints)
