"""Splits and dividends: those that a file shows are worked in, and those that it hides are found.

Adjusted closes rescale all prices. Without those, columns of dividends and splits are worked in,
unless the prices hold them already, as yfinance's do. A file that does not show which is refused.

No window may hold one of these jumps, unless the user says that it is real:

- Overnight, one of 1.8 times or more, or of about 3 for 2 in a stock, that is also eight times the
  usual move, both in the file and in the days around it. An unmarked split or a new unit looks like
  this. A smaller split, such as 5 for 4, cannot be told from a real move.
- Within a day, one of five times or, in a stock, such a jump of 1.8 times.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import pairwise
from statistics import median_low
from typing import Any, TypeAlias

import numpy as np

from fsra.data.cells import is_adjusted, plain
from fsra.data.sheet import Sheet
from fsra.errors import InputError, option, warn
from fsra.market import Flaw

# A record for each day, with its `day`, its `place` and each role of prices, or NaN. A basket reads
# hundreds of these, for which a DataFrame is too slow.
Bars: TypeAlias = "np.recarray[Any, Any]"
Quotes = dict[date, int]  # each decision's price, by its position in `quoted(bars)`
SMALLEST_SPLIT = 1.15  # a larger step in the adjustment is no ordinary dividend
DECISIVE = 5.0  # as a log-likelihood ratio: odds of 150 to 1
LARGE_JUMP = 1.8  # a split of 2 for 1, less a day's move
THREE_FOR_TWO = (1.45, 1.55)
WITHIN_A_DAY = 5  # from an open to its close: a new unit, or a number that lost its last digits
NEW_UNIT = 50  # however wild the other days are
UNUSUAL = 8  # times the usual move
NEARBY = 5  # days on either side
_MOST_JUMPS = 5  # that a message lists
_FACTOR = re.compile(r"(cum|price)?adj(ust(ed|ment)?)?(factor|ratio)|cfacpr|ajexdi")


def quoted(bars: Bars) -> Any:
    """All opens and closes in the order of time. Bar n has the positions 2n and 2n + 1."""
    return np.column_stack([bars.open, bars.close]).ravel()


def _moves(bars: Bars, overnight: bool) -> tuple[Any, Any, Any]:
    """The moves between bars, or else within them: where each ends, its old price and its new."""
    prices = quoted(bars)
    known = np.flatnonzero(prices > 0)
    wanted = (known[:-1] // 2 != known[1:] // 2) == overnight
    before, after = known[:-1][wanted], known[1:][wanted]
    return after, prices[before], prices[after]


def adjust(bars: Bars, sheet: Sheet, headings: Mapping[str, str], traded: str) -> str:
    """Adjust the bars in place, for trading at their "open" or "close". Says what was done."""
    hints = sheet.hints
    if hints.adjust is False:
        return ""
    if (rows := np.flatnonzero((bars.adjusted > 0) & (bars.close > 0))).size:
        return _by_adjusted_closes(bars, rows, sheet, headings["adjusted"])
    if is_adjusted(headings[traded]):
        return ""
    if hints.lenient:
        if (bars.dividend > 0).any() or hints.adjust:
            warn(f"{sheet.name} has no adjusted closes, so defaults 1 add no dividends.")
        return ""
    # Vendors multiply by a factor, divide by it or compound it, and no heading says which.
    for column, heading in enumerate(sheet.header):
        if _FACTOR.fullmatch(plain(heading)) and len(set(sheet.column(column))) > 1:
            raise InputError(
                f"{sheet.name}: {heading!r} shows that the prices need adjusting. Export adjusted "
                f"closes too, or take the prices as they are with {option('adjust', False)}."
            )
    if "dividend" in headings or "split" in headings:
        return _by_actions(bars, sheet, headings)
    if hints.adjust:
        raise InputError(
            f"{sheet.name} has no adjusted closes beside its closes, and no dividends, so there is "
            f"nothing to adjust by. Export one of those, or leave out {option('adjust', True)}."
        )
    return ""


def _by_adjusted_closes(bars: Bars, rows: Any, sheet: Sheet, heading: str) -> str:
    """From the `rows` that have both closes. Any other, such as an open alone, follows the last."""
    closes, adjusted = bars.close[rows], bars.adjusted[rows]
    factors = adjusted / closes
    steps = factors[1:] / factors[:-1]
    is_split = _smooths(steps, closes[1:] / closes[:-1]) & (_size(steps, 1) >= SMALLEST_SPLIT)
    if is_split.any() and not sheet.hints.adjust:
        warn(
            f"{sheet.name}: {heading!r} shows a split on {bars.day[rows[1:][is_split][0]]}, so all "
            "prices are adjusted by it, for dividends too."
        )
    elif not sheet.hints.adjust and _is_only_rounding(adjusted.tolist(), factors):
        return ""
    elif not sheet.hints.adjust and sheet.hints.lenient:
        warn(
            f"{sheet.name}: {heading!r} shows dividends, which defaults 1 leave out.",
            f"Include them with {option('adjust', True)}.",
        )
        return ", without dividends"
    latest = np.searchsorted(rows[1:], np.arange(len(bars)), "right")
    _rescale(bars, factors[latest], rows[1:][is_split], steps[is_split])
    bars.close[rows] = adjusted
    return f", adjusted by {heading!r}"


def _is_only_rounding(closes: list[float], factors: Any) -> bool:
    """Whether one factor gives every adjusted close, to the digits that the file has."""
    digits = next((n for n in range(2, 7) if all(round(c, n) == c for c in closes)), 7)
    slack = 0.51 / 10**digits / np.array(closes) + 1e-6
    return bool((factors * (1 - slack)).max() <= (factors * (1 + slack)).min())


def _smooths(steps: Any, moves: Any) -> Any:
    return np.abs(np.log(moves * steps)) < np.abs(np.log(moves))


def _by_actions(bars: Bars, sheet: Sheet, headings: Mapping[str, str]) -> str:
    """From columns of dividends and splits, which the prices may or may not hold already."""
    # A yearly rate, or a payment that was filled down its column, would be paid every day.
    repeats = bars[1:][(bars.dividend[1:] == bars.dividend[:-1]) & (bars.dividend[1:] > 0)]
    if len(repeats) and not sheet.hints.adjust:
        raise InputError(
            f"{repeats.place[0]}: {headings['dividend']!r} repeats on {repeats.day[0]}. "
            "Keep each dividend only on its ex-date, or leave dividends out with "
            f"{option('adjust', False)}. If it is paid daily, give {option('adjust', True)}."
        )
    ends, old, new = _moves(bars, overnight=True)
    rows, ratios = ends // 2, np.ones(len(ends))
    for stated in (bars.split[rows], 1 / bars.split[rows]):  # some give old shares for a new one
        ratios = np.where(_smooths(stated, new / old), stated, ratios)
    falls = np.ones(len(rows))  # what each night's dividends take off a price, as a factor
    first = min(np.flatnonzero(quoted(bars) > 0) // 2, default=0)
    for row in np.flatnonzero(bars.dividend > 0):
        if row > first and (n := np.searchsorted(rows, row)) < len(rows):  # a return spans it
            falls[n] -= ratios[n] * bars.dividend[row] / old[n]
            if falls[n] <= 0:
                raise InputError(
                    f"{bars.place[rows[n]]}: the dividend on {bars.day[rows[n]]} is more than the "
                    f"price. Give both in one unit, or leave dividends out with "
                    f"{option('adjust', False)}."
                )
    if (falls < 1).any() and not sheet.hints.adjust:
        lacks = _lacks_dividends(sheet.header, old, ratios * new / old, falls)
        if lacks is None:
            raise InputError(
                f"{sheet.name} has {headings['dividend']!r}, first on "
                f"{bars.day[rows[falls < 1][0]]}, and its prices may include them already. If "
                f"they do, give {option('adjust', False)}. If they are as traded, give "
                f"{option('adjust', True)}."
            )
        if not lacks:
            warn(f"{sheet.name}: the prices are taken to include its dividends already.")
            falls[:] = 1
    steps = np.ones(len(bars))
    steps[rows - 1] = falls / ratios
    _rescale(bars, np.cumprod(steps[::-1])[::-1], rows[ratios != 1], ratios[ratios != 1])
    used = [headings[r] for r, own in (("dividend", falls), ("split", ratios)) if (own != 1).any()]
    return f", adjusted by {' and '.join(map(repr, used))}" if used else ""


def _lacks_dividends(header: Sequence[str], old: Any, moves: Any, falls: Any) -> bool | None:
    """Raw prices fall by a dividend overnight. yfinance lists dividends beside adjusted prices.

    Where the falls are lost in the noise, the layout decides: yfinance's has "Stock Splits", and
    its adjusted prices are no whole cents. None means that nothing shows it.
    """
    others = np.log(moves[falls == 1]) ** 2
    noise = max(others.mean(), 1e-8) if others.size else 1
    evidence = (np.log(moves) ** 2 - np.log(moves / falls) ** 2).sum() / (2 * noise)
    is_yfinance = "stocksplits" in map(plain, header)
    if evidence > DECISIVE or (not is_yfinance and evidence > -DECISIVE):
        return True
    earlier = old[: np.flatnonzero(falls < 1)[-1] + 1]
    in_cents = (np.abs(earlier - earlier.round(2)) < 2e-7 * earlier).all()
    return False if is_yfinance and (evidence < -DECISIVE or not in_cents) else None


def _rescale(bars: Bars, factors: Any, rows: Any, ratios: Any) -> None:
    """Multiply each bar's prices by its factor, and restate volumes for the splits at `rows`."""
    for role in ("open", "high", "low", "close"):
        bars[role] *= factors
    shares = np.divide.accumulate([math.prod(ratios.tolist()), *ratios], dtype=float)
    bars["volume"] *= shares[np.searchsorted(rows, np.arange(len(bars)), "right")]


