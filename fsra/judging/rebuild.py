"""Someone's log as a run on its own days, through the same account as the kit's own runs.

Trades and positions are decisions, which the account fills. Holdings, values and fills come to the
shares and the cash after each line, which it books. Between two lines, what the cash lost must be
about what the shares that were bought are worth. A larger gap is a deposit, a lost row, a split or
the wrong reading, and would pass for a gain or a loss.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import product, takewhile
from typing import Any

import numpy as np

from fsra.errors import InputError, option
from fsra.judging.columns import BALANCES, DECISIONS, read_as
from fsra.judging.entries import HOLD
from fsra.judging.logs import Log, Terms, deposits_of
from fsra.judging.prices import COINS, Prices, uncovered
from fsra.market import DAY, Allocation, Decision, Floats, Window
from fsra.run import Labels, Ledger, Run
from fsra.simulator import Account

_WEEKEND = 3 * DAY  # a long one, by which a log may begin before its prices
_ROUNDING = 1.02  # weights that were rounded may add up to this
# How large a gap may be. Prices move within a day, and cash earns interest and dividends.
_SLIP = {"holdings": 0.05, "values": 0.05, "fills": 0.2}  # of what is traded
_INTEREST = 0.002  # of net worth, on one day
_DIVIDEND = 0.015  # of the stocks that are held, on one day
_INCOME = 0.08  # of net worth, in a year
_ACROSS_A_SPLIT = "Across a split, give the closes as they were traded beside the adjusted ones."


@dataclass(frozen=True, eq=False)
class Rebuild:
    """A log of any reading but a curve's, with its market, its terms, its days and any `Book`."""

    log: Log
    prices: Prices
    terms: Terms
    window: Window
    book: Book | None = None

    @classmethod
    def of(cls, log: Log, prices: Prices, terms: Terms) -> Rebuild:
        """Find a log's days, and refuse it if it cannot have happened at these prices."""
        book = None
        if log.reading not in DECISIONS:  # zeros precede the funding, and a blank only ends a log
            log = log.only(np.cumsum((log.lines.cash != 0) | log.is_held.any(axis=1)) > 0)
            stated = log.only(~np.isnan(log.lines.amount) | ~np.isnan(log.lines.cash))
            bases = (False,) if prices.unadjusted is None else (True, False)
            ways = product(bases, (True, False) if np.nansum(log.lines.margin) else (False,))
            books = (Book(stated, prices, terms.capital, *way) for way in ways)
            book = min(books, key=lambda own: round(own.misfit, 6))
        rebuild = cls(log, prices, terms, _window(log, prices, terms, book), book)
        if book:
            book.check(prices.market.span(rebuild.window).stop, terms)
        elif log.reading == "trades" and terms.invested is None:
            _check_sales(log, terms)
        prices.check_listed(rebuild.run)
        return rebuild

    def a_day_later(self) -> Rebuild:
        """The same, if every entry fills one trading day later."""
        return replace(self, terms=replace(self.terms, delay=self.terms.delay + 1))

    @cached_property
    def run(self) -> Run:
        """The result, marked as supplied."""
        log, market, (start, end) = self.log, self.prices.market, map(str, self.window)
        return Run(
            Labels("", market.asset, "", start, end, log.name, repeat=log.repeat),
            *(self.book.entered(self.window, self.terms) if self.book else self._decided()),
            market,
            costs=self.terms.costs(log),
            supplied=True,
        )

    def _decided(self) -> Ledger:
        """Play each day's orders, with missing days and the word "hold" given their meaning."""
        market, costs, missing = self.prices.market, self.terms.costs(self.log), self.terms.missing
        account, is_target = Account(market, self.window, costs), self.log.reading == "positions"
        instead = [[0.0 if is_target else -1.0] * len(market.markets)] * (missing == "flat")
        days = self._orders()
        for day in takewhile(lambda _: not account.done, market.span(self.window)):  # as by ruin
            orders = days.get(day, [])
            if orders and instead and HOLD in orders[0]:
                orders = [np.where(np.isinf(orders[0]), instead[0], orders[0]).tolist()]
            if orders and missing == "repeat":
                instead = orders[-1:]
            if orders is None:
                account.trade(Allocation(None) if market.is_basket else Decision(None))
            elif not (orders := orders or instead):
                account.trade(None if market.is_basket else 0.0)
            elif len(orders) == 1 and not market.is_basket:
                account.trade(Decision(orders[0][0], target=is_target))
            else:
                held = account.units * market.table[day]
                weights = _weights(orders, held / (held.sum() + account.cash), is_target, costs.fee)
                targets = dict(zip(market.markets, weights, strict=True))
                account.trade(targets if market.is_basket else Decision(weights[0], target=True))
        return account.close()

    def _orders(self) -> dict[int, list[list[float]] | None]:
        """By the position of its day, each order's amounts by asset. None if all are blank.

        Trades add up, and a position replaces the last. A line that trades nothing gives way.
        """
        log, terms, market = self.log, self.terms, self.prices.market
        span, is_target = market.span(self.window), log.reading == "positions"
        places = self.prices.slots(log) + terms.delay
        if is_target and terms.missing != "flat":
            places = np.maximum(places, span.start)  # a position that was taken earlier is held
        is_due = (places >= span.start) & (places < span.stop)
        is_due &= is_target | (log.lines.day >= market.days[0] - _WEEKEND)
        sizes = np.nan_to_num(np.abs(log.amounts), posinf=0)
        sizes = terms.scale * (sizes.sum(axis=1) if is_target else sizes.max(axis=1))
        for n in np.flatnonzero(is_due & (sizes > _ROUNDING)):
            raise InputError(
                f"The {log.reading} of {log.name} come to {sizes[n]:g} on {log.lines.day[n]}, and "
                "1 is everything. Judge units, money or leverage as holdings, values or fills. "
                f"Head percentages with %, or multiply shares with {option('scale')}."
            )
        rows = terms.scale * self.prices.aligned(log) / np.maximum(sizes, 1)[:, None]
        is_said = is_due & ~np.isnan(log.lines.amount)
        acts = is_due & (np.isfinite(log.amounts) if is_target else log.is_held).any(axis=1)
        days: dict[int, Any] = dict.fromkeys(places[is_due].tolist())
        for place, row in zip(places[is_said].tolist(), rows[is_said].tolist(), strict=True):
            days[place] = [] if is_target else [[0.0] * len(row)]
        for place, row in zip(places[acts].tolist(), rows[acts].tolist(), strict=True):
            days[place] = [row] if is_target else [*filter(any, days[place]), row]
        return days


