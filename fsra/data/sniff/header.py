"""Where a table's header is, and which of the rows below it are data."""

import math
import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from itertools import pairwise
from statistics import median_high, median_low

from fsra.data.sniff import cells
from fsra.data.sniff.headings import (
    DATES,
    SHORT_DATES,
    Columns,
    locate_all,
    names_a_time,
    plain,
    refusal,
)
from fsra.data.sniff.sources import TOP, Line, Opened, has_date, is_data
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


Rows = Sequence[Sequence[cells.Cell]]
_SAMPLE = 200  # the rows that are looked at
_PACKED_CLOCK = re.compile(r"([012]?\d)([0-5]\d)([0-5]\d)")
_WIDEST_OFFSET = timedelta(hours=14)


def stamp_columns(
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


def _sample(rows: Rows, column: int) -> list[cells.Cell]:
    return [row[column] if column < len(row) else "" for row in rows[:_SAMPLE]]


def _moments(rows: Rows, column: int) -> list[datetime | None]:
    return [cells.moment(cell) or cells.moment(cell, True) for cell in _sample(rows, column)]


def _date_column(header: Sequence[str], rows: Rows) -> int:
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


def _finer_column(header: Sequence[str], rows: Rows, dates: int) -> int:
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


def _time_column(header: Sequence[str], rows: Rows, dates: int) -> int | None:
    """The column that holds the time of day, where the dates have none."""
    if any(moment and moment.time() != time() for moment in _moments(rows, dates)):
        return None
    headed = [i for i, heading in enumerate(header) if plain(heading) == "time" and i != dates]
    for column in (*headed, dates + 1):
        clock = r"\d\d?:\d\d.{0,15}" + (f"|{_PACKED_CLOCK.pattern}" if column in headed else "")
        if all(re.fullmatch(clock, cells.shown(cell)) for cell in _sample(rows, column)):
            return column
    return None


def joined(parts: Sequence[cells.Cell]) -> str:
    """One stamp from a date and a time, or from a year, a month, a day and perhaps a time."""
    texts = [cells.shown(part) for part in parts]
    if packed := _PACKED_CLOCK.fullmatch(texts[-1]):
        texts[-1] = ":".join(packed.groups())
    if len(texts) >= 3:
        texts[:3] = ["-".join(texts[:3])]
    return " ".join(texts)
