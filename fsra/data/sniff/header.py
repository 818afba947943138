"""Where a table's header is, and which of the rows below it are data."""

import re
import unicodedata
from collections.abc import Sequence
from statistics import median_high

from fsra.data.sniff import cells
from fsra.data.sniff.headings import DATES, plain
from fsra.data.sniff.rows import TOP, has_date, is_data

Line = tuple[int, list[cells.Cell]]  # a row, with its number in the file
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
    named = [i for i, words in wide.items() if words & {*DATES, "open", "close"}]
    worded = [i for i in wide if i < data[0] and not any(map(_is_number, rows[i]))]
    if not named and not worded:
        return [], data[0]
    found = max(named, key=lambda i: len(wide[i])) if named else worded[-1]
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
