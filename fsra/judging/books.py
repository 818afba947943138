"""Logs in units or money: holdings, values and fills, checked and entered in the account.

All three come to the same thing, which is the shares and the cash after each line. Between two
lines, what the cash lost must be about what the shares that were bought are worth. A larger gap is
a deposit, a lost row, a split or the wrong reading, and would pass for a gain or a loss.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fsra.errors import InputError, option
from fsra.judging.logs import Line, Log
from fsra.judging.prices import COINS, Prices
from fsra.judging.terms import Terms
from fsra.market import Decision, Floats, Window
from fsra.run import Ledger
from fsra.simulator import Account

# How large a gap may be. Prices move within a day, and cash earns interest and dividends.
_SLIP = {"holdings": 0.05, "values": 0.05, "fills": 0.2}  # of what is traded
_INTEREST = 0.002  # of net worth, on one day
_DIVIDEND = 0.015  # of the stocks that are held, on one day
_INCOME = 0.08  # of net worth, in a year


def slot_of(line: Line, reading: str, prices: Prices) -> int:
    """The position of the price from which a line counts. At the close, it is its own day's."""
    if reading == "values":
        return prices.as_of(line.at.date())
    if reading == "holdings" and prices.market.timing == "close":
        return prices.after(line.at.replace(hour=0, minute=0, second=0))
    return prices.after(line.at)


@dataclass(frozen=True, eq=False)
class Book:
    """One way to understand a log's numbers. Its arrays have a row for the start and each line.

    Shares are counted as of the first day of the prices, so that a split changes none.

    Args:
        log: Of holdings, values or fills.
        prices: Its market.
        capital: The money at the start, if the user gave it.
        as_traded: Whether its units go with the prices as they were traded, or the adjusted ones.
        with_margin: Whether its margin is money that was set aside from the cash.
    """

    log: Log
    prices: Prices
    capital: float | None
    as_traded: bool = False
    with_margin: bool = False

    @cached_property
    def quotes(self) -> Floats:
        """What a share is worth on each day."""
        unadjusted = self.prices.unadjusted
        if unadjusted is None or not self.as_traded:
            return self.prices.market.table
        return unadjusted * self.prices.splits

    @cached_property
    def slots(self) -> np.ndarray:
        """For each line, the position of its price. One after the last price takes that."""
        slots = [slot_of(line, self.log.reading, self.prices) for line in self.log.lines]
        return np.minimum(slots, len(self.quotes) - 1)

    def _said(self, name: str) -> Floats:
        return np.array([getattr(line, name) for line in self.log.lines])

    @cached_property
    def logged(self) -> Floats:
        """Each line's numbers, by asset."""
        table = np.zeros((len(self.log.lines), self.quotes.shape[1]))
        for row, line in zip(table, self.log.lines, strict=True):
            for asset, value in line.values.items():
                if value and (column := self.prices.column(asset)) is not None:
                    row[column] = value
        return table

    @cached_property
    def shares(self) -> Floats:
        """What is held of each asset."""
        dated = [self.prices.as_of(line.at.date()) for line in self.log.lines]
        shares = self.logged / (self.prices.splits[dated] if self.as_traded else 1)
        if self.log.reading == "values":
            shares = shares / self.quotes[dated]
        elif self.log.reading == "fills":
            shares = shares.cumsum(axis=0)
            shares[np.abs(shares) < 1e-9 * np.abs(self.logged).max(axis=0)] = 0  # left by rounding
        return np.vstack([np.zeros_like(shares[0]), shares])

    @cached_property
    def bought(self) -> Floats:
        """The value of each line's trades at the market's prices, by asset."""
        return np.diff(self.shares, axis=0) * self.quotes[self.slots]

    @cached_property
    def paid(self) -> Floats:
        """The same at the price that a fill states, before its fee."""
        prices = self._said("price")[:, None]
        return np.where(np.isnan(prices), self.bought, self.logged * prices)

    @cached_property
    def cash(self) -> Floats:
        """The cash. Where the log has none, it is the capital less what was paid."""
        cash = self._said("cash") + self.with_margin * np.nan_to_num(self._said("margin"))
        if self.log.reading == "fills" or np.isnan(cash).all():
            paid = self.paid.sum(axis=1) + self._said("fee")
            return (self.capital or 0) - np.append(0, paid).cumsum()
        first = self.log.lines[0]
        worth = cash[0] + self.bought[0].sum() if math.isnan(first.worth) else first.worth
        return np.append(self.capital or worth, cash)

    @cached_property
    def deposits(self) -> Floats:
        """The money paid in with each line. That of the first is the capital."""
        deposits = np.nan_to_num(self._said("deposit"))
        gains = np.diff(self.cash) + self.bought.sum(axis=1)
        each, running = np.append(0, deposits[1:]), np.diff(deposits, prepend=deposits[0])
        return min(each, running, key=lambda own: np.abs(gains - own).sum())

    @cached_property
    def gaps(self) -> Floats:
        """What each line gains from nowhere, at the market's prices."""
        return np.diff(self.cash) + self.bought.sum(axis=1) + self._said("fee") - self.deposits

    @cached_property
    def worth(self) -> Floats:
        """Net worth before each line, at its prices."""
        return self.cash[:-1] + (self.shares[:-1] * self.quotes[self.slots]).sum(axis=1)

    def flaws(self) -> Iterator[int]:
        """The numbers of the lines whose gaps neither prices nor income explain."""
        slots, quotes = self.slots, self.quotes
        near = [np.append(slots[0], slots[:-1]), np.maximum(slots - 1, 0), slots + 1]
        moves = [np.abs(quotes.take(own, axis=0, mode="clip") / quotes[slots] - 1) for own in near]
        slip = (np.abs(self.bought) * (_SLIP[self.log.reading] + np.max(moves, axis=0))).sum(axis=1)
        worth = np.where(self.worth > 0, self.worth, np.inf)  # nothing counts after ruin
        excess = np.sign(self.gaps) * np.maximum(np.abs(self.gaps) - slip, 0) / worth
        held = np.abs(self.shares[:-1] * quotes[slots]).sum(axis=1) / worth
        allowed = _INTEREST + _DIVIDEND * held * (self.prices.market.kind != COINS)
        is_large = np.abs(excess) > allowed
        days = np.array([line.at.toordinal() for line in self.log.lines])
        total = np.where(is_large, 0, excess).cumsum()
        is_steady = (total > 0.02 + _INCOME * (days - days[0]) / 365) & (excess > 0)
        return iter(np.flatnonzero(is_large | is_steady).tolist())

    @property
    def stands_still(self) -> bool:
        """Whether its numbers mostly stay the same while prices move, as only units can."""
        moved = (np.diff(self.quotes[self.slots], axis=0) != 0) & (self.logged[1:] != 0)
        return bool((moved & (np.diff(self.logged, axis=0) == 0)).sum() > 0.5 * max(moved.sum(), 2))

    @property
    def misfit(self) -> float:
        """How badly this understanding fits the log."""
        stated = np.abs(self._said("worth") - self.worth - self.gaps - self.deposits)
        return float(np.abs(self.gaps).sum() + np.nansum(stated))


