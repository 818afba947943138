"""Logs of net worth or of returns, as tracks. They hold no trades, so there is none to fill.

A curve cannot tell a deposit, a restart or a failed reading from a gain or a loss. So it is checked
against whatever else its rows say, and a jump that is far beyond its other moves is refused.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from itertools import pairwise
from statistics import median_low

import numpy as np

from fsra.data.cells import plain
from fsra.errors import InputError, option
from fsra.judging.columns import Layout
from fsra.judging.logs import Lines, Log, Terms, deposits_of
from fsra.judging.prices import COINS, Prices, uncovered
from fsra.market import DAY, PERIODS_PER_YEAR, Floats
from fsra.market.market import LONG_WEEKEND
from fsra.run import Track

_OWN = "(daily|period|day|net|strategy|portfolio|account)*"
_SO_FAR = "(cum|cumulative|total)"
_GAIN = f"{_OWN}{_SO_FAR}?{_OWN}(return|ret|pnl|pl|profit(loss)?|roi)s?(pct|rate)?"
_SMALLEST_JUMP = 0.1  # as a log return
_FAR_BEYOND = 8  # times the move that four in five of its others stay under
_LEVERAGE = 3  # up to which the market's own move explains a jump
_WILDEST = 0.06  # the median size of any asset's daily returns


def track_of(
    log: Log, layout: Layout, prices: Prices | None, terms: Terms, kind: str | None
) -> Track:
    """Check a curve, and give its track on its own days, with the last line of each.

    Args:
        log: Of equity or returns.
        layout: Its columns, of which others may state the same thing.
        prices: What to measure it against, if anything.
        terms: Its window and its capital.
        kind: That of its market, if the user gave it.
    """
    name, columns = log.name, layout.used["values"]
    heading = plain(name if len(columns) > 1 else layout.sheet.heading(columns[0]))
    days = log.lines.day
    lines = log.lines[(days >= (terms.start or date.min)) & (days <= (terms.end or date.max))]
    if not (np.abs(lines.amount) > (-1 if log.reading == "returns" else 0)).any():
        raise InputError(f"{name} has no {log.reading} in this window. Check its columns.")
    if log.reading == "returns":
        (lines, worth), opening = _of_returns(name, heading, lines, layout, terms), 1.0
    else:
        lines, worth = _of_equity(name, heading, lines, layout)
        opening = terms.capital or _opening(lines, layout, terms)
    if len(columns) == 1 and not np.nan_to_num(lines.deposit[1:]).any():
        _check_own_returns(name, lines, worth, layout)
    by_day = dict(zip(lines.day, worth, strict=True))
    if opening and opening != by_day[min(by_day)]:
        by_day = {_day_before([*by_day]): opening} | by_day
    if len(days := [*by_day]) < 2:
        raise InputError(f"{name} has fewer than two days with {log.reading}. Give more.")
    worth, moves = np.array([*by_day.values()]), np.zeros(len(days) - 1)
    track = Track(days, worth, name=name, repeat=log.repeat, costs=terms.costs(log))
    if prices:
        market, rows = prices.market, [*map(prices.as_of, days)]
        slack = DAY if market.kind == COINS else LONG_WEEKEND
        if days[1] < market.days[0] - slack or days[-1] > market.days[-1] + slack:
            what = f"{name} runs from {days[0]} to {days[-1]}"
            raise uncovered(what, market.days[0], market.days[-1])
        market.window(market.days[rows[0]], market.days[rows[-1]])  # refuses untrue prices
        moves, kind = np.diff(np.log(np.array(market.prices)[rows])), market.kind
        track = replace(track, prices=market.table[rows], assets=[*market.markets])
        track = replace(track, synthetic=market.synthetic, notes=market.notes)
    _check_jumps(track, moves, terms)
    return replace(track, periods_per_year=_periods_per_year(days, kind))


def _of_equity(name: str, heading: str, lines: Lines, layout: Layout) -> tuple[Lines, Floats]:
    """The lines that have a net worth, from its funding on, and their time-weighted values."""
    lines = lines[np.argmax(np.abs(lines.amount) > 0) :]
    is_read = ~np.isnan(lines.amount)
    read, worth = lines[is_read], lines.amount[is_read]
    is_an_index = 0.9 < worth[0] < 1.1 or worth[0] == 100
    if worth.min() < 0 or (re.search("return|pnl|profit|roi", heading) and not is_an_index):
        raise InputError(
            f"{name} starts at {worth[0]:g}, and is {worth.min():g} on "
            f"{read.day[worth.argmin()]}, so {layout.quoted(layout.used['values'])} is not "
            "net worth. Judge each period's return as returns. Write a cumulative return or a "
            "profit as the net worth that it leads to."
        )
    if len(layout.used["values"]) == 1 and "worth" not in layout.sheet.named:
        _check_is_whole(heading, read, layout)

    def growth(paid: Floats) -> Floats:
        earned = worth[1:] - paid
        return np.divide(earned, worth[:-1], out=np.ones_like(earned), where=worth[:-1] > 0)

    def since_last(deposits: Floats) -> Floats:
        return np.diff(deposits.cumsum()[is_read])

    paid = since_last(deposits_of(lines, lambda own: np.abs(growth(since_last(own)) - 1).sum()))
    for n in np.flatnonzero((worth[:-1] == 0) & (worth[1:] > 0) & (paid <= 0)):
        raise InputError(
            f"{name} has a net worth of 0 on {read.day[np.flatnonzero(worth[:n])[-1] + 1]}, "
            "and more again later. That is a failed reading, and not ruin. Correct or delete it."
        )
    with_them, without = (np.abs(growth(own)[paid != 0] - 1).sum() for own in (paid, 0 * paid))
    if with_them > 2 * without + 0.02:
        raise InputError(
            f"{name} has money in {layout.quoted(layout.used['deposit'])} that its net worth does "
            f"not show, from {read.day[(paid != 0).argmax() + 1]} on. Correct its sign or its "
            "day. If it is not money paid in or out, delete that column."
        )
    return read, worth[0] * np.cumprod([1, *np.maximum(growth(paid), 0)]) if paid.any() else worth


def _opening(lines: Lines, layout: Layout, terms: Terms) -> float:
    """Net worth before the first day's last line, or 0. Beside a starting cash, it is a part."""
    first, columns = lines[0], layout.find("opening")
    is_stated = len(columns) == 1 and not (layout.headed("startingcash") or abs(first.deposit) > 0)
    if is_stated and terms.start is None:
        stated = float(layout.total(layout.take("opening", columns))[first.row])
        if stated > 0:
            return stated
    return float(first.amount) if (lines.day == first.day).sum() > 1 else 0.0


