"""A sheet's rows as one bar a day."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from itertools import groupby, pairwise
from statistics import median_low
from typing import NamedTuple

from fsra.data.sniff.quotes import Quotes
from fsra.data.sniff.sheet import Sheet
from fsra.errors import InputError, warn
from fsra.market import Bar

_OF_A_DAY: dict[str, Callable[[Sequence[float]], float]] = {
    "open": lambda values: values[0],
    "high": max,
    "low": min,
    "close": lambda values: values[-1],
    "adjusted": lambda values: values[-1],
    "volume": math.fsum,
    "dividend": max,
    "split": max,
}


@dataclass(frozen=True)
class DailyBars:
    by_day: Mapping[date, Bar]  # in date order
    places: Mapping[date, str]
    adjusted: Mapping[date, float]  # the adjusted closes, if the file has them
    dividends: Mapping[date, float]  # a share's, on the day from which it is traded without
    splits: Mapping[date, float]  # new shares for each old one, as a column states them


def daily_bars(
    sheet: Sheet,
    quotes: Quotes,
    stamps: Sequence[date],
    needed: Sequence[str],
) -> DailyBars:
    """Gather each day's rows by their times, in whatever order they stand.

    Args:
        sheet: The rows.
        quotes: Their columns by role.
        stamps: Each row's day, or its time if a day has several.
        needed: The roles that are traded on. Only these must be readable and free of conflict.
    """
    lenient = replace(sheet, hints=replace(sheet.hints, keep=sheet.hints.keep or "first"))
    daily: dict[str, dict[date, float]] = {}
    places: dict[date, str] = {}
    for role, column in sorted(quotes.items(), key=lambda item: item[0] not in needed):
        if role in needed:
            found = sheet.by_day(stamps, sheet.numbers(column))
        else:
            found = lenient.by_day(stamps, _readable(sheet, column))
        known = ((_day(at), *own) for at, own in found.items() if not math.isnan(own[0]))
        daily[role] = {}
        for day, group in groupby(known, key=lambda row: row[0]):
            rows = list(group)
            daily[role][day] = _OF_A_DAY[role]([value for _, value, _ in rows])
            places.setdefault(day, rows[0][2])
    adjusted = daily.pop("adjusted", {})
    dividends = {day: cash for day, cash in daily.pop("dividend", {}).items() if cash > 0}
    splits = {day: ratio for day, ratio in daily.pop("split", {}).items() if 0 < ratio != 1}
    by_day = {
        day: Bar(day, **{role: own[day] for role, own in daily.items() if day in own})
        for day in sorted(places)
    }
    return DailyBars(by_day, places, adjusted, dividends, splits)


def _readable(sheet: Sheet, column: int) -> list[float]:
    try:
        return sheet.numbers(column)
    except InputError as error:
        warn(f"Cells of {sheet.heading(column)!r} that are not numbers count as empty.", str(error))
        return sheet.spare_numbers(column)


def _day(stamp: date) -> date:
    return stamp.date() if isinstance(stamp, datetime) else stamp


SLACK = 1.005  # vendors take a bar's four prices from slightly different feeds
LARGE_JUMP = 1.8  # a split of 2 for 1, less a day's move
THREE_FOR_TWO = (1.45, 1.55)
WITHIN_A_DAY = 5  # from an open to its close: a new unit, or a number that lost its last digits
NEW_UNIT = 50  # however wild the other days are
UNUSUAL = 8  # times the usual move
NEARBY = 5  # days on either side


class Quote(NamedTuple):
    """One of a file's prices. Quotes sort by time."""

    day: date
    is_close: bool


class Jump(NamedTuple):
    to: Quote
    old: float
    new: float


def contradictions(bars: DailyBars, headings: Mapping[str, str]) -> dict[date, str]:
    """The days whose high and low do not hold their open and close, with words for each."""
    found = {day: pair for day, bar in bars.by_day.items() if (pair := _contradiction(bar))}
    return {
        day: f"on {day}, {headings[lower]!r} is above {headings[higher]!r}."
        for day, (lower, higher) in found.items()
    }


def _contradiction(bar: Bar) -> tuple[str, str] | None:
    if bar.low > bar.high > 0:
        return "low", "high"
    return outside(bar, "open") or outside(bar, "close")


def outside(bar: Bar, role: str) -> tuple[str, str] | None:
    """If the bar does not hold its "open" or its "close", the two roles that are out of order."""
    price = getattr(bar, role)
    if price > SLACK * bar.high > 0:
        return role, "high"
    return ("low", role) if bar.low > SLACK * price > 0 else None


def jumps(bars: DailyBars, trades_daily: bool) -> Iterator[Jump]:
    """A split or a new unit shows between one day's last price and the next day's first."""
    priced = [bar for bar in bars.by_day.values() if bar.open > 0 or bar.close > 0]
    nights = [
        Jump(
            Quote(after.day, not after.open > 0),
            before.close if before.close > 0 else before.open,
            after.open if after.open > 0 else after.close,
        )
        for before, after in pairwise(priced)
    ]
    sizes = [_size(night.old, night.new) for night in nights]
    usual = _usual(sizes)
    for n, (night, size) in enumerate(zip(nights, sizes, strict=True)):
        if not _is_large(size, usual, trades_daily):
            continue
        # A real crash comes among wild days, as ETH's did in its first week.
        if _is_large(size, _usual(sizes[max(0, n - NEARBY) : n + NEARBY + 1]), trades_daily):
            yield night
    whole = [bar for bar in priced if bar.open > 0 and bar.close > 0]
    usual = _usual([_size(bar.open, bar.close) for bar in whole])
    for bar in whole:
        size = _size(bar.open, bar.close)
        # On a split's own day, a vendor may give the open in old shares and the close in new.
        is_split = not trades_daily and size >= LARGE_JUMP and _is_large(size, usual, trades_daily)
        if is_split or size > WITHIN_A_DAY:
            yield Jump(Quote(bar.day, True), bar.open, bar.close)


def is_jump(old: float, new: float, earlier: Sequence[float], kind: str) -> bool:
    """Whether a move looks like a split or a new unit, for an asset with these earlier prices."""
    usual = _usual([_size(*pair) for pair in pairwise(earlier) if pair[0] > 0 and pair[1] > 0])
    return old > 0 and new > 0 and _is_large(_size(old, new), usual, kind == "cryptocurrency")


def _size(old: float, new: float) -> float:
    return max(old / new, new / old)


def _usual(sizes: Sequence[float]) -> float:
    return math.log(median_low(sizes)) if sizes else 0


def _is_large(size: float, usual: float, trades_daily: bool) -> bool:
    """Coins do fall by a third in a day, and do not split three for two."""
    three_for_two = not trades_daily and THREE_FOR_TWO[0] < size < THREE_FOR_TWO[1]
    return (size >= LARGE_JUMP or three_for_two) and (
        size > NEW_UNIT or math.log(size) > UNUSUAL * usual
    )