def _weights(
    orders: list[list[float]], weights: Floats, is_target: bool, fee: float
) -> list[float]:
    """The weights that a day's orders lead to, from those that are held.

    Sales come first. Each purchase then spends its share of the cash, or less if that runs out.
    """
    for order in map(np.array, orders):
        if is_target:
            weights = np.where(order == HOLD, weights, order)
        else:
            sold, wanted = -np.minimum(order, 0) * weights, np.maximum(order, 0)
            cash = 1 - weights.sum() + (1 - fee) * sold.sum()
            spent = wanted * cash / max(1, wanted.sum())
            held = weights - sold + spent / (1 + fee)
            weights = held / (held.sum() + cash - spent.sum())
    return [*map(float, weights / max(1, np.abs(weights).sum()))]  # those kept may have drifted


def _window(log: Log, prices: Prices, terms: Terms, book: Book | None) -> Window:
    """By default, from the first entry to the day after the last decision."""
    market, lines, days = prices.market, log.lines, prices.market.days
    first, last, final = lines.day[0], lines.day[-1], lines[-1]
    active = min(lines.day[log.is_held.any(axis=1)], default=last)
    starts_early = terms.start is None and active < days[0] - _WEEKEND
    ends_late = terms.end is None and last > days[-1]
    if starts_early or ends_late or first >= days[-1] or last < days[0]:
        raise uncovered(f"{log.name} runs from {first} to {last}", days[0], days[-1])
    start, latest = prices.slots(log)[[0, -1]]
    only_values = np.isnan([final.amount, final.cash]).all() and final.worth >= 0
    end = latest if only_values or log.reading == "values" else latest + 1
    if book and log.reading == "fills" and book.shares[-1].any():
        end = len(days)  # an open position is valued at the last price
    start_day, end_day = (days[min(place, len(days) - 1)] for place in (start, end))
    if terms.start and (log.reading not in BALANCES or terms.start > start_day):
        start_day = terms.start  # but balances say nothing of the days before their first
    window = market.window(start_day, terms.end or end_day)
    if first >= window.end or (latest < market.index(window.start) and not book):
        raise InputError(f"{log.name} has no entry from {window.start} to {window.end}.")
    return window