def _check_is_whole(heading: str, lines: Lines, layout: Layout) -> None:
    """Refuse the cash or the positions alone."""
    (own,), parts, worth = layout.used["values"], layout.find("part"), lines.amount
    is_headed_so = own in parts and "value" not in layout.sheet.named
    if heading.startswith("cash") and is_headed_so:
        raise layout.refusal("has only its cash, and no net worth.", "worth=HEADING")
    for column in (i for i in parts if i != own):
        part = np.nan_to_num(layout.total([column])[lines.row])
        alone, other = np.diff(worth), np.diff(part)
        is_cash = "cash" in plain(layout.headings[column])
        stands_still = not is_cash and ((alone == 0) & (other != 0)).sum() > len(alone) / 2
        cancels = np.abs(alone + other).sum() < 0.75 * np.abs(alone).sum()
        if stands_still or cancels or (is_headed_so and "balance" not in heading and part.any()):
            raise layout.refusal(
                f"seems to have only a part of net worth in {layout.quoted([own])}, beside "
                f"{layout.quoted([column])}. Name all the parts, or the one that is the whole.",
                f"worth={layout.sheet.heading(own)}+{layout.headings[column]}",
            )


def _of_returns(
    name: str, heading: str, lines: Lines, layout: Layout, terms: Terms
) -> tuple[Lines, Floats]:
    """The lines, and the net worth after each from a start of 1. A blank first row is the start."""
    known = np.flatnonzero(~np.isnan(lines.amount))
    for n in known[:-1][np.diff(known) > 1] + 1:
        raise InputError(f"{name} has no return on {lines.day[n]}. Add it, or write 0.")
    lines = lines[max(0, known[0] - 1) : known[-1] + 1]
    returns = terms.scale * np.nan_to_num(lines.amount)
    # One period's return says little of the next, where a level or a running total says much.
    moving = returns[returns != 0]
    typical = float(np.median(np.abs(moving))) if moving.size else 0.0
    steps = np.abs(np.diff(moving)).mean() if moving.size > 4 else math.inf
    is_level = steps < 0.05 * typical and typical > 0.1
    spread = np.abs(moving - moving.mean()).mean() if moving.size > 14 and typical > 0.002 else 0
    if is_level or steps < 0.7 * spread or re.search(f"^{_SO_FAR}|cumulative", heading):
        raise InputError(
            f"The numbers of {name} carry on from one row to the next, so they are not each "
            "period's return. Judge net worth as equity. Write a cumulative return as the net "
            "worth that it leads to."
        )
    is_wild = typical > _WILDEST * math.sqrt(_step(lines.day))
    if (is_wild and terms.hints.real_moves is not True) or returns.min() < -1:
        raise InputError(
            f"The returns of {name} are typically {typical:.0%} a row, and as low as "
            f"{returns.min():.0%}. If they are percentages, put % in their heading. If they are "
            "profits in money, add them to the capital and judge that as equity."
        )
    for column in layout.headed("cost|fee|commission", numbers=True):
        if "net" not in heading and 0 < np.abs(layout.spare(column)).max() < 0.05:
            raise InputError(
                f"The returns of {name} may be before the costs in {layout.quoted([column])}. If "
                "they are, subtract those. Then, or if they are not, delete that column."
            )
    is_log = re.search("log(daily)?ret", heading)
    return lines, np.cumprod(np.exp(returns) if is_log else 1 + returns)


