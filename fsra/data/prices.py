"""From a sheet of prices to the price at each day's decision.

Its columns are found by their meaning, and its rows become one bar a day. `splits` adjusts these.
No window may hold a traded price that is outside its own bar, unless the user says that it is real.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import pairwise
from operator import itemgetter
from statistics import median_low
from typing import Any

import numpy as np

from fsra.data import days, splits
from fsra.data.cells import action_of, columns_meaning, has_meaning, is_adjusted, plain
from fsra.data.hints import NONE, ROLES
from fsra.data.sheet import Sheet
from fsra.data.splits import Bars, Quotes
from fsra.errors import InputError, option, warn
from fsra.market import DAY, Bar, Flaw, as_day

Roles = dict[str, int]  # a column for each role of prices that there is
SLACK = 1.005  # vendors take a bar's four prices from slightly different feeds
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
_ALSO_ADJUSTED = ("closeadj", "adjprice", "adjustedprice")
_ORDER = (("low", "high"), ("open", "high"), ("low", "open"), ("close", "high"), ("low", "close"))
_SAMPLE = 500  # the rows that show the order of a bar's columns


@np.errstate(all="ignore")  # the market refuses an absurd price, if a window holds it
def read_prices(
    sheet: Sheet, timing: str = "open", trades_daily: bool = True
) -> tuple[dict[str, Any], tzinfo, bool]:
    """One asset's prices at each day's "open" or "close".

    A file of closes alone gives each as the next day's open. Where the market `trades_daily`, the
    last close is also the next day's open.

    Returns:
        The fields of its `Market`; the zone in which its days begin; and whether closes stand in
        for opens, or opens for closes.
    """
    intraday = days.is_intraday(sheet.moments)
    roles = _price_columns(sheet, timing, intraday)
    headings = {role: sheet.heading(column) for role, column in roles.items()}
    traded = timing if timing in roles else {"open": "close", "close": "open"}[timing]
    needed = [traded, "close"] if trades_daily else [traded]
    if not (sheet.hints.lenient or sheet.hints.adjust is False):
        needed += ["adjusted"] if "adjusted" in roles else ["dividend", "split"]
    if intraday:
        moments = days.of_intraday_bars(sheet, trades_daily)
        bars = _daily_bars(sheet, roles, moments, needed)
        for role in ("high", "low", "close", "volume"):
            bars[role][bars.day == _unfinished_day(moments, trades_daily)] = math.nan
    else:
        sheet = _less_a_late_quote(sheet, headings)
        moments = days.of_daily_bars(sheet, trades_daily)
        bars = _daily_bars(sheet, roles, [moment.date() for moment in moments], needed)
    adjustment = splits.adjust(bars, sheet, headings, traded)
    if not trades_daily and traded == "open" and not adjustment:
        _check_opens(sheet, headings)
    if not trades_daily and traded != timing == "close":
        raise InputError(f"{sheet.name} has no closes. Add them, or decide at the open.")
    quotes, moved = _at_decisions(bars, traded, timing, trades_daily)
    if len(quotes) < 2:
        raise InputError(f"{sheet.name} has fewer than two days of prices. Give at least two.")
    if (step := median_low((b - a).days for a, b in pairwise(quotes))) > 5:
        raise InputError(f"{sheet.name} has a price every {step} days. Export daily prices.")
    wrong = _contradictions(bars)
    flaws = [
        *_outside_their_bars(sheet, bars, quotes, headings, wrong),
        *splits.across_jumps(sheet, bars, quotes, trades_daily),
    ]
    has_bars = not roles.keys().isdisjoint(("high", "low", "volume"))
    shown = np.delete(bars, list(wrong))[list(Bar._fields)].tolist() if has_bars else []
    several = ", several times a day," if intraday else ""
    positions = np.array(list(quotes.values()))
    fields = {
        "days": list(quotes),
        "prices": splits.quoted(bars)[positions].tolist(),
        "places": dict(zip(quotes, bars.place[positions // 2], strict=True)),
        "bars": list(map(Bar._make, shown)) or (),
        "flaws": sorted(flaws),
        "detected": f"{sheet.form} with dates in {sheet.heading(sheet.date_column)!r}"
        f"{several} and {traded}s from {headings[traded]!r}"
        f"{adjustment}{moved}; {len(quotes)} prices from {min(quotes)} to {max(quotes)}",
    }
    return fields, days.zone_of(sheet, moments), traded != timing


def _price_columns(sheet: Sheet, timing: str, intraday: bool) -> Roles:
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
    taken = {sheet.date_column, *given.values()}
    header = ["" if i in taken else heading for i, heading in enumerate(sheet.header)]
    found = _spares(header, sheet.hints.lenient)
    if given.keys().isdisjoint(("open", "close")):
        found |= _open_and_close(sheet, header, timing, intraday)
    elif "price" not in named:
        meant = {role: columns_meaning(header, role) for role in ("open", "close")}
        found |= {role: columns[0] for role, columns in meant.items() if len(columns) == 1}
    if "close" not in given | found or is_adjusted(sheet.heading((found | given)["close"])):
        found.pop("adjusted", None)
    return {role: i for role, i in found.items() if role not in named} | given


def _check_no_dividends(sheet: Sheet, spares: Roles, column: int) -> None:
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


def _spares(header: Sequence[str], lenient: bool) -> Roles:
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


def _open_and_close(sheet: Sheet, header: Sequence[str], timing: str, intraday: bool) -> Roles:
    numeric = [i for i in range(sheet.width) if sheet.has_numbers(i)]
    after_the_date = [i for i in numeric if i > sheet.date_column]
    if not header and (bar := _bar(sheet, after_the_date[:4])):
        return bar | _volume_after(sheet, bar, after_the_date[4:6])
    found = {role: _only(sheet, header, role) for role in ("open", "close")}
    if found["open"] is not None and found["close"] is None:
        found["close"] = _only(sheet, header, "price")
    if roles := {role: column for role, column in found.items() if column is not None}:
        return roles
    lone = numeric[0] if len(numeric) == 1 else _only(sheet, header, "price")
    if lone is None:
        raise sheet.refusal(f"{sheet.name} has no opens or closes.", _example(sheet, numeric))
    return _lone(sheet, lone, timing, intraday)


def _only(sheet: Sheet, header: Sequence[str], meaning: str) -> int | None:
    found = columns_meaning(header, meaning)
    if len({tuple(sheet.column(i)) for i in found}) > 1:
        names = " and ".join(repr(header[i]) for i in found[:5])
        example = f"{meaning}={found[0] + 1}"
        raise sheet.refusal(f"{sheet.name}: {names} could each be the {meaning}.", example)
    return found[0] if found else None


def _bar(sheet: Sheet, columns: Sequence[int]) -> Roles:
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


def _volume_after(sheet: Sheet, bar: Roles, columns: Sequence[int]) -> Roles:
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


def _lone(sheet: Sheet, column: int, timing: str, intraday: bool) -> Roles:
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


def _daily_bars(sheet: Sheet, roles: Roles, stamps: Sequence[date], needed: Sequence[str]) -> Bars:
    """Gather each day's rows by their `stamps`. Only the `needed` roles must be free of doubt."""
    numbers = {role: sheet.numbers(roles[role]) for role in roles if role in needed}
    kept = sheet.one_each(stamps, list(zip(*numbers.values(), strict=True)))
    numbers |= {role: _readable(sheet, roles[role]) for role in roles if role not in needed}
    is_blank: Any = np.isnan(list(numbers.values())).all(axis=0)
    rows = defaultdict(list)
    for row in kept:
        if not is_blank[row]:
            rows[as_day(stamps[row])].append(row)
    days = sorted(rows)

    def daily(role: str) -> list[float]:
        if not (values := numbers.get(role)):
            return [math.nan] * len(days)
        known = ([values[row] for row in rows[day] if not math.isnan(values[row])] for day in days)
        return [_OF_A_DAY[role](own) if own else math.nan for own in known]

    places = [sheet.places[rows[day][0]] for day in days]
    fields = [("day", object), ("place", object), *((role, float) for role in _OF_A_DAY)]
    columns: list[Any] = [np.fromiter(days, object), np.fromiter(places, object)]
    return np.rec.fromarrays([*columns, *map(daily, _OF_A_DAY)], dtype=fields)


