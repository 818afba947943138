"""Warn of prices that can be read, but are probably not what happened."""

import math
from collections.abc import Mapping
from datetime import date
from itertools import pairwise
from statistics import median_low

from fsra.data.bars import DailyBars
from fsra.errors import warn
from fsra.market import Bar

SLACK = 1.005  # vendors take a bar's four prices from slightly different feeds
LARGE_JUMP = 1.8  # a split of 2 for 1, less a day's move
THREE_FOR_TWO = (1.45, 1.55)
UNUSUAL = 8  # times the usual move


def contradictions(bars: DailyBars, headings: Mapping[str, str]) -> set[date]:
    """The days whose high and low do not hold their open and close, after a warning of them."""
    found = {day: pair for day, bar in bars.by_day.items() if (pair := _contradiction(bar))}
    if found:
        day, (lower, higher) = next(iter(found.items()))
        warn(
            f"{bars.places[day]}: on {day}, {headings[lower]!r} is above {headings[higher]!r}. "
            f"{len(found)} of {len(bars.by_day)} bars contradict themselves, and views do not get "
            "them. If the headings are mixed up, correct them or name the right columns with "
            "--columns."
        )
    return set(found)


def _contradiction(bar: Bar) -> tuple[str, str] | None:
    if bar.low > bar.high > 0:
        return "low", "high"
    for role, price in (("open", bar.open), ("close", bar.close)):
        if price > SLACK * bar.high > 0:
            return role, "high"
        if bar.low > SLACK * price > 0:
            return "low", role
    return None


def warn_of_jumps(bars: DailyBars) -> None:
    """A split or a new unit shows between one day's last price and the next day's first."""
    priced = [bar for bar in bars.by_day.values() if bar.open > 0 or bar.close > 0]
    moves = [
        (after.day, _known(before.close, before.open), _known(after.open, after.close))
        for before, after in pairwise(priced)
    ]
    if priced and priced[-1].open > 0 and priced[-1].close > 0:
        last = priced[-1]
        if last.close < last.open / 5:  # a number that lost its last digits
            moves.append((last.day, last.open, last.close))
    sizes = [max(old / new, new / old) for _, old, new in moves]
    usual = math.log(median_low(sizes)) if len(sizes) > 2 else 0
    jumps = [
        move
        for move, size in zip(moves, sizes, strict=True)
        if size >= LARGE_JUMP or THREE_FOR_TWO[0] < size < THREE_FOR_TWO[1]
        if math.log(size) > UNUSUAL * usual
    ]
    if jumps:
        day, old, new = jumps[0]
        cut = ", or a last row that was cut off" if day == priced[-1].day else ""
        later = ", ".join(str(day) for day, _, _ in jumps[1:6])
        warn(
            f"{bars.places[day]}: the price jumps from {old:g} to {new:g} on {day}. If that is a "
            f"split or a change of unit{cut}, returns across it are wrong: export adjusted "
            "prices, or choose a window on one side of it."
            + (f" It also jumps on {later}." if later else "")
        )


def _known(price: float, other: float) -> float:
    return price if price > 0 else other