def _check_sales(log: Log, terms: Terms) -> None:
    """A sale before any purchase may be an empty order, or show that it began with holdings."""
    is_judged = (log.lines.day >= (terms.start or date.min)) & np.isnan(log.lines.starting_share)
    amounts, days = log.amounts[is_judged], log.lines.day[is_judged]
    for n, asset in np.argwhere((amounts < 0) & ((amounts > 0).cumsum(axis=0) == 0)):
        raise InputError(
            f"{log.name} sells {log.assets[asset] or 'the asset'} on {days[n]}, before it has "
            f"bought any. Say what share it started with in a lone asset: {option('invested', 0)} "
            "if such a sale did nothing. If it went short, judge it as positions."
        )


class Book:
    """One way to understand a log in units or money.

    Args:
        log: Of holdings, values or fills.
        prices: Its market.
        capital: The money at the start, if the user gave it.
        as_traded: Whether its units go with the prices as they were traded, or the adjusted ones.
        with_margin: Whether its margin is money that was set aside from the cash.

    Attributes:
        quotes: What a share is worth on each day. A split changes neither this nor the `shares`.
        slots: For each line, the position of its price. One after the last price takes that.
        shares: What is held at the start and after each line, by asset. `cash` is the rest.
        bought: The value of each line's trades at the market's prices. `paid` is at its own.
        quoted: The market's price for each line's largest number, in the log's own units.
        worth: Net worth before each line.
        deposits: The money paid in with each line.
        gaps: What each line gains from nowhere.
        misfit: How badly this understanding fits the log.
    """

    def __init__(
        self, log: Log, prices: Prices, capital: float | None, as_traded: bool, with_margin: bool
    ) -> None:
        self.log, self.prices, self.logged = log, prices, prices.aligned(log)
        table, lines, is_fills = prices.market.table, log.lines, log.reading == "fills"
        splits = prices.splits if as_traded else np.ones_like(table)
        traded = prices.unadjusted if as_traded else None
        self.quotes = table if traded is None else traded * splits
        self.slots = np.minimum(prices.slots(log), len(table) - 1)
        dated = [*map(prices.as_of, lines.day)]
        shares = self.logged / (table if log.reading == "values" else splits)[dated]
        if is_fills:
            shares = shares.cumsum(axis=0)
            shares[np.abs(shares) < 1e-9 * np.abs(self.logged).max(axis=0)] = 0  # left by rounding
        self.shares = np.vstack([np.zeros_like(shares[0]), shares])
        self.bought = np.diff(self.shares, axis=0) * self.quotes[self.slots]
        price, fees = lines.price[:, None], np.nan_to_num(lines.fee)
        self.paid = np.where(is_fills & ~np.isnan(price), self.logged * price, self.bought)
        self.quoted = (self.quotes / splits)[dated, np.abs(self.logged).argmax(axis=1)]
        cash = lines.cash + with_margin * np.nan_to_num(lines.margin)
        stated = lines.worth
        if is_fills or np.isnan(cash).all():
            self.cash = (capital or 0) - np.append(0, self.paid.sum(axis=1) + fees).cumsum()
        else:
            first = np.nan_to_num(stated[0], nan=cash[0] + self.bought[0].sum())
            self.cash = np.append(capital or first, cash)
        self.worth = self.cash[:-1] + (self.shares[:-1] * self.quotes[self.slots]).sum(axis=1)
        gains = np.diff(self.cash) + self.bought.sum(axis=1) + fees
        self.deposits = deposits_of(lines, lambda own: np.abs(gains - own).sum())
        self.gaps = gains - self.deposits
        self.misfit = np.abs(self.gaps).sum() + np.nansum(np.abs(stated - self.worth - gains))

    def check(self, stop: int, terms: Terms) -> None:
        """Refuse a book that cannot hold up to the position `stop` among the market's days."""
        name, reading, lines, logged = self.log.name, self.log.reading, self.log.lines, self.logged
        for day in lines.day[np.isnan(lines.cash)] if np.isnan(self.cash).any() else ():
            raise InputError(f"{name} has {reading} and no cash on {day}. Add it.")
        if self.cash[0] <= 0:
            raise InputError(
                f"{name} has no cash beside its {reading}, or starts with no net worth. Add a "
                f"column 'cash', or give the money at the start with {option('capital')}."
            )
        if np.allclose(logged.sum(axis=1) + self.cash[1:], 1, atol=0.005) and logged[1:].any():
            raise InputError(
                f"The {reading} and the cash of {name} always add up to 1, so they are shares of "
                f"net worth. Give {read_as('positions')}."
            )
        moved = (np.diff(self.quotes[self.slots], axis=0) != 0) & (logged[1:] != 0)
        still = moved & (np.diff(logged, axis=0) == 0)
        if reading == "values" and still.sum() > 0.5 * max(moved.sum(), 2):
            raise InputError(
                f"The values of {name} stay the same while the prices move, so they are not money. "
                f"If they are units, give {read_as('holdings')}."
            )
        is_mispriced = (lines.price > 0) & (abs(lines.price / self.quoted - 1) > 0.4)
        for n in np.flatnonzero((is_mispriced | self._is_unexplained()) & (self.slots <= stop)):
            day, gap = lines.day[n], self.gaps[n]
            if terms.hints.is_real(day) or (reading != "fills" and day < (terms.start or day)):
                continue
            if reading == "fills" or is_mispriced[n]:
                raise InputError(
                    f"{name} has the price {lines.price[n]:g} on {day}, and the market's is "
                    f"{self.quoted[n]:g}. Give the same asset's prices, in the same currency. "
                    f"{_ACROSS_A_SPLIT}"
                )
            money = f" If its numbers are money, give {read_as('values')}."
            income = f" Only if it is income or a cost of trading, give {option('real_moves')}."
            raise InputError(
                f"The cash and the {reading} of {name} cannot both hold on {day}: together they "
                f"{'gain' if gap > 0 else 'lose'} {abs(gap):,.2f} that no trade at these prices "
                f"explains, of a net worth of {self.worth[n]:,.2f}. Look for a blank, a lost row, "
                "a lost asset or a cut number. State money that was paid in or out in a column "
                f"'deposit'. {_ACROSS_A_SPLIT}{money * (reading == 'holdings')}"
                + income
                * bool(abs(gap) < _SLIP[reading] * self.worth[n])
            )
        self._check_totals(stop)

    def _is_unexplained(self) -> np.ndarray:
        """For each line, whether its gap is more than moving prices and income allow."""
        slots, quotes, is_stock = self.slots, self.quotes, self.prices.market.kind != COINS
        near = [np.append(slots[0], slots[:-1]), slots - 1, slots + 1]
        moves = np.abs(quotes.take(near, axis=0, mode="clip") / quotes[slots] - 1).max(axis=0)
        slip = (np.abs(self.bought) * (_SLIP[self.log.reading] + moves)).sum(axis=1)
        worth = np.where(self.worth > 0, self.worth, np.inf)  # nothing counts after ruin
        excess = np.sign(self.gaps) * np.maximum(np.abs(self.gaps) - slip, 0) / worth
        held = np.abs(self.shares[:-1] * quotes[slots]).sum(axis=1) / worth
        is_large = np.abs(excess) > _INTEREST + _DIVIDEND * held * is_stock
        days = np.array([*map(date.toordinal, self.log.lines.day)])
        total = np.where(is_large, 0, excess).cumsum()
        return is_large | ((total > 0.02 + _INCOME * (days - days[0]) / 365) & (excess > 0))

    def _check_totals(self, stop: int) -> None:
        """Fills may state their cash, and balances their net worth, before a line or after it."""
        log, after = self.log, self.worth + self.gaps + self.deposits
        what, ours, slack = "cash", [self.cash[:-1], self.cash[1:]], 0.01 * np.abs(after)
        if log.reading != "fills":
            exposed = np.abs(self.shares[1:] * self.quotes[self.slots]).sum(axis=1)
            what, ours, slack = "worth", [self.worth, after], slack + 0.25 * exposed
        stated = log.lines[what]
        is_wrong = np.abs(stated - ours).min(axis=0) > slack
        for n in np.flatnonzero(is_wrong & (self.slots <= stop) & (self.worth > 0)):
            raise InputError(
                f"On {log.lines.day[n]}, {log.name} states that its {what} is "
                f"{stated[n]:,.2f}, but its {log.reading} give {ours[1][n]:,.2f}. Check any "
                f"{option('capital')}, and look for trades or payments that the log lacks."
            )

    def entered(self, window: Window, terms: Terms) -> Ledger:
        """Book each day's trades in the account. A delay or a further fee changes only the cash."""
        market = self.prices.market
        span = market.span(window)
        days = np.arange(span.start, span.stop + 1)
        # To weight by time, money that is paid in buys a part of the account at that day's value.
        before, has_deposit = self.worth + self.gaps, self.deposits != 0
        kept = np.divide(
            before, before + self.deposits, out=np.ones_like(before), where=has_deposit
        )
        owned = np.cumprod([1, *kept])
        rows = np.searchsorted(self.slots, [span.start - 1, *days], side="right")
        shares, cash = (self.shares * owned[:, None])[rows], (self.cash * owned)[rows]
        quotes, bought = self.quotes[days], np.diff(shares, axis=0)
        costs = -np.diff(cash) - (bought * quotes).sum(axis=1)
        traded = np.diff(np.append(0, np.abs(self.paid).sum(axis=1) * owned[1:]).cumsum()[rows])
        if terms.delay:
            bought, costs = (np.roll(own, terms.delay, axis=0) for own in (bought, costs))
            bought[: terms.delay], costs[: terms.delay] = 0, 0
            traded, shares[1:] = (np.abs(bought) * quotes).sum(axis=1), shares[0] + bought.cumsum(0)
        costs += (terms.fee or 0) * traded
        held, left = shares[1:] * quotes, cash[0] - ((bought * quotes).sum(axis=1) + costs).cumsum()
        worth = np.maximum(left + held.sum(axis=1), 0)
        exposures = np.divide(held.sum(axis=1), worth, out=np.zeros_like(worth), where=worth > 0)
        units = np.vstack([shares[0] * quotes[0], held]) / market.table[[days[0], *days]]
        opening, *daily = units if market.is_basket else units[:, 0].tolist()
        capital = float(cash[0] + shares[0] @ quotes[0])
        account = Account(market, window, terms.costs(self.log), capital=capital, units=opening)
        amounts = np.c_[exposures, left, traded, costs].tolist()
        for own, (exposure, money, *paid) in zip(daily, amounts, strict=True):
            if not account.done:
                account.book(Decision(exposure, target=True), money, own, *paid)
        (*entries, last), decisions, values = account.close()
        # No later day would show what the last one's trades cost.
        last = last._replace(net_worth=last.net_worth and float(worth[-1]))
        return Ledger((*entries, last), decisions, values)