def _readable(sheet: Sheet, column: int) -> list[float]:
    try:
        return sheet.numbers(column)
    except InputError as error:
        warn(f"Cells of {sheet.heading(column)!r} that are not numbers count as empty.", str(error))
        return sheet.spare_numbers(column)


def _unfinished_day(moments: Sequence[datetime], trades_daily: bool) -> date | None:
    """The last day, if it stops earlier than usual. Only its open is known."""
    *earlier, last = {moment.date(): moment for moment in sorted(moments)}.values()
    leeway = timedelta(minutes=5) if trades_daily else timedelta(hours=1)  # clocks change
    usual = median_low([end.time() for end in earlier[-5:]] or [time()])
    is_early = last + leeway < datetime.combine(last.date(), usual, last.tzinfo)
    return last.date() if is_early else None


def _less_a_late_quote(sheet: Sheet, headings: Mapping[str, str]) -> Sheet:
    """Quotes taken at midnight may end with one from during the day, which is not its open."""
    if "close" in headings or has_meaning(headings["open"], "open"):
        return sheet
    kept = [i for i, at in enumerate(sheet.moments) if at.time() == time()]
    late = [at for at in sheet.moments if at.time() != time()]
    if kept and late and min(late) > max(sheet.moments[i] for i in kept) and len(late) <= 3:
        return sheet.only(kept)
    return sheet


