"""Days and numbers as people write them. A column is read as a whole, and never guessed at."""

import math
import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from itertools import pairwise

from fsra.data.hints import Hints
from fsra.data.sniff.headings import plain
from fsra.errors import InputError, option

LONGEST = 80  # characters of a date or a number
UNSTATED = timezone(timedelta(), "unstated")  # the zone of a time that names none: UTC, in effect
# How the months' names begin in English, German, French, Spanish, Portuguese and Italian.
_MONTHS = (
    *("jan|ene|gen", "fe[bv]", "mar|mrz", "a[pbv]r", "ma[yig]", "jun|juin|giu", "jul|juil|lug"),
    *("aug|aou|ago", "se[pt]", "o[ckut]t", "nov", "de[cz]|dic"),
)
# CST and IST name several zones. Each is read as the westmost, which makes a time the latest.
_ZONES = {
    **{"z": 0, "ut": 0, "utc": 0, "gmt": 0, "bst": 1, "ist": 1, "cet": 1, "cest": 2, "msk": 3},
    **{"hkt": 8, "sgt": 8, "jst": 9, "kst": 9, "edt": -4, "est": -5, "et": -5, "cdt": -5},
    **{"cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8, "pt": -8},
}
_CLOCK = re.compile(
    r"[t ,]+(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([ap]m)?"
    rf" ?({'|'.join(_ZONES)})? ?([+-]\d\d?(?::?\d\d)?)?(?: utc| ?\([a-z ]+\))?$"
)
_WEEKDAY = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b")
_BLANKS = ("", "-", "--", "n/a", "#n/a", "na", "nan", "null", "none", "<nil>")
_SCALES = {"k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12}
_DECORATION = re.compile(r"us\$|usdt?|eur|[$€£¥\s'’_]")


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip().lower().replace("−", "-")


def moment(cell: str, day_first: bool = False, zone: tzinfo | None = None) -> datetime | None:
    """The time in a cell, in its own zone or else in `zone`. None if it holds no date."""
    if len(cell) > LONGEST:
        return None
    text, zone = _clean(cell).lstrip("'"), zone or UNSTATED
    if packed := re.fullmatch(r"((?:19|20)\d{6})t?(\d\d)(\d\d)(\d\d)(z?)", text):
        text = "{} {}:{}:{}{}".format(*packed.groups())
    try:
        if re.fullmatch(r"\d{9,19}(\.\d+)?", text):
            seconds = float(text)
            while seconds > 1e11:  # milliseconds, microseconds or nanoseconds
                seconds /= 1000
            return datetime.fromtimestamp(seconds, UTC)
        if re.fullmatch(r"[345]\d{4}(\.0+)?", text):  # a spreadsheet's day number
            return datetime(1899, 12, 30, tzinfo=zone) + timedelta(days=float(text))
        clock = _CLOCK.search(text)
        day = _day(text[: clock.start()] if clock else text, day_first)
        if day is None or not 1700 < day.year < 2300:
            return None
        return datetime.combine(day, _time(clock, zone) if clock else time(tzinfo=zone))
    except (ValueError, OverflowError, OSError):
        return None


def _time(clock: re.Match[str], zone: tzinfo) -> time:
    hour, minute, second, half, name, offset = clock.groups()
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    if name:
        zone = timezone(timedelta(hours=_ZONES[name]))
    if offset:
        digits = offset[1:].replace(":", "")
        h, m = (digits[:-2], digits[-2:]) if len(digits) > 2 else (digits, "0")
        zone = timezone(int(f"{offset[0]}1") * timedelta(hours=int(h), minutes=int(m)))
    return time(hours, int(minute), int(second or 0), tzinfo=zone)


def _day(text: str, day_first: bool) -> date | None:
    if re.fullmatch(r"(19|20)\d{6}", text):
        return date.fromisoformat(text)
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", _WEEKDAY.sub("", text))
    parts = [plain(part) for part in re.findall(r"[a-zà-ÿ]+|\d+", text) if part not in ("de", "of")]
    named = [p for p in parts if p.isalpha()]
    if len(parts) != 3 or len(named) > 1 or (not named and "," in text):
        return None
    if named:
        (month,) = (n for n, starts in enumerate(_MONTHS, 1) if re.match(starts, named[0]))
        first, second = (p for p in parts if p.isdigit())
        year, day = (first, second) if len(first) == 4 else (second, first)
    elif len(parts[0]) == 4:
        year, month, day = parts[0], int(parts[1]), parts[2]
    else:
        day, other = parts[:2] if day_first else parts[1::-1]
        year, month = parts[2], int(other)
    if len(year) not in (2, 4):
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    return date(century + int(year), month, int(day))


def is_moment(cell: str) -> bool:
    return bool(moment(cell) or moment(cell, day_first=True))


def moments(cells: Sequence[str], places: Sequence[str], hints: Hints) -> list[datetime]:
    """A column of dates. If 01/02 could be either, the reading that spaces them by days wins."""
    orders, zone = (False, True) if hints.day_first is None else (hints.day_first,), hints.zone
    readings = [[moment(cell, order, zone) for cell in cells] for order in orders]
    whole = [[m for m in reading if m] for reading in readings if all(reading)]
    if not whole:
        bad = max(reading.index(None) for reading in readings)
        raise InputError(
            f"{places[bad]}: {cells[bad][:LONGEST]!r} is not a date. Write it as YYYY-MM-DD."
        )
    if whole[0] == whole[-1]:
        return whole[0]
    daily = [sum((b - a).days < 5 for a, b in pairwise(sorted(set(r)))) for r in whole]
    if daily[0] == daily[1]:
        first = next(i for i, (a, b) in enumerate(zip(*whole, strict=True)) if a != b)
        raise InputError(
            f"{places[first]}: {cells[first]!r} could have the day or the month first. "
            f"Say which with --month-first or {option('day_first')}."
        )
    return whole[daily[1] > daily[0]]


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The mark that the cells show to be decimal, or None if all could be read both ways."""
    for cell in (cell for cell in cells if len(cell) <= LONGEST):
        marks = re.findall(r"[.,]", cell)
        digits = re.fullmatch(
            r"\D*(\d*)[.,](\d+)(e[+-]?\d+)?\D*", _DECORATION.sub("", _clean(cell))
        )
        if len(set(marks)) == 2:
            return marks[-1]
        if digits and (len(digits[2]) != 3 or not 0 < len(digits[1].lstrip("0")) <= 3 or digits[3]):
            return marks[0]
        if re.fullmatch(r"\D*\d{1,3}([.,]\d{3}){2,}\D*", cell):
            return "," if marks[0] == "." else "."
    return None


def number(cell: str, mark: str, place: str) -> float:
    """The number in a cell whose decimal mark is `mark`. NaN if the cell is blank."""
    text = _clean(cell)
    if text in _BLANKS:
        return math.nan
    text = _DECORATION.sub("", text).removesuffix("%")
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    point, group = re.escape(mark), "," if mark == "." else "."
    whole = rf"(?:\d+|\d{{1,3}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}})"
    found = len(text) <= LONGEST and re.fullmatch(
        rf"([+-]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:e[+-]?\d+)?)([kmbt]?)", text
    )
    if not found:
        raise InputError(
            f"{place}: {cell[:LONGEST]!r} is not a number. Correct it, or leave the cell empty."
        )
    return float(found[1].replace(group, "").replace(mark, ".")) * _SCALES.get(found[2], 1)