def across_jumps(sheet: Sheet, bars: Bars, quotes: Quotes, trades_daily: bool) -> Iterator[Flaw]:
    """A flaw for each jump between two decisions. One that is stated to be real gives a note."""
    hints, decisions, traded = sheet.hints, list(quotes), list(quotes.values())
    jumps = sorted(j for j in _jumps(bars, trades_daily) if traded[0] < j[0] <= traded[-1])
    days = list(dict.fromkeys(str(bars.day[end // 2]) for end, _, _ in jumps))
    for number, (end, old, new) in enumerate(jumps):
        day, place = bars.day[end // 2], bars.place[end // 2]
        problem = f"the price jumps from {old:g} to {new:g} on {day}."
        cut = ", or a last row that was cut off" if end // 2 == traded[-1] // 2 else ""
        doubt = f"If that is a split or a change of unit{cut}, returns across it are wrong"
        if not (hints.is_real(day) or hints.lenient):
            others = [own for own in days[: _MOST_JUMPS + 1] if own != str(day)]
            cure = (
                f"{doubt}: export adjusted prices, or choose a window on one side of it. If the "
                f"move is real, give {option('real_moves', str(day))}."
                + (f" It also jumps on {', '.join(others)}." if others else "")
            )
            after = bisect_left(traded, end)
            yield Flaw(decisions[after - 1], decisions[after], place, problem, cure)
        elif number < _MOST_JUMPS:
            said = "That is stated to be real" if hints.is_real(day) else doubt
            warn(f"{place}: {problem} {said}.")


def _jumps(bars: Bars, trades_daily: bool) -> Iterator[tuple[int, float, float]]:
    """The `_moves` that look like a split or a new unit."""
    for overnight in (True, False):
        ends, old, new = _moves(bars, overnight)
        sizes = _size(old, new)
        usual = _usual(sizes)
        for n in np.flatnonzero(sizes > THREE_FOR_TWO[0]):
            is_large = _is_large(sizes[n], usual, trades_daily)
            if overnight:  # a real crash comes among wild days, as ETH's did in its first week
                nearby = _usual(sizes[max(0, n - NEARBY) : n + NEARBY + 1])
                is_large = is_large and _is_large(sizes[n], nearby, trades_daily)
            else:  # on a split's own day, a vendor may give only the close in new shares
                is_split = is_large and not trades_daily and sizes[n] >= LARGE_JUMP
                is_large = is_split or sizes[n] > WITHIN_A_DAY
            if is_large:
                yield ends[n], old[n], new[n]


def is_jump(old: float, new: float, earlier: Sequence[float], kind: str) -> bool:
    """Whether a move looks like a split or a new unit, for an asset with these earlier prices."""
    usual = _usual([max(a / b, b / a) for a, b in pairwise(earlier) if a > 0 and b > 0])
    return old > 0 and new > 0 and _is_large(_size(old, new), usual, kind == "cryptocurrency")


def _size(old: Any, new: Any) -> Any:
    return np.maximum(old / new, new / old)


def _usual(sizes: Any) -> float:
    return math.log(median_low(map(float, sizes))) if len(sizes) else 0


def _is_large(size: float, usual: float, trades_daily: bool) -> bool:
    """Coins do fall by a third in a day, and do not split three for two."""
    three_for_two = not trades_daily and THREE_FOR_TWO[0] < size < THREE_FOR_TWO[1]
    is_unusual = size > NEW_UNIT or math.log(size) > UNUSUAL * usual
    return bool((size >= LARGE_JUMP or three_for_two) and is_unusual)
