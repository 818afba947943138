"""Read prices, as the price at the moment of each day's decision."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, time, tzinfo
from itertools import pairwise
from statistics import median_low

from fsra.data import flaws
from fsra.data.bars import DailyBars, Quote, Traded, adjusted, daily_bars, less_an_unfinished_close
from fsra.data.hints import NO_HINTS, Hints
from fsra.data.sniff import days, tickers
from fsra.data.sniff.headings import has_meaning
from fsra.data.sniff.quotes import Quotes, price_columns
from fsra.data.sniff.sheet import Sheet, read_sheet
from fsra.data.sniff.sources import Source
from fsra.errors import InputError
from fsra.market import DAY, UNNAMED, Bar, Flaw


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
        flaws.check_opens(sheet, headings)
    prices, how = _at_decisions(bars, traded, timing, trades_daily)
    if traded != timing == "close" and not trades_daily:
        raise InputError(f"{sheet.name} has no closes. Add them, or decide at the open.")
    _check_spacing(sheet, prices)
    wrong = flaws.contradictions(bars, headings)
    found = [
        *flaws.outside_their_bars(sheet, bars, prices, headings, wrong),
        *flaws.across_jumps(sheet, bars, prices, trades_daily),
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
