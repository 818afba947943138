"""Read the price at each day's decision, and find the prices that cannot be true.

No window may hold one of these flaws, unless the user says that it is real:

- A jump overnight of 1.8 times or more, or of about 3 for 2 in a stock, that is also eight times
  the usual move, both in the file and in the days around it. An unmarked split or a new unit looks
  like this. A smaller split, such as 5 for 4, cannot be told from a real move.
- A move within a day of five times or, in a stock, such a jump of 1.8 times.
- A traded price that is outside its own bar by more than 0.5%.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time, tzinfo
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from fsra.data.bars import DailyBars, Quote, Traded, adjusted, daily_bars, less_an_unfinished_close
from fsra.data.hints import NO_HINTS, Hints
from fsra.data.sniff import days, tickers
from fsra.data.sniff.headings import has_meaning, is_adjusted
from fsra.data.sniff.quotes import Quotes, price_columns
from fsra.data.sniff.sheet import Sheet, read_sheet
from fsra.data.sniff.sources import Source
from fsra.errors import InputError, option, warn
from fsra.market import DAY, UNNAMED, Bar, Flaw

SLACK = 1.005  # vendors take a bar's four prices from slightly different feeds
LARGE_JUMP = 1.8  # a split of 2 for 1, less a day's move
THREE_FOR_TWO = (1.45, 1.55)
WITHIN_A_DAY = 5  # from an open to its close: a new unit, or a number that lost its last digits
NEW_UNIT = 50  # however wild the other days are
UNUSUAL = 8  # times the usual move
NEARBY = 5  # days on either side
_MOST_JUMPS = 5  # that a message lists


@dataclass(frozen=True)
class Prices:
    """One asset's price at each day's decision, and where each is in its file."""

    by_day: dict[date, float]
    places: dict[date, str]
    detected: str  # how the file was read, for the user to check
    zone: tzinfo  # in which its days begin
    moved: bool  # whether closes stand in for opens, or opens for closes
    bars: Sequence[Bar] = ()  # if the file has highs, lows or volumes
    flaws: Sequence[Flaw] = ()


def price_sheet(source: Source, hints: Hints = NO_HINTS) -> Sheet:
    """A price file's table, with all its tickers. `read_prices` takes it in place of the file."""
    return read_sheet(source, hints, hints.columns_of("prices"))


def read_prices(
    source: "Source | Sheet",
    hints: Hints = NO_HINTS,
    *,
    trades_daily: bool = True,
    timing: str = "open",
    asset: str = UNNAMED,
    name: str = "",
) -> Prices:
    """The prices of `asset` at each day's "open" or "close", from a source or its sheet.

    A file of closes alone gives each as the next day's open. Where the market `trades_daily`, the
    last close is also the next day's open. Several bars a day become one.
    """
    sheet = source if isinstance(source, Sheet) else price_sheet(source, hints)
    sheet = tickers.select(sheet, asset, name)
    intraday = days.is_intraday(sheet.moments)
    quotes = price_columns(sheet, timing, intraday)
    traded = timing if timing in quotes else {"open": "close", "close": "open"}[timing]
    needed = [traded, "close"] if trades_daily else [traded]
    if not (sheet.hints.lenient or sheet.hints.adjust is False):
        needed += ["adjusted"] if "adjusted" in quotes else ["dividend", "split"]
    if intraday:
        moments = days.of_intraday_bars(sheet, trades_daily)
        bars = daily_bars(sheet, quotes, moments, needed)
        bars = less_an_unfinished_close(bars, moments, trades_daily)
    else:
        sheet = _less_a_late_quote(sheet, quotes)
        moments = days.of_daily_bars(sheet, trades_daily)
        bars = daily_bars(sheet, quotes, [moment.date() for moment in moments], needed)
    bars, adjustment = adjusted(bars, sheet, quotes, traded)
    headings = {role: sheet.heading(column) for role, column in quotes.items()}
    if not trades_daily and traded == "open" and not adjustment:
        _check_opens(sheet, headings)
    prices, how = _at_decisions(bars, traded, timing, trades_daily)
    if traded != timing == "close" and not trades_daily:
        raise InputError(f"{sheet.name} has no closes. Add them, or decide at the open.")
    _check_spacing(sheet, prices)
    wrong = _contradictions(bars, headings)
    found = [
        *_outside_their_bars(sheet, bars, prices, headings, wrong),
        *_across_jumps(sheet, bars, prices, trades_daily),
    ]
    has_bars = not quotes.keys().isdisjoint(("high", "low", "volume"))
    gathered = ", several times a day," if intraday else ""
    return Prices(
        by_day={day: price for day, (price, _) in prices.items()},
        places={day: bars.places[quote.day] for day, (_, quote) in prices.items()},
        detected=(
            f"{sheet.form} with dates in {sheet.heading(sheet.date_column)!r}{gathered} and "
            f"{traded}s from {headings[traded]!r}{adjustment}{how}; "
            f"{len(prices)} prices from {min(prices)} to {max(prices)}"
        ),
        zone=days.zone_of(sheet, moments),
        moved=traded != timing,
        bars=[bar for bar in bars.by_day.values() if bar.day not in wrong] if has_bars else (),
        flaws=sorted(found),
    )


