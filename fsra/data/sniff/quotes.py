"""Which columns of a sheet hold the open, the high, the low, the close and the volume."""

from collections.abc import Sequence
from itertools import pairwise

from fsra.data.hints import ROLES
from fsra.data.sniff.headings import (
    NONE,
    action_of,
    columns_meaning,
    has_meaning,
    is_adjusted,
    plain,
)
from fsra.data.sniff.sheet import Sheet
from fsra.errors import InputError, option, warn

Quotes = dict[str, int]  # a column for each role of prices that there is
_ALSO_ADJUSTED = ("closeadj", "adjprice", "adjustedprice")
_SAMPLE = 500  # the rows that show the order of a bar's columns


def price_columns(sheet: Sheet, timing: str, intraday: bool) -> Quotes:
    """The columns by role. There is an open or a close among them."""
    if sheet.hints.price_column is not None:
        column = sheet.locate(sheet.hints.price_column)
        spares = _spares(sheet.header, sheet.hints.lenient)
        if spares.get("adjusted", spares.get("dividend", column)) != column:
            _check_no_dividends(sheet, spares, column)
            warn(f"{sheet.name}: only {sheet.heading(column)!r} is read, without dividends.")
        return _lone(sheet, column, timing, intraday)
    named = {role: sheet.named[role] for role in ROLES["prices"] if role in sheet.named}
    given = {role: sheet.locate(column) for role, column in named.items() if column != NONE}
    if "price" in given:
        given |= _lone(sheet, given.pop("price"), timing, intraday)
    header = [
        "" if i == sheet.date_column or i in given.values() else heading
        for i, heading in enumerate(sheet.header)
    ]
    found = _spares(header, sheet.hints.lenient)
    if given.keys().isdisjoint(("open", "close")):
        found |= _open_and_close(sheet, header, timing, intraday)
    elif "price" not in named:
        found |= {
            r: own[0] for r in ("open", "close") if len(own := columns_meaning(header, r)) == 1
        }
    if "close" not in given | found or is_adjusted(sheet.heading((found | given)["close"])):
        found.pop("adjusted", None)
    return {role: i for role, i in found.items() if role not in named} | given


def _check_no_dividends(sheet: Sheet, spares: Quotes, column: int) -> None:
    """One column alone would lose them. Adjusted closes that equal another column show none."""
    if sheet.hints.lenient or sheet.hints.adjust is False or is_adjusted(sheet.heading(column)):
        return
    if (shows := spares.get("adjusted")) is not None:
        others = (sheet.values(i) for i in range(sheet.width) if i != shows)
        pays = sheet.values(shows) not in others
    else:
        shows = spares["dividend"]
        pays = any(cash > 0 for cash in sheet.spare_numbers(shows))
    if pays:
        raise InputError(
            f"{sheet.name}: {sheet.heading(shows)!r} shows dividends or splits, which "
            f"{sheet.heading(column)!r} alone leaves out. Drop {option('price_column')}, or take "
            f"that column as it is with {option('adjust', False)}."
        )


def _spares(header: Sequence[str], lenient: bool) -> Quotes:
    """The columns that can be done without. Of several, the first is taken."""
    adjusted = [heading if is_adjusted(heading) else "" for heading in header]
    alone = [i for i, heading in enumerate(adjusted) if plain(heading).endswith("adjusted")]
    if not lenient:  # defaults 1 did not know these
        alone += [i for i, heading in enumerate(header) if plain(heading) in _ALSO_ADJUSTED]
    found = {role: columns_meaning(header, role) for role in ("high", "low", "volume")}
    found["adjusted"] = columns_meaning(adjusted, "close") or alone
    for role in ("dividend", "split"):
        found[role] = [i for i, heading in enumerate(header) if action_of(heading) == role]
    return {role: columns[0] for role, columns in found.items() if columns}


def _open_and_close(sheet: Sheet, header: Sequence[str], timing: str, intraday: bool) -> Quotes:
    numeric = [i for i in range(sheet.width) if sheet.has_numbers(i)]
    after_the_date = [i for i in numeric if i > sheet.date_column]
    if not header and (bar := _bar(sheet, after_the_date[:4])):
        return bar | _volume_after(sheet, bar, after_the_date[4:6])
    found = {role: _only(sheet, header, role) for role in ("open", "close")}
    if found["open"] is not None and found["close"] is None:
        found["close"] = _only(sheet, header, "price")
    if quotes := {role: column for role, column in found.items() if column is not None}:
        return quotes
    lone = numeric[0] if len(numeric) == 1 else _only(sheet, header, "price")
    if lone is None:
        raise sheet.refusal(f"{sheet.name} has no opens or closes.", _example(sheet, numeric))
    return _lone(sheet, lone, timing, intraday)