def book_of(log: Log, prices: Prices, terms: Terms, window: Window) -> Book:
    """The understanding that fits a log best. It is refused if even that one does not hold."""
    first = log.lines[0]
    if log.reading != "fills":
        _check_cash(log, terms)
    bases = (True, False) if prices.unadjusted is not None else (False,)
    margins = (True, False) if any(abs(line.margin) > 0 for line in log.lines) else (False,)
    books = [
        Book(log, prices, terms.capital, basis, margin) for basis in bases for margin in margins
    ]
    book = books[0] if len(books) == 1 else min(books, key=lambda own: round(own.misfit, 6))
    if book.cash[0] <= 0:
        raise InputError(
            f"{log.name} starts on {first.at.date()} with no net worth. Check its cash."
        )
    if (
        len(log.lines) > 1
        and np.allclose(book.logged.sum(axis=1) + book.cash[1:], 1, atol=0.005)
        and book.logged.any()
    ):
        raise InputError(
            f"The {log.reading} and the cash of {log.name} always add up to 1, so they are shares "
            f"of net worth. Give {option('reading', 'positions', flag='--as positions')}."
        )
    if log.reading == "values" and book.stands_still:
        raise InputError(
            f"The values of {log.name} stay the same while the prices move, so they are not money. "
            f"If they are units, give {option('reading', 'holdings', flag='--as holdings')}."
        )
    span = prices.market.span(window)
    for n in book.flaws():
        day = log.lines[n].at.date()
        is_opening = terms.start is not None and log.reading != "fills" and day < terms.start
        if not (is_opening or book.slots[n] > span.stop or terms.hints.is_real(day)):
            raise _refusal(book, n)
    _check_totals(book, span)
    return book


def _check_cash(log: Log, terms: Terms) -> None:
    lacking = [line.at.date() for line in log.lines if math.isnan(line.cash)]
    if len(lacking) == len(log.lines) and not terms.capital:
        raise InputError(
            f"{log.name} has no cash beside its {log.reading}. Add a column 'cash', or give the "
            f"money at the start with {option('capital')}, to trade at the market's prices."
        )
    if 0 < len(lacking) < len(log.lines):
        raise InputError(f"{log.name} has {log.reading} and no cash on {lacking[0]}. Add it.")


