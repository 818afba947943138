"""Logs in units or money: holdings, values and fills, checked and entered in the account.

All three come to the same thing, which is the shares and the cash after each line. Between two
lines, what the cash lost must be about what the shares that were bought are worth. A larger gap is
a deposit, a lost row, a split or the wrong reading, and would pass for a gain or a loss.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from fsra.errors import InputError, option
from fsra.judging.columns import read_as
from fsra.judging.logs import Line, Log, Terms, deposits_of
from fsra.judging.prices import COINS, Prices
from fsra.market import Decision, Floats, Window
from fsra.run import Ledger
from fsra.simulator import Account

# How large a gap may be. Prices move within a day, and cash earns interest and dividends.
_SLIP = {"holdings": 0.05, "values": 0.05, "fills": 0.2}  # of what is traded
_INTEREST = 0.002  # of net worth, on one day
_DIVIDEND = 0.015  # of the stocks that are held, on one day
_INCOME = 0.08  # of net worth, in a year
_ACROSS_A_SPLIT = "Across a split, give the closes as they were traded beside the adjusted ones."


def slot_of(line: Line, reading: str, prices: Prices) -> int:
    """The position of the price from which a line counts. At the close, it is its own day's."""
    if reading == "values":
        return prices.as_of(line.at.date())
    if reading == "holdings" and prices.market.timing == "close":
        return prices.after(line.at.replace(hour=0, minute=0, second=0))
    return prices.after(line.at)