def _only(sheet: Sheet, header: Sequence[str], meaning: str) -> int | None:
    found = columns_meaning(header, meaning)
    if len({tuple(sheet.values(i)) for i in found}) > 1:
        names = " and ".join(repr(header[i]) for i in found[:5])
        example = f"{meaning}={found[0] + 1}"
        raise sheet.refusal(f"{sheet.name}: {names} could each be the {meaning}.", example)
    return found[0] if found else None


def _bar(sheet: Sheet, columns: Sequence[int]) -> Quotes:
    """The roles of four columns, if they are a bar's in any order.

    The high and the low hold the others between them, and an open follows the close before it.
    """
    if len(columns) < 4:
        return {}
    sample = sheet.only(range(min(len(sheet.rows), _SAMPLE)))
    rows = zip(sample.moments, *map(sample.spare_numbers, columns), strict=True)
    bars = [bar for _, *bar in sorted(rows) if all(0 < p < 100 * min(bar) for p in bar)]
    highs = [n for n in (1, 2, 0, 3) if all(bar[n] == max(bar) for bar in bars)]
    lows = [n for n in (2, 3, 0, 1) if all(bar[n] == min(bar) for bar in bars)]
    lows = [n for n in lows if n not in highs[:1]]
    if 2 * len(bars) < len(sample.rows) or not highs or not lows:
        return {}
    first, second = (n for n in range(4) if n not in (highs[0], lows[0]))
    as_written = sum(abs(bar[first] - before[second]) for before, bar in pairwise(bars))
    swapped = sum(abs(bar[second] - before[first]) for before, bar in pairwise(bars))
    if len(bars) > 4 and swapped < as_written / 2:
        first, second = second, first
    elif (highs[0], lows[0]) != (1, 2) and as_written >= swapped / 2:
        return {}  # an unusual order that the prices do not bear out
    order = {"open": first, "high": highs[0], "low": lows[0], "close": second}
    return {role: columns[n] for role, n in order.items()}


def _volume_after(sheet: Sheet, bar: Quotes, columns: Sequence[int]) -> Quotes:
    """The first of these columns that is not a further price, such as the day's mean."""
    close = sheet.spare_numbers(bar["close"])
    for column in columns:
        pairs = zip(sheet.spare_numbers(column), close, strict=True)
        if any(number > 2 * price or number < price / 2 for number, price in pairs):
            return {"volume": column}
    return {}


def _example(sheet: Sheet, numeric: Sequence[int]) -> str:
    """The columns that behave like a bar. Failing that, a close, which can never leak."""
    bars = (_bar(sheet, numeric[n : n + 4]) for n in range(min(len(numeric), 20)))
    prices = [i for i in numeric if not has_meaning(sheet.heading(i), "volume")]
    roles = next(filter(None, bars), {"close": prices[0] if prices else sheet.width - 1})
    return ",".join(f"{role}={i + 1}" for role, i in ({"date": sheet.date_column} | roles).items())


def _lone(sheet: Sheet, column: int, timing: str, intraday: bool) -> Quotes:
    """Whether the only price of each row is an open or a close."""
    stamp, heading = plain(sheet.heading(sheet.date_column)), sheet.heading(column)
    if sheet.hints.price_at:
        return {sheet.hints.price_at: column}
    for meaning in ("open", "close"):
        if has_meaning(heading, meaning):
            return {meaning: column}
    if intraday:  # a day's first quote opens it, and its last closes it
        return {"open": column, "close": column}
    if stamp == "snappedat":  # a quote at the time of its stamp
        return {"open": column}
    coin_metrics = stamp in ("time", "date") and plain(heading) == "priceusd" and sheet.header[2:]
    if coin_metrics or timing == "close":
        return {"close": column}
    raise sheet.refusal(
        f"{sheet.name}: {heading!r} could be each day's open or its close, and a close taken for "
        f"an open leaks a day of the future. Say which with {option('price_at')}. A quote taken "
        "at midnight is an open.",
        f"close={column + 1}",
    )
