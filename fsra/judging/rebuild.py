"""Someone's log as a run on its own days, through the same account as the kit's own runs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import dropwhile

import numpy as np

from fsra.errors import InputError, option
from fsra.judging.books import Book, check_book, enter, slot_of
from fsra.judging.columns import BOOKS, DECISIONS
from fsra.judging.logs import Line, Log, Terms
from fsra.judging.prices import Prices, uncovered
from fsra.judging.rows import HOLD
from fsra.market import DAY, PERIODS_PER_YEAR, Allocation, Decision, Floats, Window
from fsra.run import Labels, Ledger, Run
from fsra.simulator import Account

Order = Mapping[str, float]  # a line's values by asset. An empty one could not be read.
WEEKEND = 3 * DAY  # a long one, by which a log may begin before its prices
_ROUNDING = 1.02  # weights that were rounded may add up to this


@dataclass(frozen=True, eq=False)
class Rebuild:
    """A log with all that is needed to fill it.

    Args:
        log: Of any reading but equity and returns.
        prices: Its market.
        terms: What the log does not say.
        window: Its days.
        book: Its shares and cash, if it is in units or money.
    """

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
            lines = dropwhile(lambda own: not (own.cash or any(own.values.values())), log.lines)
            log = replace(log, lines=[*lines] or log.lines)
            stated = [line for line in log.lines if line.values or not math.isnan(line.cash)]
            book = Book.best(replace(log, lines=stated or log.lines), prices, terms.capital)
        window = _window(log, prices, terms, book)
        if book:
            check_book(book, prices.market.span(window), terms)
        elif (
            log.reading == "trades"
            and terms.invested is None
            and "starting_share" not in log.stated
        ):
            _check_sales(log, terms)
        rebuild = cls(log, prices, terms, window, book)
        _check_listed(rebuild.run, prices)
        return rebuild

    def a_day_later(self) -> Rebuild:
        """The same, if every entry fills one trading day later."""
        return replace(self, terms=replace(self.terms, delay=self.terms.delay + 1))

    @cached_property
    def run(self) -> Run:
        """The result, marked as supplied."""
        log, market = self.log, self.prices.market
        ledger = enter(self.book, self.window, self.terms) if self.book else self._decided()
        start, end = map(str, self.window)
        return Run(
            Labels("", market.asset, "", start, end, log.name, repeat=log.repeat),
            *ledger,
            market,
            periods_per_year=PERIODS_PER_YEAR[market.kind],
            synthetic=market.synthetic,
            costs=self.terms.costs(log),
            supplied=True,
        )

    def _decided(self) -> Ledger:
        market = self.prices.market
        account = Account(market, self.window, self.terms.costs(self.log))
        for orders in _completed(self._by_day(), self.log, self.terms.missing):
            if not account.done:  # as after ruin
                account.trade(self._decision(orders, account))
        return account.close()

    def _decision(self, orders: Sequence[Order], account: Account) -> object:
        """A lone order as it is. Several, or a basket's, as the weights that they lead to."""
        market, is_target = self.prices.market, self.log.reading == "positions"
        if orders and not orders[-1]:
            return Allocation(None) if market.is_basket else Decision(None)
        if not orders:
            return None if market.is_basket else 0.0
        rows = [self.prices.row(order) for order in orders]
        if len(rows) == 1 and not market.is_basket:
            return Decision(rows[0][0], target=is_target)
        held = account.units * market.table[market.index(account.view().day)]
        weights = held / (held.sum() + account.cash)
        for row in map(np.array, rows):
            fee = self.terms.costs(self.log).fee
            weights = (
                np.where(row == HOLD, weights, row) if is_target else _traded(row, weights, fee)
            )
        weights = weights / max(1, np.abs(weights).sum())  # those that are kept may have drifted
        if market.is_basket:
            return dict(zip(market.markets, weights.tolist(), strict=True))
        return Decision(float(weights[0]), target=True)

    def _by_day(self) -> list[list[Order]]:
        """What reaches the account on each day. Trades add up, and a position replaces the last."""
        log, terms, market = self.log, self.terms, self.prices.market
        span = market.span(self.window)
        days: list[list[Order]] = [[] for _ in span]
        idle = 0 if log.reading == "trades" else HOLD
        for line in log.lines:
            place = self.prices.after(line.at) + terms.delay
            if log.reading == "positions" and terms.missing != "flat":
                place = max(place, span.start)  # a position that was taken earlier is still held
            is_stale = log.reading == "trades" and line.at.date() < market.days[0] - WEEKEND
            if place in span and not is_stale:
                order, orders = _checked(log, line, terms.scale), days[place - span.start]
                if any(value != idle for value in order.values()):
                    earlier = (own for own in orders if not idle and any(own.values()))
                    orders[:] = [*earlier, order]
                elif not (orders and orders[-1]):
                    orders[:] = [order]
        return days


