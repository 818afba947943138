"""Read prices, as the price at the moment of each day's decision."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import pairwise
from statistics import median_low

from fsra.data.adjusting import adjusted
from fsra.data.bars import DailyBars, Quote, contradictions, daily_bars, jumps, outside
from fsra.data.clock import eastmost, is_behind_utc
from fsra.data.hints import NO_HINTS, Hints
from fsra.data.sniff import cells, tickers
from fsra.data.sniff import sheet as days
from fsra.data.sniff.headings import has_meaning, is_adjusted
from fsra.data.sniff.quotes import Quotes, price_columns
from fsra.data.sniff.sheet import Sheet, read_sheet
from fsra.data.sniff.sources import Source
from fsra.errors import InputError, option, warn
from fsra.market import DAY, UNNAMED, Bar
from fsra.market.series import Flaw

_MOST_JUMPS = 5  # that a message lists
_Column = dict[date, tuple[float, Quote]]  # each decision's price, and which of the file's it is


@dataclass(frozen=True)
class Prices:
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
    """One asset's prices. Where the market never closes, one day's close is the next day's open."""
    sheet = source if isinstance(source, Sheet) else price_sheet(source, hints)
    sheet = tickers.select(sheet, asset, name)
    intraday = days.is_intraday(sheet.moments)
    quotes = price_columns(sheet, timing, intraday)
    traded = timing if timing in quotes else {"open": "close", "close": "open"}[timing]
    needed = [traded, "close"] if trades_daily else [traded]
    if not (sheet.hints.lenient or sheet.hints.adjust is False):
        needed += ["adjusted"] if "adjusted" in quotes else ["dividend", "split"]
    if intraday:
        moments = days.intraday_bars(sheet, trades_daily)
        bars = daily_bars(sheet, quotes, moments, needed)
        bars = _less_an_unfinished_close(bars, moments, trades_daily)
    else:
        sheet = _less_a_late_quote(sheet, quotes)
        moments = days.daily_bars(sheet, trades_daily)
        bars = daily_bars(sheet, quotes, [moment.date() for moment in moments], needed)
    bars, adjustment = adjusted(bars, sheet, quotes, traded)
    headings = {role: sheet.heading(column) for role, column in quotes.items()}
    if not trades_daily and traded == "open" and not adjustment:
        _check_opens(sheet, headings)
    prices, how = _at_decisions(bars, traded, timing, trades_daily)
    if traded != timing == "close" and not trades_daily:
        raise InputError(f"{sheet.name} has no closes. Add them, or decide at the open.")
    _check_spacing(sheet, prices)
    wrong = contradictions(bars, headings)
    flaws = [
        *_outside_their_bars(sheet, bars, prices, headings, wrong),
        *_jumps(sheet, bars, prices, trades_daily),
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
        zone=_zone(sheet, moments),
        moved=traded != timing,
        bars=[bar for bar in bars.by_day.values() if bar.day not in wrong] if has_bars else (),
        flaws=sorted(flaws),
    )


def _at_decisions(
    bars: DailyBars, traded: str, timing: str, trades_daily: bool
) -> tuple[_Column, str]:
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


def _only_closes_are_adjusted() -> str:
    return (
        "Only the closes are adjusted, so the opens lack dividends and splits. Export the plain "
        f"closes too, or decide at the close with {option('timing', 'close')}."
    )


def _check_opens(sheet: Sheet, headings: Mapping[str, str]) -> None:
    """With no highs and lows, nothing shows whether adjusted closes have left their opens."""
    if sheet.hints.lenient or sheet.hints.adjust is False or {"high", "low"} <= headings.keys():
        return
    if is_adjusted(headings.get("close", "")) and not is_adjusted(headings["open"]):
        raise InputError(f"{sheet.name}: {_only_closes_are_adjusted()}")


def _outside_their_bars(
    sheet: Sheet,
    bars: DailyBars,
    prices: _Column,
    headings: Mapping[str, str],
    wrong: Mapping[date, str],
) -> Iterator[Flaw]:
    """A bar that contradicts itself is not shown. A price outside its bar is not traded."""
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
        elif not outside(bars.by_day[quote.day], "close" if quote.is_close else "open"):
            continue
        yield Flaw(day, day, bars.places[quote.day], wrong[quote.day], cure)


def _jumps(sheet: Sheet, bars: DailyBars, prices: _Column, trades_daily: bool) -> Iterator[Flaw]:
    """Each jump lies between two decisions, unless it is beyond them all."""
    hints, decisions = sheet.hints, list(prices)
    quotes = [quote for _, quote in prices.values()]
    found = [(bisect_left(quotes, j.to), j) for j in sorted(jumps(bars, trades_daily))]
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


def _less_a_late_quote(sheet: Sheet, quotes: Quotes) -> Sheet:
    """Quotes taken at midnight may end with one from during the day, which is not its open."""
    if "close" in quotes or has_meaning(sheet.heading(quotes["open"]), "open"):
        return sheet
    kept = [i for i, at in enumerate(sheet.moments) if at.time() == time()]
    late = [at for at in sheet.moments if at.time() != time()]
    if kept and late and min(late) > max(sheet.moments[i] for i in kept) and len(late) <= 3:
        return sheet.only(kept)
    return sheet


def _less_an_unfinished_close(
    bars: DailyBars, moments: Sequence[datetime], trades_daily: bool
) -> DailyBars:
    """If the last day stops earlier than days usually do, only its open is known."""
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


def _zone(sheet: Sheet, moments: Sequence[datetime]) -> tzinfo:
    """Of the zones in which the days may begin, the earliest, so that no news comes too soon."""
    zone = sheet.hints.zone
    if zone and all(at.tzinfo is zone and not is_behind_utc(at) for at in moments):
        return zone  # it is never behind UTC, and it knows when its clocks change
    times = [*moments, *sheet.moments]
    if zone and cells.moment(sheet.rows[0][sheet.date_column]) != sheet.moments[0]:
        times.append(times[0].astimezone(UTC))  # the zone may be that of the news alone
    return eastmost(times)


def _check_spacing(sheet: Sheet, prices: _Column) -> None:
    if len(prices) < 2:
        raise InputError(f"{sheet.name} has fewer than two days of prices. Give at least two.")
    if (step := median_low((b - a).days for a, b in pairwise(prices))) > 5:
        raise InputError(f"{sheet.name} has a price every {step} days. Export daily prices.")
