"""Read daily prices, as the price at the moment of each day's decision."""

import math
from dataclasses import dataclass
from datetime import UTC, date, time, tzinfo
from itertools import pairwise
from statistics import median_low

from fsra.data.clock import eastmost
from fsra.data.hints import NO_HINTS, Hints
from fsra.data.sniff import cells
from fsra.data.sniff.headings import columns_meaning, plain
from fsra.data.sniff.sheet import Sheet, read_sheet
from fsra.data.sources import Source
from fsra.errors import InputError, option, unknown
from fsra.market import DAY

_Column = dict[date, tuple[float, str]]  # each day's price and its row


@dataclass(frozen=True)
class Prices:
    by_day: dict[date, float]
    places: dict[date, str]
    detected: str  # how the file was read, for the user to check
    zone: tzinfo  # in which its days begin
    moved: bool  # whether closes stand in for opens, or opens for closes


def read_prices(
    source: Source, hints: Hints = NO_HINTS, *, trades_daily: bool = True, timing: str = "open"
) -> Prices:
    """Where the market never closes, one day's close is the next day's open."""
    sheet = _finished_days(read_sheet(source, hints))
    opens, closes = _columns(sheet, timing)
    own, other = (opens, closes) if timing == "open" else (closes, opens)
    if own is not None:
        prices, how = _read(sheet, own), f"{timing}s from {sheet.heading(own)!r}"
        if timing == "open" and closes is not None and trades_daily and prices:
            last = _read(sheet, closes).get(day := max(prices))
            if last and last[0] > 0:
                prices[day + DAY] = last
                how += f", and the last close as the open of {day + DAY}"
    elif other is not None and timing == "open":
        closed = _read(sheet, other)
        following = [day + DAY for day in closed] if trades_daily else list(closed)[1:]
        prices = dict(zip(following, closed.values(), strict=False))
        how = f"closes from {sheet.heading(other)!r}, each moved to the next day's open"
    elif other is not None and trades_daily:
        prices = {day - DAY: price for day, price in _read(sheet, other).items()}
        how = f"opens from {sheet.heading(other)!r}, each moved to the previous day's close"
    else:
        raise InputError(f"{sheet.name} has no closes. Add them, or decide at the open.")
    _check_spacing(sheet, prices)
    times = sheet.moments
    if hints.timezone and cells.moment(sheet.rows[0][sheet.date_column]) != times[0]:
        times = [*times, times[0].astimezone(UTC)]  # the zone may be that of the news alone
    span = f"{len(prices)} prices from {min(prices)} to {max(prices)}"
    return Prices(
        {day: price for day, (price, _) in prices.items()},
        {day: place for day, (_, place) in prices.items()},
        f"{sheet.form} with dates in {sheet.heading(sheet.date_column)!r} and {how}; {span}",
        eastmost(times),
        own is None,
    )


def _finished_days(sheet: Sheet) -> Sheet:
    """CoinGecko ends its file with a quote taken during the day, which is not that day's open."""
    if plain(sheet.heading(sheet.date_column)) != "snappedat":
        return sheet
    latest = max(sheet.moments)
    return sheet.only(
        [i for i, at in enumerate(sheet.moments) if at != latest or at.time() == time()]
    )


def _read(sheet: Sheet, column: int) -> _Column:
    first: dict[date, time] = {}
    for moment, place in zip(sheet.moments, sheet.places, strict=True):
        if first.setdefault(moment.date(), moment.time()) != moment.time() and not sheet.hints.keep:
            raise InputError(
                f"{place}: {moment.date()} has a second time of day. Give one row a day, or choose "
                f"each day's first or last row with {option('keep')}."
            )
    values = sheet.by_day([moment.date() for moment in sheet.moments], sheet.numbers(column))
    return {day: found for day, found in values.items() if not math.isnan(found[0])}


def _check_spacing(sheet: Sheet, prices: _Column) -> None:
    if len(prices) < 2:
        raise InputError(f"{sheet.name} has fewer than two prices. Give at least two days.")
    if (step := median_low((b - a).days for a, b in pairwise(prices))) > 5:
        raise InputError(f"{sheet.name} has a price every {step} days. Export daily prices.")


def _only(sheet: Sheet, meaning: str) -> int | None:
    header = ["" if i == sheet.date_column else h for i, h in enumerate(sheet.header)]
    found = columns_meaning(header, meaning)
    if len({tuple(sheet.column(i)) for i in found}) > 1:
        names = " and ".join(f"column {i + 1} ({header[i]!r})" for i in found[:5])
        raise InputError(
            f"{sheet.name}: {names} could each be the {meaning}. Name one with "
            f"{option('price_column')}."
        )
    return found[0] if found else None


def _named(sheet: Sheet, name: str) -> int:
    found = [i for i, heading in enumerate(sheet.header) if plain(heading) == plain(name)]
    if len(found) > 1:
        raise InputError(f"{sheet.name} has several columns {name!r}. Give the number of one.")
    if not found and not (name.isdecimal() and 0 < int(name) <= max(map(len, sheet.rows))):
        raise unknown(f"column of {sheet.name}:", name, filter(None, sheet.header))
    return found[0] if found else int(name) - 1


def _is_bar(sheet: Sheet, start: int) -> bool:
    """Whether the four columns from `start` are an open, a high, a low and a close."""
    bars = zip(*(sheet.numbers(start + n) for n in range(4)), strict=True)
    return all(low <= min(o, c) <= max(o, c) <= high for o, high, low, c in bars if o > 0 < c)


def _columns(sheet: Sheet, timing: str) -> tuple[int | None, int | None]:
    """The columns of the open and the close. At least one is found."""
    dates, named = sheet.date_column, sheet.hints.price_column
    if named is not None:
        return _lone(sheet, _named(sheet, named), timing)
    if not sheet.header and len(sheet.rows[0]) >= dates + 5 and _is_bar(sheet, dates + 1):
        return dates + 1, dates + 4
    opens, closes = _only(sheet, "open"), _only(sheet, "close")
    if opens is not None or closes is not None:
        return opens, _only(sheet, "price") if closes is None else closes
    filled = {i for row in sheet.rows for i, cell in enumerate(row) if cell} - {dates}
    lone = min(filled) if len(filled) == 1 else _only(sheet, "price")
    if lone is None:
        raise InputError(
            f"{sheet.name} has no opens or closes among {', '.join(sheet.header) or 'its cells'}. "
            f"Head one of them 'open' or 'close', or name it with {option('price_column')}."
        )
    return _lone(sheet, lone, timing)


def _lone(sheet: Sheet, column: int, timing: str) -> tuple[int | None, int | None]:
    stamp, heading = plain(sheet.heading(sheet.date_column)), sheet.heading(column)
    coin_metrics = stamp in ("time", "date") and plain(heading) == "priceusd" and sheet.header[2:]
    meanings = [
        sheet.hints.price_at,
        *(meaning for meaning in ("open", "close") if columns_meaning([heading], meaning)),
        "open" if stamp == "snappedat" else None,
        "close" if coin_metrics or timing == "close" else None,
    ]
    if not any(meanings):
        raise InputError(
            f"{sheet.name}: {heading!r} could be each day's open or its close, and a close taken "
            f"for an open leaks a day of the future. Say which with {option('price_at')}."
        )
    return (column, None) if next(filter(None, meanings)) == "open" else (None, column)