def _refusal(book: Book, n: int) -> InputError:
    log, line = book.log, book.log.lines[n]
    day = line.at.date()
    if log.reading == "fills":
        quoted = abs(book.bought[n].sum() / book.logged[n].sum())
        return InputError(
            f"{log.name} fills at {line.price:g} on {day}, and the market's price is {quoted:g}. "
            "Give the prices of the same asset, in the same currency. Across a split, give the "
            "closes as they were traded beside the adjusted ones."
        )
    in_money = Book(replace(log, reading="values"), book.prices, book.capital)
    if (
        log.reading == "holdings"
        and not in_money.stands_still
        and in_money.misfit < book.misfit / 1e3
    ):
        as_values = option("reading", "values", flag="--as values")
        cure = f"Its numbers fit money, and not units: give {as_values}."
    else:
        cure = (
            "Look for a blank, a lost row, a lost asset or a cut number. State money that was paid "
            "in or out in a column 'deposit'. Across a split, give the closes as they were traded "
            "beside the adjusted ones."
        )
        if abs(book.gaps[n]) < _SLIP["holdings"] * book.worth[n]:
            cure += f" Only if it is income or a cost of trading, give {option('real_moves')}."
    return InputError(
        f"The cash and the {log.reading} of {log.name} cannot both hold on {day}: together they "
        f"{'gain' if book.gaps[n] > 0 else 'lose'} {abs(book.gaps[n]):,.2f} that no trade at these "
        f"prices explains, of a net worth of {book.worth[n]:,.2f}. {cure}"
    )


def _check_totals(book: Book, span: range) -> None:
    """Fills may state the cash that is left, and holdings their net worth."""
    log = book.log
    after = book.worth + book.gaps + book.deposits
    ours, what = (book.cash[1:], "cash") if log.reading == "fills" else (after, "worth")
    earlier = book.cash[:-1] if log.reading == "fills" else book.worth
    exposed = np.abs(book.shares[1:] * book.quotes[book.slots]).sum(axis=1)
    slack = 0.01 * np.abs(after) + (0 if log.reading == "fills" else 0.25 * exposed)
    stated = np.array([getattr(line, what) for line in log.lines])
    wrong = np.minimum(np.abs(stated - ours), np.abs(stated - earlier)) > slack
    for n in np.flatnonzero(wrong & (book.slots <= span.stop) & (book.worth > 0))[:1]:
        cure = f"Check {option('capital')}, and" if book.capital else "Correct one of them, or"
        raise InputError(
            f"On {log.lines[n].at.date()}, {log.name} states that its {what} is {stated[n]:,.2f}, "
            f"but its {log.reading} give {ours[n]:,.2f}. {cure} look for trades or payments that "
            "the log lacks."
        )


def enter(book: Book, window: Window, terms: Terms) -> Ledger:
    """Enter each day's trades in the account. A delay or a further fee changes only the cash."""
    market = book.prices.market
    span = market.span(window)
    days = np.arange(span.start, span.stop + 1)
    before = book.worth + book.gaps
    # To weight by time, money that is paid in buys a part of the account at that day's value.
    owned = np.append(
        1,
        np.cumprod(
            np.divide(
                before, before + book.deposits, out=np.ones_like(before), where=book.deposits != 0
            )
        ),
    )
    rows = np.searchsorted(book.slots, [span.start - 1, *days], side="right")
    shares, cash = (book.shares * owned[:, None])[rows], (book.cash * owned)[rows]
    quotes = book.quotes[days]
    bought = np.diff(shares, axis=0)
    costs = -np.diff(cash) - (bought * quotes).sum(axis=1)
    traded = np.diff(np.append(0, np.abs(book.paid).sum(axis=1) * owned[1:]).cumsum()[rows])

    def late(values: Floats) -> Floats:
        return np.concatenate([np.zeros_like(values[: terms.delay]), values])[: len(values)]

    if terms.delay:
        bought, traded = late(bought), (np.abs(late(bought)) * quotes).sum(axis=1)
    costs = late(costs) + (terms.fee or 0) * traded
    held = (shares[0] + bought.cumsum(axis=0) if terms.delay else shares[1:]) * quotes
    left = cash[0] - ((bought * quotes).sum(axis=1) + costs).cumsum()
    worth = np.maximum(left + held.sum(axis=1), 0)
    exposures = np.divide(held.sum(axis=1), worth, out=np.zeros_like(worth), where=worth > 0)
    units = np.vstack([shares[0] * quotes[0], held]) / market.table[[days[0], *days]]
    opening, *daily = units if market.is_basket else units[:, 0].tolist()
    capital = float(cash[0] + shares[0] @ quotes[0])
    account = Account(market, window, terms.costs(book.log), capital=capital, units=opening)
    for exposure, *day in zip(
        exposures.tolist(), left.tolist(), daily, traded.tolist(), costs.tolist(), strict=True
    ):
        if not account.done:
            account.book(Decision(exposure, target=True), *day)
    entries, decisions, values = account.close()
    if entries[-1].net_worth:  # no later day would show what the last one's trades cost
        last = entries[-1]._replace(net_worth=float(worth[-1]))
        entries = (*entries[:-1], last)
    return Ledger(entries, decisions, values)
