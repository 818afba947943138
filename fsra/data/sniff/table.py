"""The table in a text or a workbook: its separator, its header, and which rows are data.

Titles, units, repeated headers, totals and footers around the data are left out.
"""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from statistics import median_high
from typing import Any

from fsra.data.sniff import cells
from fsra.data.sniff.headings import DATES, Columns, names_a_time, plain, refusal
from fsra.data.sniff.sources import LIMITS, Opened, Placed, check
from fsra.errors import InputError, warn

_UNIT = re.compile(r"[\[(].*[\])]|\W*")
_SUMMARY = re.compile(r"(totals?|sum|average|mean|source|notes?)\b|#", re.IGNORECASE)
Line = tuple[int, list[cells.Cell]]  # a row, with its number in the file
_TOP = 60  # the lines in which the separator and the header are looked for
_SEPARATORS = ";\t|,"  # the comma comes last, since it may be a decimal mark
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # full-width signs and digits


def _has_date(row: Sequence[cells.Cell]) -> bool:
    return any(map(cells.is_moment, row))


def _is_data(row: Sequence[cells.Cell]) -> bool:
    """Whether a row has a date and something beside it."""
    filled = [cell for cell in row if cell != ""]
    return len(filled) > 1 and _has_date(filled)


def _separator_of(opened: Opened) -> str:
    """The separator that gives the most dated rows, and then the most rows of one width."""
    if opened.rows is not None:
        return ","
    end = 0
    for _ in range(_TOP):
        end = opened.text.find("\n", end) + 1 or len(opened.text)
    top = opened._replace(text=opened.text[:end])

    def merit(separator: str) -> tuple[int, int]:
        check(top.text.count(separator), "cells", opened.name)
        rows = [row for _, row in _split(top, separator)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        check(min(widths, default=0), "columns", opened.name)
        return sum(map(_is_data, rows)), max(widths.values(), default=0)

    return max(_SEPARATORS, key=merit)


def _split(opened: Opened, separator: str, strict: bool = False) -> Iterator[tuple[int, list[Any]]]:
    """Each row that is not empty, with its line. With `strict`, an open quote is an error."""
    if opened.rows is not None:
        for line, values in enumerate(opened.rows, start=1):
            typed = [cells.typed(value) for value in values]
            if typed.count("") < len(typed):
                yield line, typed
        return
    csv.field_size_limit(max(csv.field_size_limit(), len(opened.text)))
    lines = io.StringIO(opened.text)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        for texts in reader:
            row = [text.strip() for text in texts]
            if any(row):
                yield reader.line_num, row
    except csv.Error as error:
        raise InputError(
            f"{opened.place(reader.line_num)} is not valid CSV: {error}. Close each quote, and "
            "double those inside a text."
        ) from None


def table_lines(opened: Opened) -> tuple[str, list[Line]]:
    """The separator and the rows of a table of numbers, within the limits on its size."""
    if not opened.text.isascii():
        opened = opened._replace(text=opened.text.translate(_NARROW))
    check(opened.text.count("\n") - 1, "rows", opened.name)
    check(max(map(opened.text.count, _SEPARATORS)), "cells", opened.name)
    separator = _separator_of(opened)
    lines = list(_split(opened, separator))
    check(max((len(row) for _, row in lines), default=0), "columns", opened.name)
    return separator, lines


def texts_of(row: Sequence[cells.Cell]) -> list[str]:
    """A row's cells as plain text, with full-width signs made narrow."""
    return [unicodedata.normalize("NFKC", cells.shown(cell)) for cell in row]


def find_header(lines: Sequence[Line]) -> tuple[list[str], int | None]:
    """The header, if there is one, and where the dated rows begin, if there are any.

    A title above the header may hold a date too.
    """
    rows = [texts_of(row) for _, row in lines[:_TOP]]
    data = [i for i, (_, row) in enumerate(lines[:_TOP]) if _is_data(row)]
    if not data:
        return [], None
    usual_width = median_high(sum(map(bool, rows[i])) for i in data)
    wide = {
        i: {*map(plain, row)}
        for i, row in enumerate(rows)
        if len(row) > 1 and not _has_date(row) and sum(map(bool, row)) >= max(1, usual_width - 2)
    }
    units = [i for i in wide if all(map(_UNIT.fullmatch, rows[i]))]
    worded = [i for i in wide if not any(map(_is_number, rows[i]))]
    named = [i for i, words in wide.items() if words & {*DATES, "open", "close"}]
    above = [i for i in worded if i < data[0] and i not in units]
    timed = [i for i in above if any(map(names_a_time, rows[i]))]
    if above:  # then a row of units is not the header
        named = [i for i in named if i not in units]
    if named:
        found = max(named, key=lambda i: (i in worded, len(wide[i])))
    elif above:
        found = max(timed[-1:] + above[-1:], key=lambda i: len(wide[i] - {""}))
    else:
        return [], data[0]
    first = next((i for i in data if i > found), data[0])
    return _told_apart(rows[found], rows[:first]), first


def _is_number(text: str) -> bool:
    return re.fullmatch(r"[\d.,]+", text) is not None


def _told_apart(header: list[str], above: Sequence[list[str]]) -> list[str]:
    """Where headings repeat, another row may name each column's ticker. It joins the heading."""
    filled = [i for i, heading in enumerate(header) if i and heading]
    if len({header[i] for i in filled}) == len(filled):
        return header
    for row in above:
        labels = [*row, *[""] * len(header)]
        for i in range(1, len(header)):
            labels[i] = labels[i] or labels[i - 1]  # as under a merged cell
        if len({(header[i], labels[i]) for i in filled}) == len(filled):
            return [
                f"{heading} {labels[i]}".strip() if i in filled else heading
                for i, heading in enumerate(header)
            ]
    return header


def body_of(lines: Sequence[Line], header: Sequence[str], dates: int) -> list[Line]:
    """The rows of data, less repeated headers, totals and a footer."""
    body = [(line, row) for line, row in lines if row != header and not _is_remark(row, dates)]
    while body and not _has_date(last := body[-1][1]) and len(last) - last.count("") == 1:
        body.pop()
    return body


def _is_remark(row: Sequence[cells.Cell], dates: int) -> bool:
    first = row[0] or next(cell for cell in row if cell != "")
    if not isinstance(first, str) or not _SUMMARY.match(first):
        return False
    return first.startswith("#") or not _has_date(row[dates : dates + 1])


def undated_header(
    opened: Opened, lines: Sequence[Line], columns: Columns, label: str
) -> tuple[list[str], int]:
    """The header and the first row of data, where no cell has a whole date.

    Only the user's `columns` can then say where the dates are.
    """
    problem = f"{opened.name} has no rows with a date and a value."
    if len(lines) < 2 or len(lines[0][1]) < 2:
        raise InputError(f"{problem} Give one row a day, with commas or tabs between cells.")
    top = lines[0][1]
    header, first = ([], 0) if any(map(cells.is_bare_number, top)) else (texts_of(top), 1)
    if "date" not in columns:
        problem += " A date is written as 2024-01-31, or as a year, a month and a day joined by +."
        raise refusal(problem, header, texts_of(lines[first][1]), f"{label}date=1+2+3")
    return header, first


def less_a_cut_row(opened: Opened, lines: list[Line]) -> list[Line]:
    """The lines, less a short last one with no line end, as a broken download leaves."""
    if opened.form != "CSV" or len(lines) < 3 or opened.text.endswith("\n"):
        return lines
    line, last = lines[-1]
    is_short = len(last) < min(len(row) for _, row in lines[-3:-1])
    if is_short and (cells.looks_numeric(last[0]) or any(map(cells.is_moment, last))):
        text = " ".join(texts_of(last))[: cells.LONGEST]
        warn(f"{opened.place(line)}: the last row, {text!r}, looks cut off, so it is left out.")
        return lines[:-1]
    return lines


def table_records(source: Opened, is_wanted: Callable[[str], bool]) -> Iterator[Placed]:
    """Each row of a table of texts by its headings, which are numbers if there is no header.

    Such rows may have no dates, so the header is the row with the most headings that `is_wanted`.
    """
    # Too many lines are refused at once, unless quotes could join them.
    if '"' not in source.text and (ends := source.text.count("\n")) > LIMITS["articles"]:
        check(ends - source.text.count("\n\n") - 1, "articles", source.name)
    lines = _split(source, _separator_of(source), strict=True)
    top = list(islice(lines, _TOP))
    header, first = _header_by_words([row for _, row in top], is_wanted)
    check(len(header), "columns", source.name)
    keys = _distinct(header)
    for number, (line, row) in enumerate(chain(top[first:], lines), start=1):
        check(number, "articles", source.name)
        if any(cell != "" for cell in row[len(keys) :]):
            raise InputError(
                f"{source.place(line)} has more cells than the header. Quote its text."
            )
        if row != header:
            yield source.place(line), dict(zip(keys, chain(row, [""] * len(keys)), strict=False))


def _header_by_words(
    rows: Sequence[list[Any]], is_wanted: Callable[[str], bool]
) -> tuple[list[str], int]:
    """The header, and where the rows below it begin."""
    first = next((i for i, row in enumerate(rows) if _is_data(row)), len(rows))
    undated = {i: texts_of(row) for i, row in enumerate(rows) if not _has_date(row)}
    known = [
        i
        for i, row in undated.items()
        if any(is_wanted(cell) for cell in row if len(cell) < cells.LONGEST)
    ]

    def merit(i: int) -> tuple[bool, int]:
        """A title above the header may have a wanted word too."""
        short = [cell for cell in undated[i] if 0 < len(cell) < cells.LONGEST]
        return len(short) > 1, sum(is_wanted(cell) or names_a_time(cell) for cell in short)

    if known:
        found = max(known, key=merit)
    elif first == 0 or not rows:
        return [""] * max(map(len, rows), default=0), 0
    else:
        found = max(range(first), key=lambda i: sum(cell != "" for cell in rows[i]))
    return texts_of(rows[found]), found + 1


def _distinct(header: Sequence[str]) -> list[str]:
    return [
        heading if heading and heading not in header[:i] else f"{heading} {i + 1}".strip()
        for i, heading in enumerate(header)
    ]