class Book:
    """One way to understand a log's numbers.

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
        self.log, self.prices, self.capital = log, prices, capital
        table = prices.market.table
        splits = prices.splits if as_traded else np.ones_like(table)
        self.quotes = (
            table if prices.unadjusted is None or not as_traded else prices.unadjusted * splits
        )
        self.slots = np.minimum(
            [slot_of(own, log.reading, prices) for own in log.lines], len(table) - 1
        )
        self.logged = np.array([prices.row(line.values) for line in log.lines])
        dated = [prices.as_of(line.at.date()) for line in log.lines]
        shares = self.logged / (table if log.reading == "values" else splits)[dated]
        if log.reading == "fills":
            shares = shares.cumsum(axis=0)
            shares[np.abs(shares) < 1e-9 * np.abs(self.logged).max(axis=0)] = 0  # left by rounding
        self.shares = np.vstack([np.zeros_like(shares[0]), shares])
        self.bought = np.diff(self.shares, axis=0) * self.quotes[self.slots]
        price, fees, stated = self.said("price")[:, None], self.said("fee"), self.said("worth")
        self.paid = np.where(
            np.isnan(price) | (log.reading != "fills"), self.bought, self.logged * price
        )
        self.quoted = (self.quotes / splits)[dated, np.abs(self.logged).argmax(axis=1)]

        cash = self.said("cash") + with_margin * np.nan_to_num(self.said("margin"))
        if log.reading == "fills" or np.isnan(cash).all():
            self.cash = (capital or 0) - np.append(0, self.paid.sum(axis=1) + fees).cumsum()
        else:
            first = np.nan_to_num(stated[0], nan=cash[0] + self.bought[0].sum())
            self.cash = np.append(capital or first, cash)
        self.worth = self.cash[:-1] + (self.shares[:-1] * self.quotes[self.slots]).sum(axis=1)
        gains = np.diff(self.cash) + self.bought.sum(axis=1) + fees
        self.deposits = deposits_of(log.lines, lambda own: np.abs(gains - own).sum())
        self.gaps = gains - self.deposits
        self.misfit = np.abs(self.gaps).sum() + np.nansum(np.abs(stated - self.worth - gains))

    @classmethod
    def best(cls, log: Log, prices: Prices, capital: float | None) -> Book:
        """The understanding that fits a log best."""
        bases = (False,) if prices.unadjusted is None else (True, False)
        margins = (True, False) if any(abs(line.margin) > 0 for line in log.lines) else (False,)
        books = (cls(log, prices, capital, basis, margin) for basis in bases for margin in margins)
        return min(books, key=lambda book: round(book.misfit, 6))

    def said(self, name: str) -> Floats:
        """One field of every line."""
        return np.array([getattr(line, name) for line in self.log.lines])

    @property
    def stands_still(self) -> bool:
        """Whether its numbers mostly stay the same while prices move, as only units can."""
        moved = (np.diff(self.quotes[self.slots], axis=0) != 0) & (self.logged[1:] != 0)
        return bool((moved & (np.diff(self.logged, axis=0) == 0)).sum() > 0.5 * max(moved.sum(), 2))


def check_book(book: Book, span: range, terms: Terms) -> None:
    """Refuse a book that cannot hold on the days that are judged."""
    log, reading = book.log, book.log.reading
    lacking = [line.at.date() for line in log.lines if math.isnan(line.cash)]
    if reading != "fills" and 0 < len(lacking) < len(log.lines):
        raise InputError(f"{log.name} has {reading} and no cash on {lacking[0]}. Add it.")
    if book.cash[0] <= 0:
        raise InputError(
            f"{log.name} has no cash beside its {reading}, or starts with no net worth. Add a "
            f"column 'cash', or give the money at the start with {option('capital')}."
        )
    adds_up = np.allclose(book.logged.sum(axis=1) + book.cash[1:], 1, atol=0.005)
    if adds_up and book.logged[1:].any():
        raise InputError(
            f"The {reading} and the cash of {log.name} always add up to 1, so they are shares of "
            f"net worth. Give {read_as('positions')}."
        )
    if reading == "values" and book.stands_still:
        raise InputError(
            f"The values of {log.name} stay the same while the prices move, so they are not money. "
            f"If they are units, give {read_as('holdings')}."
        )
    prices = book.said("price")
    is_mispriced = (prices > 0) & (np.abs(prices / book.quoted - 1) > 0.4)
    for n in np.flatnonzero(
        (is_mispriced | _is_unexplained(book)) & (book.slots <= span.stop)
    ).tolist():
        day = log.lines[n].at.date()
        is_opening = reading != "fills" and day < (terms.start or day)
        if not (is_opening or terms.hints.is_real(day)):
            raise (_mispriced if reading == "fills" or is_mispriced[n] else _refusal)(book, n)
    _check_totals(book, span)


def _is_unexplained(book: Book) -> np.ndarray:
    """For each line, whether its gap is more than moving prices and income allow."""
    slots, quotes = book.slots, book.quotes
    near = [np.append(slots[0], slots[:-1]), slots - 1, slots + 1]
    moves = [np.abs(quotes.take(own, axis=0, mode="clip") / quotes[slots] - 1) for own in near]
    slip = (np.abs(book.bought) * (_SLIP[book.log.reading] + np.max(moves, axis=0))).sum(axis=1)
    worth = np.where(book.worth > 0, book.worth, np.inf)  # nothing counts after ruin
    excess = np.sign(book.gaps) * np.maximum(np.abs(book.gaps) - slip, 0) / worth
    held = np.abs(book.shares[:-1] * quotes[slots]).sum(axis=1) / worth
    is_large = np.abs(excess) > _INTEREST + _DIVIDEND * held * (book.prices.market.kind != COINS)
    days = np.array([line.at.toordinal() for line in book.log.lines])
    total = np.where(is_large, 0, excess).cumsum()
    return is_large | ((total > 0.02 + _INCOME * (days - days[0]) / 365) & (excess > 0))


def _mispriced(book: Book, n: int) -> InputError:
    line = book.log.lines[n]
    return InputError(
        f"{book.log.name} has the price {line.price:g} on {line.at.date()}, and the market's is "
        f"{book.quoted[n]:g}. Give the same asset's prices, in the same currency. {_ACROSS_A_SPLIT}"
    )


def _refusal(book: Book, n: int) -> InputError:
    log, day = book.log, book.log.lines[n].at.date()
    cure = (
        "Look for a blank, a lost row, a lost asset or a cut number. State money that was paid in "
        f"or out in a column 'deposit'. {_ACROSS_A_SPLIT}"
    )
    in_money = Book.best(
        replace(log, reading="values"), replace(book.prices, unadjusted=None), book.capital
    )
    if not in_money.stands_still and in_money.misfit < book.misfit / 1e3:
        cure = f"Its numbers fit money, and not units: give {read_as('values')}."
    elif abs(book.gaps[n]) < _SLIP["holdings"] * book.worth[n]:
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
    stated = book.said(what)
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
    after, has_deposit = before + book.deposits, book.deposits != 0
    owned = np.cumprod([1, *np.divide(before, after, out=np.ones_like(after), where=has_deposit)])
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
    for own, (exposure, kept, *paid) in zip(
        daily, np.c_[exposures, left, traded, costs].tolist(), strict=True
    ):
        if not account.done:
            account.book(Decision(exposure, target=True), kept, own, *paid)
    entries, decisions, values = account.close()
    if entries[-1].net_worth:  # no later day would show what the last one's trades cost
        last = entries[-1]._replace(net_worth=float(worth[-1]))
        entries = (*entries[:-1], last)
    return Ledger(entries, decisions, values)
