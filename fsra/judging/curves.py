"""Logs of net worth or of returns, as tracks. They hold no trades, so there is none to fill.

A curve cannot tell a deposit, a restart or a failed reading from a gain or a loss. So it is checked
against whatever else its rows say, and a jump that is far beyond its other moves is refused.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from itertools import dropwhile, pairwise
from statistics import median_low

import numpy as np

from fsra.data.sniff.headings import columns_option, plain
from fsra.errors import InputError, option
from fsra.judging.columns import SOLE, Layout
from fsra.judging.logs import Line, Log, Terms, deposits_of
from fsra.judging.prices import COINS, Prices, uncovered
from fsra.market import DAY, PERIODS_PER_YEAR, Floats
from fsra.run import Track

_GAIN = "return|ret|pnl|pl|profit(loss)?|roi"
_OWN = "(daily|period|day|net|strategy|portfolio|account)*"
_SO_FAR = "(cum|cumulative|total)"
_SMALLEST_JUMP = 0.1  # as a log return
_FAR_BEYOND = 8  # times the move that four in five of its others stay under
_LEVERAGE = 3  # up to which the market's own move explains a jump
_WILDEST = 0.06  # the median size of any asset's daily returns
_LONG_WEEKEND = 4 * DAY


def track_of(
    log: Log, layout: Layout, prices: Prices | None, terms: Terms, kind: str | None
) -> Track:
    """Check a curve, and give its track.

    Args:
        log: Of equity or returns.
        layout: Its columns, of which others may state the same thing.
        prices: What to measure it against, if anything.
        terms: Its window and its capital.
        kind: That of its market, if the user gave it.

    Returns:
        The track on the log's own days, with the last line of each.
    """
    first, last = terms.start or date.min, terms.end or date.max
    lines = [line for line in log.lines if first <= line.at.date() <= last]
    opening = terms.capital
    if log.reading == "equity":
        lines, worth = _of_equity(log.name, lines, layout)
        if opening is None and terms.start is None:
            opening = _stated_opening(lines[0], layout)
    else:
        (lines, worth), opening = _of_returns(log.name, lines, layout, terms), 1.0
    if len(layout.used["values"]) == 1 and not any(abs(line.deposit) > 0 for line in lines[1:]):
        _check_own_returns(log.name, lines, worth, layout)
    by_day = {line.at.date(): value for line, value in zip(lines, worth, strict=True)}
    days, values = list(by_day), list(by_day.values())
    if opening is None and len(lines) > 1 and lines[1].at.date() == days[0]:
        opening = worth[0]  # what it had before the first day's later rows
    if opening is not None and opening != values[0]:
        days, values = [_day_before(days), *days], [opening, *values]
    if len(days) < 2:
        raise InputError(f"{log.name} has fewer than two days with {log.reading}. Give more.")
    track = Track(days, np.array(values), name=log.name, repeat=log.repeat, costs=terms.costs(log))
    moves = np.zeros(len(days) - 1)
    if prices:
        market, rows = prices.market, _rows(log.name, days, prices)
        moves, kind = np.diff(np.log(np.array(market.prices)[rows])), market.kind
        track = replace(track, prices=market.table[rows], assets=[*market.markets])
        track = replace(track, synthetic=market.synthetic, notes=market.notes)
    _check_jumps(track, moves, terms)
    return replace(track, periods_per_year=_periods_per_year(days, kind))


def _of_equity(name: str, lines: list[Line], layout: Layout) -> tuple[list[Line], Floats]:
    """The lines that have a net worth, and its time-weighted values."""
    lines = [*dropwhile(lambda line: not line.values.get(SOLE), lines)]  # before its funding
    if not (known := [n for n, line in enumerate(lines) if line.values]):
        raise InputError(f"{name} has no net worth above 0 in this window. Check its columns.")
    read = [lines[n] for n in known]
    worth = np.array([line.values[SOLE] for line in read])
    _check_is_worth(name, read, worth, layout)

    def growth(deposits: Floats) -> Floats:
        earned = worth[1:] - np.diff(deposits.cumsum()[known])
        return np.divide(earned, worth[:-1], out=np.ones_like(earned), where=worth[:-1] > 0)

    deposits = deposits_of(lines, lambda own: np.abs(growth(own) - 1).sum())
    for n in np.flatnonzero((worth[:-1] == 0) & (worth[1:] > 0) & (deposits[known[1:]] <= 0))[:1]:
        zero = np.flatnonzero(worth[: n + 1])[-1] + 1
        raise InputError(
            f"{name} has a net worth of 0 on {read[zero].at.date()}, and more again later. That "
            "is a failed reading, and not ruin. Correct the row, or delete it."
        )
    paid = np.diff(deposits.cumsum()[known]) != 0
    with_them, without = (np.abs(growth(own)[paid] - 1).sum() for own in (deposits, 0 * deposits))
    if with_them > 2 * without + 0.02:
        raise InputError(
            f"{name} has money in {layout.quoted(layout.used['deposit'])} that its net worth does "
            f"not show, from {read[paid.argmax() + 1].at.date()} on. Correct its sign or its day. "
            "If it is not money paid in or out, delete that column."
        )
    weighted = worth[0] * np.cumprod([1, *np.maximum(growth(deposits), 0)])
    return read, weighted if deposits.any() else worth


def _stated_opening(first: Line, layout: Layout) -> float | None:
    """The net worth before the first line. Beside a starting cash, a value is only the rest."""
    columns = layout.numeric(layout.find("opening"))
    if len(columns) != 1 or layout.headed("startingcash") or abs(first.deposit) > 0:
        return None
    stated = float(layout.total(layout.take("opening", columns))[first.row])
    return stated if stated > 0 else None


def _check_is_worth(name: str, lines: Sequence[Line], worth: Floats, layout: Layout) -> None:
    """Refuse returns, profits, and the cash or the positions alone."""
    sheet, columns = layout.sheet, layout.used["values"]
    heading = plain(name if len(columns) > 1 else sheet.heading(columns[0]))
    is_an_index = 0.9 < worth[0] < 1.1 or worth[0] == 100
    is_a_gain = re.search("return|pnl|profit|roi", heading) and not is_an_index
    if worth.min() < 0 or is_a_gain:
        lowest = lines[int(worth.argmin())].at.date()
        raise InputError(
            f"{name} starts at {worth[0]:g}, and is {worth.min():g} on {lowest}, so "
            f"{layout.quoted(columns)} is not net worth. Judge each period's return as returns. "
            "Write a cumulative return or a profit as the net worth that it leads to."
        )
    if len(columns) > 1 or "worth" in sheet.named:
        return
    is_headed_as_a_part = columns[0] in layout.find("part") and "value" not in sheet.named
    if heading.startswith("cash") and is_headed_as_a_part:
        raise layout.refusal(f"{name} has only its cash, and no net worth.", "worth=HEADING")
    is_headed_as_a_part &= "balance" not in heading  # which may be the cash, or the whole
    for column in (i for i in layout.numeric(layout.find("part")) if i not in columns):
        part = np.nan_to_num(layout.total([column])[[line.row for line in lines]])
        alone, other, both = (np.diff(own) for own in (worth, part, worth + part))
        is_cash = "cash" in plain(sheet.heading(column))
        stands_still = not is_cash and ((alone == 0) & (other != 0)).sum() > len(alone) / 2
        if (
            (is_headed_as_a_part and part.any())
            or stands_still
            or np.abs(both).sum() < 0.75 * np.abs(alone).sum()
        ):
            parts = "+".join(map(sheet.heading, (columns[0], column)))
            raise InputError(
                f"In {name}, {layout.quoted(columns)} seems to be only a part of net worth, beside "
                f"{layout.quoted([column])}. Name all the parts, as in "
                f"{columns_option(f'log: worth={parts}')}, or the one column that is the whole."
            )


def _of_returns(
    name: str, lines: list[Line], layout: Layout, terms: Terms
) -> tuple[list[Line], Floats]:
    """The lines, and the net worth after each from a start of 1. A blank first row is the start."""
    known = [n for n, line in enumerate(lines) if line.values]
    if not known:
        raise InputError(f"{name} has no returns in this window. Check its columns.")
    for line in lines[known[0] : known[-1]]:
        if not line.values:
            raise InputError(f"{name} has no return on {line.at.date()}. Add it, or write 0.")
    lines = lines[max(0, known[0] - 1) : known[-1] + 1]
    returns = terms.scale * np.array([line.values.get(SOLE, 0.0) for line in lines])
    columns = layout.used["values"]
    heading = plain(name if len(columns) > 1 else layout.sheet.heading(columns[0]))
    step = math.inf if terms.hints.real_moves is True else _step([line.at.date() for line in lines])
    _check_are_returns(name, returns, step, heading)
    _check_are_net(name, heading, layout)
    growth = np.exp(returns) if re.search("log(daily)?ret", heading) else 1 + returns
    return lines, np.cumprod(growth)


def _check_are_net(name: str, heading: str, layout: Layout) -> None:
    """Costs that are shares of the account may or may not have been taken from the returns."""
    for column in () if "net" in heading else layout.numeric(layout.headed("cost|fee|commission")):
        if 0 < np.abs(np.nan_to_num(layout.sheet.spare_numbers(column))).max() < 0.05:
            raise InputError(
                f"The returns of {name} may be before the costs in {layout.quoted([column])}. If "
                "they are, subtract those. Then, or if they are not, delete that column."
            )


def _check_are_returns(name: str, returns: Floats, step: float, heading: str) -> None:
    """One period's return says little of the next, where a level or a running total says much."""
    moving = returns[returns != 0]
    typical = float(np.median(np.abs(moving))) if moving.size else 0.0
    steps = np.abs(np.diff(moving)).mean() if moving.size > 4 else math.inf
    is_level = steps < 0.05 * typical and typical > 0.1
    is_running = (
        moving.size > 14 and typical > 0.002 and steps < 0.7 * np.abs(moving - moving.mean()).mean()
    )
    if is_level or is_running or re.search(f"^{_SO_FAR}|cumulative", heading):
        raise InputError(
            f"The numbers of {name} carry on from one row to the next, so they are not each "
            "period's return. Judge net worth as equity. Write a cumulative return as the net "
            "worth that it leads to."
        )
    if typical > _WILDEST * math.sqrt(step) or returns.min() < -1:
        raise InputError(
            f"The returns of {name} are typically {typical:.0%} a row, and as low as "
            f"{returns.min():.0%}. If they are percentages, put % in their heading. If they are "
            "profits in money, add them to the capital and judge that as equity."
        )