def _window(log: Log, prices: Prices, terms: Terms, book: Book | None) -> Window:
    """By default, from the first entry to the day after the last decision."""
    market, lines, days = prices.market, log.lines, prices.market.days
    first, last = lines[0].at.date(), lines[-1].at.date()
    active = next((line.at.date() for line in lines if any(line.values.values())), last)
    starts_early = terms.start is None and active < days[0] - WEEKEND
    ends_late = terms.end is None and last > days[-1]
    if starts_early or ends_late or first >= days[-1] or last < days[0]:
        raise uncovered(f"{log.name} runs from {first} to {last}", days[0], days[-1])
    start, latest = (slot_of(line, log.reading, prices) for line in (lines[0], lines[-1]))
    only_values = not lines[-1].values and lines[-1].worth >= 0 and math.isnan(lines[-1].cash)
    end = latest if only_values or log.reading == "values" else latest + 1
    if book and log.reading == "fills" and book.shares[-1].any():
        end = len(days)  # an open position is valued at the last price
    start_day, end_day = (days[min(place, len(days) - 1)] for place in (start, end))
    if terms.start and (log.reading not in BOOKS or terms.start > start_day):
        start_day = terms.start  # but a book says nothing of the days before its first
    window = market.window(start_day, terms.end or end_day)
    if first >= window.end or (latest < market.index(window.start) and not book):
        raise InputError(f"{log.name} has no entry from {window.start} to {window.end}.")
    return window


def _check_sales(log: Log, terms: Terms) -> None:
    """A sale before any purchase may be an empty order, or show that it began with holdings."""
    bought: set[str] = set()
    for line in (own for own in log.lines if own.at.date() >= (terms.start or date.min)):
        bought |= {asset for asset, value in line.values.items() if value > 0}
        if sold := [a for a, value in line.values.items() if value < 0 and a not in bought]:
            raise InputError(
                f"{log.name} sells {sold[0] or 'the asset'} on {line.at.date()}, before it has "
                f"bought any. Say what share it started with in a lone asset: "
                f"{option('invested', 0)} if such a sale did nothing. If it went short, judge it "
                "as positions."
            )


def _check_listed(run: Run, prices: Prices) -> None:
    """An asset's price stands still outside its own days, which is true only if none is held."""
    for symbol, (first, last) in prices.listed.items():
        held = (
            np.abs(run.values[:-1, run.track.assets.index(symbol)])
            > 1e-9 * run.entries[0].net_worth
        )
        for day in (run.entries[n].day for n in np.flatnonzero(held).tolist()):
            if not first <= day < last:
                raise uncovered(f"{run.labels.strategy} holds {symbol} from {day}", first, last)


def _checked(log: Log, line: Line, scale: float) -> Order:
    sizes = [abs(value) for value in line.values.values() if value != HOLD]
    size = scale * (sum(sizes) if log.reading == "positions" else max(sizes, default=0))
    if size > _ROUNDING:
        raise InputError(
            f"The {log.reading} of {log.name} come to {size:g} on {line.at.date()}, and 1 is "
            "everything. Judge units, money or leverage as holdings, values or fills. Head "
            f"percentages with %, or multiply shares of the account with {option('scale')}."
        )
    if scale == 1 and size <= 1:
        return line.values
    return {asset: scale * value / max(size, 1) for asset, value in line.values.items()}


def _completed(days: list[list[Order]], log: Log, missing: str) -> list[list[Order]]:
    """The same, with missing days and the word "hold" given their meaning."""
    instead: Order = {}
    if missing == "flat":
        instead = dict.fromkeys(log.assets, -1.0 if log.reading == "trades" else 0.0)
    completed = []
    for orders in days:
        if not orders or set(orders[-1].values()) == {HOLD}:
            completed.append([instead] if instead else [])
            continue
        if HOLD in orders[-1].values():
            orders = [{a: instead.get(a, v) if v == HOLD else v for a, v in orders[-1].items()}]
        completed.append(orders)
        if missing == "repeat" and orders[-1]:
            instead = orders[-1]
    return completed


def _traded(trades: Floats, weights: Floats, fee: float) -> Floats:
    """Sales come first. Each purchase then spends its share of the cash, or less if it runs out."""
    sold, wanted = -np.minimum(trades, 0) * weights, np.maximum(trades, 0)
    cash = 1 - weights.sum() + (1 - fee) * sold.sum()
    spent = wanted * cash / max(1, wanted.sum())
    held = weights - sold + spent / (1 + fee)
    return held / (held.sum() + cash - spent.sum())
