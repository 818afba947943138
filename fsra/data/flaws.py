"""Prices that cannot be true. No window may hold one, unless the user says that it is real.

- A jump overnight of 1.8 times or more, or of about 3 for 2 in a stock, that is also eight times
  the usual move, both in the file and in the days around it. An unmarked split or a new unit looks
  like this. A smaller split, such as 5 for 4, cannot be told from a real move.
- A move within a day of five times or, in a stock, such a jump of 1.8 times.
- A traded price that is outside its own bar by more than 0.5%.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from fsra.data.bars import DailyBars, Quote, Traded
from fsra.data.sniff.headings import is_adjusted
from fsra.data.sniff.sheet import Sheet
from fsra.errors import InputError, option, warn
from fsra.market import Bar, Flaw

SLACK = 1.005  # vendors take a bar's four prices from slightly different feeds
LARGE_JUMP = 1.8  # a split of 2 for 1, less a day's move
THREE_FOR_TWO = (1.45, 1.55)
WITHIN_A_DAY = 5  # from an open to its close: a new unit, or a number that lost its last digits
NEW_UNIT = 50  # however wild the other days are
UNUSUAL = 8  # times the usual move
NEARBY = 5  # days on either side
_MOST_JUMPS = 5  # that a message lists


class _Jump(NamedTuple):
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
    return _outside(bar, "open") or _outside(bar, "close")


def _outside(bar: Bar, role: str) -> tuple[str, str] | None:
    """If the bar does not hold its "open" or its "close", the two roles that are out of order."""
    price = getattr(bar, role)
    if price > SLACK * bar.high > 0:
        return role, "high"
    return ("low", role) if bar.low > SLACK * price > 0 else None


def _only_closes_are_adjusted() -> str:
    return (
        "Only the closes are adjusted, so the opens lack dividends and splits. Export the plain "
        f"closes too, or decide at the close with {option('timing', 'close')}."
    )


def check_opens(sheet: Sheet, headings: Mapping[str, str]) -> None:
    """Refuse plain opens beside adjusted closes, where no highs and lows would show their drift."""
    if sheet.hints.lenient or sheet.hints.adjust is False or {"high", "low"} <= headings.keys():
        return
    if is_adjusted(headings.get("close", "")) and not is_adjusted(headings["open"]):
        raise InputError(f"{sheet.name}: {_only_closes_are_adjusted()}")


def outside_their_bars(
    sheet: Sheet,
    bars: DailyBars,
    prices: Traded,
    headings: Mapping[str, str],
    wrong: Mapping[date, str],
) -> Iterator[Flaw]:
    """A flaw for each traded price outside its bar. `wrong` is from `contradictions`."""
    if not wrong:
        return
    hints, first = sheet.hints, min(wrong)
    warn(
        f"{bars.places[first]}: {wrong[first]} {len(wrong)} of {len(bars.by_day)} bars contradict "
        "themselves, and views do not get them."
    )
    alone = is_adjusted(headings.get("close", "")) and not any(
        is_adjusted(headings.get(role, "")) for role in ("open", "high", "low")
    )
    for day, (_, quote) in prices.items():
        if quote.day not in wrong or hints.lenient or hints.is_real(quote.day):
            continue
        cure = (
            f"Correct the row, or name the right columns with {option('columns')}. If the price "
            f"is true, give {option('real_moves', str(quote.day))}."
        )
        if alone and not quote.is_close and hints.adjust is not False:
            cure = _only_closes_are_adjusted()
        elif alone and quote.is_close:
            continue  # an adjusted close has left its bar for a good reason
        elif not _outside(bars.by_day[quote.day], "close" if quote.is_close else "open"):
            continue
        yield Flaw(day, day, bars.places[quote.day], wrong[quote.day], cure)


def across_jumps(
    sheet: Sheet, bars: DailyBars, prices: Traded, trades_daily: bool
) -> Iterator[Flaw]:
    """A flaw for each jump between two decisions. One that is stated to be real gives a note."""
    hints, decisions = sheet.hints, list(prices)
    quotes = [quote for _, quote in prices.values()]
    found = [(bisect_left(quotes, j.to), j) for j in sorted(_jumps(bars, trades_daily))]
    found = [(after, jump) for after, jump in found if 0 < after < len(quotes)]
    days = list(dict.fromkeys(str(jump.to.day) for _, jump in found))
    for number, (after, ((day, _), old, new)) in enumerate(found):
        problem = f"the price jumps from {old:g} to {new:g} on {day}."
        cut = ", or a last row that was cut off" if day == quotes[-1].day else ""
        doubt = f"If that is a split or a change of unit{cut}, returns across it are wrong"
        if not (hints.is_real(day) or hints.lenient):
            others = [own for own in days[: _MOST_JUMPS + 1] if own != str(day)]
            cure = (
                f"{doubt}: export adjusted prices, or choose a window on one side of it. If the "
                f"move is real, give {option('real_moves', str(day))}."
                + (f" It also jumps on {', '.join(others)}." if others else "")
            )
            yield Flaw(decisions[after - 1], decisions[after], bars.places[day], problem, cure)
        elif number < _MOST_JUMPS:
            said = "That is stated to be real" if hints.is_real(day) else doubt
            warn(f"{bars.places[day]}: {problem} {said}.")


def _jumps(bars: DailyBars, trades_daily: bool) -> Iterator[_Jump]:
    """A split or a new unit shows between one day's last price and the next day's first."""
    sizes = [_size(old, new) for old, new in bars.nights.values()]
    usual = _usual(sizes)
    for n, (day, size) in enumerate(zip(bars.nights, sizes, strict=True)):
        if not _is_large(size, usual, trades_daily):
            continue
        # A real crash comes among wild days, as ETH's did in its first week.
        if _is_large(size, _usual(sizes[max(0, n - NEARBY) : n + NEARBY + 1]), trades_daily):
            yield _Jump(Quote(day, not bars.by_day[day].open > 0), *bars.nights[day])
    whole = [bar for bar in bars.by_day.values() if bar.open > 0 and bar.close > 0]
    usual = _usual([_size(bar.open, bar.close) for bar in whole])
    for bar in whole:
        size = _size(bar.open, bar.close)
        # On a split's own day, a vendor may give the open in old shares and the close in new.
        is_split = not trades_daily and size >= LARGE_JUMP and _is_large(size, usual, trades_daily)
        if is_split or size > WITHIN_A_DAY:
            yield _Jump(Quote(bar.day, True), bar.open, bar.close)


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
