"""A sheet's rows as one bar a day, adjusted where the file shows a split."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from itertools import groupby, pairwise

from fsra.data.sniff.quotes import Quotes
from fsra.data.sniff.sheet import Sheet
from fsra.errors import InputError, option, warn
from fsra.market import Bar

SMALLEST_SPLIT = 1.15  # a larger step in the adjustment is no ordinary dividend
SMALLEST_DIVIDEND = 1.001  # a smaller one may be rounding
_OF_A_DAY: dict[str, Callable[[Sequence[float]], float]] = {
    "open": lambda values: values[0],
    "high": max,
    "low": min,
    "close": lambda values: values[-1],
    "adjusted": lambda values: values[-1],
    "volume": math.fsum,
}


@dataclass(frozen=True)
class DailyBars:
    by_day: Mapping[date, Bar]  # in date order
    places: Mapping[date, str]
    adjusted: Mapping[date, float]  # the adjusted closes, if the file has them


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
    by_day = {
        day: Bar(day, **{role: own[day] for role, own in daily.items() if day in own})
        for day in sorted(places)
    }
    return DailyBars(by_day, places, adjusted)


def _readable(sheet: Sheet, column: int) -> list[float]:
    try:
        return sheet.numbers(column)
    except InputError as error:
        warn(f"{error} Until then, such cells of {sheet.heading(column)!r} count as empty.")
        return sheet.spare_numbers(column)


def _day(stamp: date) -> date:
    return stamp.date() if isinstance(stamp, datetime) else stamp


def adjusted(bars: DailyBars, sheet: Sheet, quotes: Quotes) -> tuple[DailyBars, str]:
    """The bars to trade on, and words for what was done to them."""
    wanted = sheet.hints.adjust
    factors = {
        day: close / bars.by_day[day].close
        for day, close in bars.adjusted.items()
        if close > 0 and bars.by_day[day].close > 0
    }
    if not factors:
        if wanted:
            warn(f"{sheet.name} has no adjusted closes beside its closes, so nothing is adjusted.")
        return bars, ""
    heading = sheet.heading(quotes["adjusted"])
    splits = _splits(bars, factors)
    if wanted or (wanted is None and splits):
        if wanted is None:
            warn(
                f"{sheet.name}: {heading!r} shows a split on {min(splits)}, so all prices are "
                "adjusted by it, for dividends too."
            )
        return _rescaled(bars, factors, splits), f", adjusted by {heading!r}"
    if wanted is None and max(factors.values()) / min(factors.values()) >= SMALLEST_DIVIDEND:
        warn(
            f"{sheet.name}: {heading!r} shows dividends, which these returns leave out. Include "
            f"them with {option('adjust')}."
        )
        return bars, ", without dividends"
    return bars, ""


def _splits(bars: DailyBars, factors: Mapping[date, float]) -> dict[date, float]:
    """New shares for each old one, on the days when a large adjustment smooths a jump."""
    splits = {}
    for before, day in pairwise(factors):
        step = factors[day] / factors[before]
        move = bars.by_day[day].close / bars.by_day[before].close
        smooths = abs(math.log(move * step)) < abs(math.log(move))
        if smooths and max(step, 1 / step) >= SMALLEST_SPLIT:
            splits[day] = step
    return splits


def _rescaled(
    bars: DailyBars, factors: Mapping[date, float], splits: Mapping[date, float]
) -> DailyBars:
    """A day with no adjusted close, such as one that has only opened, takes the factor before."""
    factor = next(iter(factors.values()))
    shares = math.prod(splits.values())
    by_day = {}
    for day, bar in bars.by_day.items():
        factor = factors.get(day, factor)
        shares /= splits.get(day, 1)
        scaled = bar.scaled(day, price=factor, volume=shares)
        by_day[day] = scaled._replace(close=bars.adjusted[day]) if day in factors else scaled
    return replace(bars, by_day=by_day)