def _check_own_returns(name: str, lines: Sequence[Line], worth: Floats, layout: Layout) -> None:
    """Its cumulative return must follow the curve, as must any gain that mostly does."""
    sheet, rows = layout.sheet, [line.row for line in lines]
    before = np.where(worth[:-1] > 0, worth[:-1], np.nan)
    ours = worth[1:] / before - 1
    found = layout.numeric(layout.headed(f"{_OWN}{_SO_FAR}?{_OWN}({_GAIN})s?(pct|rate)?"))
    for column in (i for i in found if i not in layout.used["values"]):
        logged = np.array(sheet.spare_numbers(column))[rows]
        digits = next(
            (n for n in range(6) if np.allclose(logged, logged.round(n), 0, 1e-12, True)), 6
        )
        readings = []  # each is its returns, with their rounding
        with np.errstate(all="ignore"):
            for unit in (1.0, 0.01, 1 / before):
                each, so_far = logged[1:] * unit, logged[:-1] * unit
                added = np.diff(logged) * unit
                options = (each, added, added / (1 + so_far), added / so_far)
                readings += [(np.abs(own - ours), 2 * 0.1**digits * unit + 1e-4) for own in options]
        moving = (np.abs(ours) > 0) & ~np.isnan(logged[1:])
        fits = [
            (gaps <= np.minimum(slack, np.abs(ours) / 3))[moving].sum() for gaps, slack in readings
        ]
        apart = [
            np.flatnonzero(gaps > slack + 0.002 + 0.25 * np.abs(ours)) for gaps, slack in readings
        ]
        if max(fits) >= max(2, 0.5 * moving.sum()):
            apart = [apart[int(np.argmax(fits))]]
        elif len({*logged}) == 1 or not re.search(
            f"{_SO_FAR}.*(ret|roi)", plain(sheet.heading(column))
        ):
            continue  # it may be about something else, as a running return is not
        for n in min(apart, key=len)[:1]:
            day = lines[n + 1].at.date()
            raise InputError(
                f"{name} moves by {ours[n]:+.2%} on {day}, and its own {sheet.heading(column)!r} "
                f"goes from {logged[n]:g} to {logged[n + 1]:g}, so they cannot both hold. "
                f"{_cures(lines[n].at.date(), day)}"
            )


