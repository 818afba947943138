"""A sheet's rows as one bar a day, with dividends and splits worked in, as a holder has them.

Adjusted closes rescale all prices. Without those, columns of dividends and splits are worked in,
unless the prices hold them already, as yfinance's do. A file that does not show which is refused.
So is a dividend that repeats from day to day, and a column of adjustment factors on its own.
"""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from operator import itemgetter
from statistics import fmean, median_low
from typing import NamedTuple

from fsra.data.sniff.headings import is_adjusted, plain
from fsra.data.sniff.quotes import Quotes
from fsra.data.sniff.sheet import Sheet
from fsra.errors import InputError, option, warn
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
SMALLEST_SPLIT = 1.15  # a larger step in the adjustment is no ordinary dividend
DECISIVE = 5.0  # as a log-likelihood ratio: odds of 150 to 1
_FACTOR = re.compile(r"(cum|price)?adj(ust(ed|ment)?)?(factor|ratio)|cfacpr|ajexdi")
_ByDay = Mapping[date, float]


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


def adjusted(bars: DailyBars, sheet: Sheet, quotes: Quotes, traded: str) -> tuple[DailyBars, str]:
    """The bars to trade on at their "open" or "close", and words for what was done to them."""
    hints = sheet.hints
    if hints.adjust is False:
        return bars, ""
    factors = {
        day: close / bars.by_day[day].close
        for day, close in bars.adjusted.items()
        if close > 0 and bars.by_day[day].close > 0
    }
    if factors:
        return _by_adjusted_closes(bars, factors, sheet, sheet.heading(quotes["adjusted"]))
    if is_adjusted(sheet.heading(quotes[traded])):
        return bars, ""
    if hints.lenient:
        if bars.dividends or hints.adjust:
            warn(f"{sheet.name} has no adjusted closes, so defaults 1 add no dividends.")
        return bars, ""
    _check_no_factors(sheet)
    if "dividend" in quotes or "split" in quotes:
        return _by_actions(bars, sheet, quotes)
    if hints.adjust:
        raise InputError(
            f"{sheet.name} has no adjusted closes beside its closes, and no dividends, so there is "
            f"nothing to adjust by. Export one of those, or leave out {option('adjust', True)}."
        )
    return bars, ""


def _check_no_factors(sheet: Sheet) -> None:
    """Vendors multiply by such a factor, divide by it or compound it, and no heading says which."""
    for column, heading in enumerate(sheet.header):
        if _FACTOR.fullmatch(plain(heading)) and len(set(sheet.values(column))) > 1:
            raise InputError(
                f"{sheet.name}: {heading!r} shows that the prices need adjusting. Export adjusted "
                f"closes too, or take the prices as they are with {option('adjust', False)}."
            )


def _by_adjusted_closes(
    bars: DailyBars, factors: _ByDay, sheet: Sheet, heading: str
) -> tuple[DailyBars, str]:
    splits = _shown_splits(bars, factors)
    if not (sheet.hints.adjust or splits):
        if _is_only_rounding(bars, factors):
            return bars, ""
        if sheet.hints.lenient:
            warn(
                f"{sheet.name}: {heading!r} shows dividends, which defaults 1 leave out.",
                f"Include them with {option('adjust', True)}.",
            )
            return bars, ", without dividends"
    if splits and not sheet.hints.adjust:
        warn(
            f"{sheet.name}: {heading!r} shows a split on {min(splits)}, so all prices are "
            "adjusted by it, for dividends too."
        )
    return _rescaled(bars, factors, splits), f", adjusted by {heading!r}"


def _is_only_rounding(bars: DailyBars, factors: _ByDay) -> bool:
    """Whether one factor gives every adjusted close, to the digits that the file has."""
    closes = [bars.adjusted[day] for day in factors]
    digits = next((n for n in range(2, 7) if all(round(c, n) == c for c in closes)), 7)
    slack = {day: 0.51 / 10**digits / bars.adjusted[day] + 1e-6 for day in factors}
    lowest = max(factor * (1 - slack[day]) for day, factor in factors.items())
    return lowest <= min(factor * (1 + slack[day]) for day, factor in factors.items())


def _shown_splits(bars: DailyBars, factors: _ByDay) -> dict[date, float]:
    """New shares for each old one, on the days when a large adjustment smooths a jump."""
    splits = {}
    for before, day in pairwise(factors):
        step = factors[day] / factors[before]
        move = bars.by_day[day].close / bars.by_day[before].close
        if _smooths(step, move) and max(step, 1 / step) >= SMALLEST_SPLIT:
            splits[day] = step
    return splits


def _smooths(step: float, move: float) -> bool:
    return move * step > 0 and abs(math.log(move * step)) < abs(math.log(move))


