"""Which column of a table says when each row is from."""

import math
import re
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from itertools import pairwise
from statistics import median_low

from fsra.data.sniff import cells
from fsra.data.sniff.columns import Columns, locate_all
from fsra.data.sniff.header import body_of
from fsra.data.sniff.headings import DATES, SHORT_DATES, names_a_time, plain
from fsra.data.sniff.rows import Line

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