def _cures(before: date, day: date) -> str:
    return (
        "Correct a wrong or cut number. State money that was paid in or out in a column 'deposit'. "
        f"After a restart, judge each part: one with {option('end', str(before))}, and one with "
        f"{option('start', str(day))}."
    )


def _check_jumps(track: Track, market: Floats, terms: Terms) -> None:
    name, days, worth = track.name, track.days, track.worth
    moves = np.abs(np.diff(np.log(np.maximum(worth, 1e-300))))
    gaps = np.diff([day.toordinal() for day in days]) / _step(days)
    moves /= np.sqrt(np.where(gaps > _LONG_WEEKEND.days, gaps, 1))
    others = np.sort(moves[moves > 0])[:-1]
    usual = np.quantile(others, 0.8, method="lower") if len(others) > 1 else 0.05
    limit = np.clip(_FAR_BEYOND * usual, _SMALLEST_JUMP, math.log(5)) + _LEVERAGE * np.abs(market)
    for n in np.flatnonzero(moves > limit).tolist():
        if not terms.hints.is_real(day := days[n + 1]):
            raise InputError(
                f"{name} jumps by {worth[n + 1] / worth[n] - 1:+.1%} on {day}, far beyond its "
                f"other moves. {_cures(days[n], day)} Only if trading made that jump, say so with "
                f"{option('real_moves')}."
            )
    # Trading hardly ever leaps from an odd sum to the very round one that it began with.
    is_reset = (worth[1:] == worth[0]) & (worth[:-1] % 10 != 0) & (moves > 0.01)
    for n in np.flatnonzero(is_reset & (worth[0] % 1000 == 0)).tolist():
        if not terms.hints.is_real(day := days[n + 1]):
            raise InputError(
                f"{name} is back at exactly its first {worth[0]:,.0f} on {day}, as after a "
                f"restart. {_cures(days[n], day)} Only if trading did that, say so with "
                f"{option('real_moves')}."
            )


