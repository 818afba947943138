"""Where a table's header is, and which of the rows below it are data."""

import re
import unicodedata
from collections.abc import Sequence
from statistics import median_high

from fsra.data.sniff import cells
from fsra.data.sniff.columns import Columns, refusal
from fsra.data.sniff.headings import DATES, names_a_time, plain
from fsra.data.sniff.rows import TOP, Line, has_date, is_data
from fsra.data.sniff.sources import Opened
from fsra.errors import InputError, warn

_UNIT = re.compile(r"[\[(].*[\])]|\W*")
_SUMMARY = re.compile(r"(totals?|sum|average|mean|source|notes?)\b|#", re.IGNORECASE)


def texts_of(row: Sequence[cells.Cell]) -> list[str]:
    return [unicodedata.normalize("NFKC", cells.shown(cell)) for cell in row]


def find_header(lines: Sequence[Line]) -> tuple[list[str], int | None]:
    """The header, if there is one, and where the dated rows begin, if there are any.

    A title above the header may hold a date too.
    """
    rows = [texts_of(row) for _, row in lines[:TOP]]
    data = [i for i, (_, row) in enumerate(lines[:TOP]) if is_data(row)]
    if not data:
        return [], None
    usual_width = median_high(sum(map(bool, rows[i])) for i in data)
    wide = {
        i: {*map(plain, row)}
        for i, row in enumerate(rows)
        if len(row) > 1 and not has_date(row) and sum(map(bool, row)) >= max(1, usual_width - 2)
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
    while body and not has_date(last := body[-1][1]) and len(last) - last.count("") == 1:
        body.pop()
    return body


def _is_remark(row: Sequence[cells.Cell], dates: int) -> bool:
    first = next(cell for cell in row if cell != "")
    if not isinstance(first, str) or not _SUMMARY.match(first):
        return False
    return first.startswith("#") or not has_date(row[dates : dates + 1])


def undated_header(
    opened: Opened, lines: Sequence[Line], columns: Columns, label: str
) -> tuple[list[str], int]:
    """With no whole date in any cell, only the user can say where the dates are."""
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
    """A download that broke off ends in a short row with no line end. Its last cell is suspect."""
    if opened.form != "CSV" or len(lines) < 3 or opened.text.endswith("\n"):
        return lines
    line, last = lines[-1]
    is_short = len(last) < min(len(row) for _, row in lines[-3:-1])
    if is_short and (cells.looks_numeric(last[0]) or any(map(cells.is_moment, last))):
        text = " ".join(texts_of(last))[: cells.LONGEST]
        warn(f"{opened.place(line)}: the last row, {text!r}, looks cut off, so it is left out.")
        return lines[:-1]
    return lines
