"""A sheet's rows as one bar a day."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from operator import itemgetter
from statistics import median_low
from typing import NamedTuple

from fsra.data.sniff.quotes import Quotes
from fsra.data.sniff.sheet import Sheet
from fsra.errors import InputError, warn
from fsra.market import Bar, as_day

_OF_A_DAY: dict[str, Callable[[Sequence[float]], float]] = {
    "open": itemgetter(0),
    "high": max,
    "low": min,
    "close": itemgetter(-1),
    "adjusted": itemgetter(-1),
    "volume": math.fsum,
    "dividend": max,
    "split": max,
}


@dataclass(frozen=True)
class DailyBars:
    """One asset's bars, with where each day is in its file, and what adjusts its prices."""

    by_day: Mapping[date, Bar]  # in date order
    places: Mapping[date, str]
    adjusted: Mapping[date, float]  # the adjusted closes, if the file has them
    dividends: Mapping[date, float]  # a share's, on the day from which it is traded without
    splits: Mapping[date, float]  # new shares for each old one, as a column states them

    @cached_property
    def nights(self) -> dict[date, tuple[float, float]]:
        """For each day with a price but the first, the last price before it and its own first."""
        priced = [bar for bar in self.by_day.values() if bar.open > 0 or bar.close > 0]
        return {
            after.day: (
                before.close if before.close > 0 else before.open,
                after.open if after.open > 0 else after.close,
            )
            for before, after in pairwise(priced)
        }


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
    days = {stamp: as_day(stamp) for stamp in stamps}
    daily: dict[str, dict[date, float]] = {}
    places: dict[date, str] = {}
    for role, column in sorted(quotes.items(), key=lambda item: item[0] not in needed):
        if role in needed:
            found = sheet.by_day(stamps, sheet.numbers(column))
        else:
            found = lenient.by_day(stamps, _readable(sheet, column))
        values: dict[date, list[float]] = defaultdict(list)
        for stamp, (value, place) in found.items():
            if not math.isnan(value):
                values[days[stamp]].append(value)
                places.setdefault(days[stamp], place)
        daily[role] = {day: _OF_A_DAY[role](own) for day, own in values.items()}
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


class Quote(NamedTuple):
    """One of a file's prices. Quotes sort by time."""

    day: date
    is_close: bool


Traded = dict[date, tuple[float, Quote]]  # each decision's price, and which of the file's it is


def less_an_unfinished_close(
    bars: DailyBars, moments: Sequence[datetime], trades_daily: bool
) -> DailyBars:
    """The bars of these times. If the last day stops earlier than usual, only its open is kept."""
    ends = {moment.date(): moment for moment in sorted(moments)}
    *earlier, last = ends.values()
    if not earlier or last.date() not in bars.by_day:
        return bars
    leeway = timedelta(minutes=5) if trades_daily else timedelta(hours=1)  # clocks change
    usual = median_low(end.time() for end in earlier[-5:])
    if last + leeway >= datetime.combine(last.date(), usual, last.tzinfo):
        return bars
    opened = Bar(last.date(), open=bars.by_day[last.date()].open)
    return replace(bars, by_day={**bars.by_day, last.date(): opened})