def _by_actions(bars: DailyBars, sheet: Sheet, quotes: Quotes) -> tuple[DailyBars, str]:
    """From columns of dividends and splits, which the prices may or may not hold already."""
    if not sheet.hints.adjust:
        _check_paid_once(bars, sheet, quotes)
    nights = bars.nights
    splits = {
        day: ratio
        for day, stated in bars.splits.items()
        for ratio in (stated, 1 / stated)  # some vendors give old shares for each new one
        if day in nights and _smooths(ratio, nights[day][1] / nights[day][0])
    }
    moves = {day: splits.get(day, 1) * new / old for day, (old, new) in nights.items()}
    falls: dict[date, float] = {}  # what each dividend takes off a price, as a factor
    priced = list(nights)
    first = next(
        (bar.day for bar in bars.by_day.values() if bar.open > 0 or bar.close > 0), date.max
    )
    for dated, cash in bars.dividends.items():
        if not priced or not first < dated <= priced[-1]:
            continue  # no return spans it
        day = priced[bisect_left(priced, dated)]
        falls[day] = falls.get(day, 1) - splits.get(day, 1) * cash / nights[day][0]
        if falls[day] <= 0:
            raise InputError(
                f"{bars.places[day]}: the dividend on {day} is more than the price. Give both in "
                f"one unit, or leave dividends out with {option('adjust', False)}."
            )
    if falls and not (sheet.hints.adjust or _lacks_dividends(bars, sheet, quotes, moves, falls)):
        warn(f"{sheet.name}: the prices are taken to include its dividends already.")
        falls = {}
    if not (falls or splits):
        return bars, ""
    factor, factors = 1.0, {}
    for day in reversed(list(bars.by_day)):
        factors[day] = factor
        factor *= falls.get(day, 1) / splits.get(day, 1)
    used = [sheet.heading(quotes[r]) for r, own in (("dividend", falls), ("split", splits)) if own]
    return _rescaled(bars, factors, splits), f", adjusted by {' and '.join(map(repr, used))}"


def _check_paid_once(bars: DailyBars, sheet: Sheet, quotes: Quotes) -> None:
    """A yearly rate, or a payment that was filled down its column, would be paid every day."""
    paid = bars.dividends
    for before, day in pairwise(bars.by_day):
        if day in paid and paid[day] == paid.get(before):
            raise InputError(
                f"{bars.places[day]}: {sheet.heading(quotes['dividend'])!r} repeats on {day}. "
                "Keep each dividend only on its ex-date, or leave dividends out with "
                f"{option('adjust', False)}. If it is paid daily, give {option('adjust', True)}."
            )


def _lacks_dividends(
    bars: DailyBars, sheet: Sheet, quotes: Quotes, moves: _ByDay, falls: _ByDay
) -> bool:
    """Raw prices fall by a dividend overnight. yfinance lists dividends beside adjusted prices.

    Where the falls are lost in the noise, the layout decides: yfinance's has "Stock Splits", and
    its adjusted prices are no whole cents.
    """
    others = [math.log(move) ** 2 for day, move in moves.items() if day not in falls]
    noise = max(fmean(others or [1]), 1e-8)
    evidence = sum(
        math.log(moves[day]) ** 2 - math.log(moves[day] / fall) ** 2 for day, fall in falls.items()
    ) / (2 * noise)
    is_yfinance = "stocksplits" in map(plain, sheet.header)
    if evidence > DECISIVE or (not is_yfinance and evidence > -DECISIVE):
        return True
    earlier = [old for day, (old, _) in bars.nights.items() if day <= max(falls)]
    in_cents = all(abs(price - round(price, 2)) < 2e-7 * price for price in earlier)
    if is_yfinance and (evidence < -DECISIVE or not in_cents):
        return False
    raise InputError(
        f"{sheet.name} has {sheet.heading(quotes['dividend'])!r}, first on {min(falls)}, and its "
        f"prices may include them already. If they do, give {option('adjust', False)}. If they "
        f"are as traded, give {option('adjust', True)}."
    )


def _rescaled(bars: DailyBars, factors: _ByDay, splits: _ByDay) -> DailyBars:
    """A day with no adjusted close, such as one that has only opened, takes the factor before."""
    factor = factors[min(factors)]
    shares = math.prod(splits.values())
    by_day = {}
    for day, bar in bars.by_day.items():
        factor = factors.get(day, factor)
        shares /= splits.get(day, 1)
        by_day[day] = bar.scaled(day, price=factor, volume=shares)
        if day in factors and day in bars.adjusted:
            by_day[day] = by_day[day]._replace(close=bars.adjusted[day])
    return replace(bars, by_day=by_day)