def _rows(name: str, days: Sequence[date], prices: Prices) -> list[int]:
    """The position of each day's price. A day on which the market was closed has the last one."""
    market = prices.market
    slack = DAY if market.kind == COINS else _LONG_WEEKEND
    if days[1] < market.days[0] - slack or days[-1] > market.days[-1] + slack:
        what = f"{name} runs from {days[0]} to {days[-1]}"
        raise uncovered(what, market.days[0], market.days[-1])
    rows = [prices.as_of(day) for day in days]
    market.window(market.days[rows[0]], market.days[rows[-1]])  # refuses prices that cannot be true
    return rows


def _step(days: Sequence[date]) -> int:
    """The usual number of days from one row to the next."""
    return median_low([(b - a).days for a, b in pairwise(sorted(set(days)))] or [1])


def _day_before(days: Sequence[date]) -> date:
    """The day on which the first period began. A log of weekdays begins on one."""
    if (step := _step(days)) > 1 or any(day.weekday() > 4 for day in days):
        return days[0] - step * DAY
    return days[0] - (3 if days[0].weekday() == 0 else 1) * DAY


def _periods_per_year(days: Sequence[date], kind: str | None) -> int:
    """By the dates. Too few to reach a weekend leave it to the kind of market."""
    span = (days[-1] - days[0]).days
    counted = 365.25 * (len(days) - 1) / span
    if any(day.weekday() > 4 for day in days):
        usual = 365 if counted > 300 or span < 28 else 252
    else:
        usual = 252 if span > 4 else PERIODS_PER_YEAR[kind or COINS]
    return usual if _step(days) == 1 and counted > 0.75 * usual else max(1, round(counted))