def _at_decisions(
    bars: DailyBars, traded: str, timing: str, trades_daily: bool
) -> tuple[Traded, str]:
    """The price of each decision, and words for any that came from another day."""
    own = {
        day: (price, Quote(day, traded == "close"))
        for day, bar in bars.by_day.items()
        if not math.isnan(price := getattr(bar, traded))
    }
    if traded == timing:
        last = bars.by_day[max(own)] if own else None
        if last and timing == "open" and trades_daily and last.close > 0:
            own[last.day + DAY] = last.close, Quote(last.day, True)
            return own, f", and the last close as the open of {last.day + DAY}"
        return own, ""
    if timing == "close":
        earlier = {day - DAY: price for day, price in own.items()}
        return earlier, ", each moved to the previous day's close"
    following = [day + DAY for day in own] if trades_daily else list(own)[1:]
    return dict(zip(following, own.values(), strict=False)), ", each moved to the next day's open"


def _less_a_late_quote(sheet: Sheet, quotes: Quotes) -> Sheet:
    """Quotes taken at midnight may end with one from during the day, which is not its open."""
    if "close" in quotes or has_meaning(sheet.heading(quotes["open"]), "open"):
        return sheet
    kept = [i for i, at in enumerate(sheet.moments) if at.time() == time()]
    late = [at for at in sheet.moments if at.time() != time()]
    if kept and late and min(late) > max(sheet.moments[i] for i in kept) and len(late) <= 3:
        return sheet.only(kept)
    return sheet


def _check_spacing(sheet: Sheet, prices: Traded) -> None:
    if len(prices) < 2:
        raise InputError(f"{sheet.name} has fewer than two days of prices. Give at least two.")
    if (step := median_low((b - a).days for a, b in pairwise(prices))) > 5:
        raise InputError(f"{sheet.name} has a price every {step} days. Export daily prices.")


class _Jump(NamedTuple):
    to: Quote
    old: float
    new: float


def _contradictions(bars: DailyBars, headings: Mapping[str, str]) -> dict[date, str]:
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


def _check_opens(sheet: Sheet, headings: Mapping[str, str]) -> None:
    """Refuse plain opens beside adjusted closes, where no highs and lows would show their drift."""
    if sheet.hints.lenient or sheet.hints.adjust is False or {"high", "low"} <= headings.keys():
        return
    if is_adjusted(headings.get("close", "")) and not is_adjusted(headings["open"]):
        raise InputError(f"{sheet.name}: {_only_closes_are_adjusted()}")


def _outside_their_bars(
    sheet: Sheet,
    bars: DailyBars,
    prices: Traded,
    headings: Mapping[str, str],
    wrong: Mapping[date, str],
) -> Iterator[Flaw]:
    """A flaw for each traded price outside its bar. `wrong` is from `_contradictions`."""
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


def _across_jumps(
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