def _at_decisions(bars: Bars, traded: str, timing: str, trades_daily: bool) -> tuple[Quotes, str]:
    """The quote of each decision, and words for any that came from another day."""
    rows = np.flatnonzero(~np.isnan(bars[traded]))
    days, quotes, moved = bars.day[rows].tolist(), (2 * rows + (traded == "close")).tolist(), ""
    if traded != timing == "close":
        days, moved = [day - DAY for day in days], ", each moved to the previous day's close"
    elif traded != timing:
        days = [day + DAY for day in days] if trades_daily else days[1:]
        moved = ", each moved to the next day's open"
    elif days and timing == "open" and trades_daily and bars.close[rows[-1]] > 0:
        days, quotes = [*days, days[-1] + DAY], [*quotes, quotes[-1] + 1]
        moved = f", and the last close as the open of {days[-1]}"
    return dict(zip(days, quotes, strict=False)), moved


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


def _contradictions(bars: Bars) -> dict[int, list[tuple[str, str]]]:
    """For each bar that contradicts itself, the pairs of roles whose first is above the second."""
    found = defaultdict(list)
    for lower, higher in _ORDER:
        most = bars[higher] * (1 if (lower, higher) == _ORDER[0] else SLACK)
        for row in np.flatnonzero((bars[lower] > most) & (most > 0)).tolist():
            found[row].append((lower, higher))
    return found


def _outside_their_bars(
    sheet: Sheet,
    bars: Bars,
    quotes: Quotes,
    headings: Mapping[str, str],
    wrong: Mapping[int, Sequence[tuple[str, str]]],
) -> Iterator[Flaw]:
    """A flaw for each traded price outside its bar. `wrong` is from `_contradictions`."""

    def problem(row: int) -> str:
        lower, higher = wrong[row][0]
        return f"on {bars.day[row]}, {headings[lower]!r} is above {headings[higher]!r}."

    if wrong:
        warn(
            f"{bars.place[min(wrong)]}: {problem(min(wrong))} {len(wrong)} of {len(bars)} bars "
            "contradict themselves, and views do not get them."
        )
    adjusted = {role for role in Bar._fields[1:5] if is_adjusted(headings.get(role, ""))}
    for day, quote in quotes.items():
        row, role = quote // 2, ("open", "close")[quote % 2]
        if row not in wrong or sheet.hints.lenient or sheet.hints.is_real(bars.day[row]):
            continue
        cure = (
            f"Correct the row, or name the right columns with {option('columns')}. If the price "
            f"is true, give {option('real_moves', str(bars.day[row]))}."
        )
        if adjusted == {"close"} and role == "open" and sheet.hints.adjust is not False:
            cure = _only_closes_are_adjusted()
        elif adjusted == {"close"} == {role}:
            continue  # an adjusted close has left its bar for a good reason
        elif not any(role in pair for pair in wrong[row]):
            continue
        yield Flaw(day, day, bars.place[row], problem(row), cure)