def _check_own_returns(name: str, lines: Lines, worth: Floats, layout: Layout) -> None:
    """Its cumulative return must follow the curve, as must any gain that mostly does."""
    before = np.where(worth[:-1] > 0, worth[:-1], np.nan)
    ours = worth[1:] / before - 1
    for column in (i for i in layout.headed(_GAIN, numbers=True) if i in layout.unused()):
        heading = layout.headings[column]
        logged = np.array(layout.sheet.spare_numbers(column))[lines.row]
        digits = (n for n in range(6) if np.allclose(logged, logged.round(n), 0, 1e-12, True))
        # It may be in fractions, percent or money, and each period's, a sum, a gain or an index.
        units = np.array(np.broadcast_arrays(1.0, 0.01, 1 / before))
        each, added, so_far = logged[1:] * units, np.diff(logged) * units, logged[:-1] * units
        with np.errstate(all="ignore"):
            gaps = np.abs(np.vstack([each, added, added / (1 + so_far), added / so_far]) - ours)
        slack = np.tile(2 * 0.1 ** next(digits, 6) * units + 1e-4, (4, 1))
        moving = (np.abs(ours) > 0) & ~np.isnan(logged[1:])
        fits = (moving & (gaps <= np.minimum(slack, np.abs(ours) / 3))).sum(axis=1)
        apart = gaps > slack + 0.002 + 0.25 * np.abs(ours)
        follows = fits.max() >= max(2, 0.5 * moving.sum())
        must = len({*logged}) > 1 and re.search(f"{_SO_FAR}.*(ret|roi)", plain(heading))
        best = fits.argmax() if follows else apart.sum(axis=1).argmin()
        for n in np.flatnonzero(apart[best]) if follows or must else ():
            earlier, day = lines.day[n : n + 2]
            raise InputError(
                f"{name} moves by {ours[n]:+.2%} on {day}, and its own {heading!r} goes from "
                f"{logged[n]:g} to {logged[n + 1]:g}, so they cannot both hold. "
                f"{_cures(earlier, day)}"
            )


def _cures(before: date, day: date) -> str:
    return (
        "Correct a wrong or cut number. State money that was paid in or out in a column 'deposit'. "
        f"After a restart, judge each part: one with {option('end', str(before))}, and one with "
        f"{option('start', str(day))}."
    )


def _check_jumps(track: Track, market: Floats, terms: Terms) -> None:
    """Refuse a move far beyond the others, or from an odd sum back to its round first one."""
    days, worth = track.days, track.worth
    moves = np.abs(np.diff(np.log(np.maximum(worth, 1e-300))))
    gaps = np.diff([day.toordinal() for day in days]) / _step(days)
    moves /= np.sqrt(np.where(gaps > LONG_WEEKEND.days, gaps, 1))
    others = np.sort(moves[moves > 0])[:-1]
    usual = np.quantile(others, 0.8, method="lower") if len(others) > 1 else 0.05
    limit = np.clip(_FAR_BEYOND * usual, _SMALLEST_JUMP, math.log(5)) + _LEVERAGE * np.abs(market)
    is_reset = (worth[1:] == worth[0]) & (worth[:-1] % 10 != 0) & (worth[0] % 1000 == 0)
    for n in np.flatnonzero((moves > limit) | (is_reset & (moves > 0.01))).tolist():
        if not terms.hints.is_real(day := days[n + 1]):
            how = f"is back at exactly its first {worth[0]:,.0f} on {day}, as after a restart"
            if not is_reset[n]:
                how = f"jumps by {worth[n + 1] / worth[n] - 1:+.1%} on {day}, as on no other day"
            raise InputError(
                f"{track.name} {how}. {_cures(days[n], day)} Only if trading made that move, say "
                f"so with {option('real_moves')}."
            )


def _step(days: Iterable[date]) -> int:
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
