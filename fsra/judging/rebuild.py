"""Someone's log as a run on its own days, through the same account as the kit's own runs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np

from fsra.errors import InputError, option
from fsra.judging.books import Book, book_of, enter, slot_of
from fsra.judging.columns import BOOKS, DECISIONS
from fsra.judging.logs import Line, Log
from fsra.judging.prices import Prices
from fsra.judging.rows import HOLD
from fsra.judging.terms import Terms
from fsra.market import DAY, PERIODS_PER_YEAR, Allocation, Decision, Window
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
        window = _window(log, prices, terms)
        if log.reading in BOOKS:  # a blank row only ends the window, and zeros precede the funding
            lines = [line for line in log.lines if line.values or not math.isnan(line.cash)]
            funded = next(
                (n for n, own in enumerate(lines) if own.cash or any(own.values.values())), 0
            )
            log = replace(log, lines=lines[funded:])
            window = _window(log, prices, terms) if funded else window
        if (
            log.reading == "trades"
            and terms.invested is None
            and "starting_share" not in log.stated
        ):
            _check_sales(log, terms)
        book = None if log.reading in DECISIONS else book_of(log, prices, terms, window)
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
        market, costs = self.prices.market, self.terms.costs(self.log)
        account = Account(market, self.window, costs)
        for orders in _completed(self._by_day(), self.log, self.terms.missing):
            if account.done:  # as after ruin
                break
            if orders and not orders[-1]:
                account.trade(Allocation(None) if market.is_basket else Decision(None))
            elif market.is_basket or len(orders) > 1:
                account.trade(self._targets(orders, account, costs.fee) if orders else None)
            else:
                (value,) = orders[0].values() if orders else (0.0,)
                account.trade(
                    Decision(value, target=bool(orders) and self.log.reading == "positions")
                )
        return account.close()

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

    def _targets(self, orders: Sequence[Order], account: Account, fee: float) -> object:
        """The weights that a day's orders lead to."""
        market = self.prices.market
        view = account.view()
        if not market.is_basket:
            held = account.units * view.price
            weights = dict.fromkeys(orders[0], held / (held + account.cash))
        else:
            weights = view.weights
            orders = [{a: value for a, value in own.items() if a in weights} for own in orders]
        if self.log.reading == "positions":
            weights = {a: weights[a] if value == HOLD else value for a, value in orders[0].items()}
        else:
            for trades in orders:
                weights = _after_trades(trades, weights, fee)
        gross = max(1, sum(map(abs, weights.values())))  # kept weights may have drifted
        weights = {asset: weight / gross for asset, weight in weights.items()}
        return weights if market.is_basket else Decision(sum(weights.values()), target=True)


def _window(log: Log, prices: Prices, terms: Terms) -> Window:
    """By default, from the first entry to the day after the last decision."""
    market, lines = prices.market, log.lines
    days = market.days
    first, last = lines[0].at.date(), lines[-1].at.date()
    active = next((line.at.date() for line in lines if any(line.values.values())), last)
    starts_early = terms.start is None and active < days[0] - WEEKEND
    if (
        starts_early
        or (terms.end is None and last > days[-1])
        or first >= days[-1]
        or last < days[0]
    ):
        raise InputError(
            f"{log.name} runs from {first} to {last}, and the prices from {days[0]} to {days[-1]}. "
            f"Give prices that cover it, or judge a part with {option('start')} and "
            f"{option('end')}."
        )
    start, latest = (slot_of(line, log.reading, prices) for line in (lines[0], lines[-1]))
    end = latest
    only_values = (
        not lines[-1].values and not math.isnan(lines[-1].worth) and math.isnan(lines[-1].cash)
    )
    if log.reading == "fills" and _ends_open(log):
        end = len(days)
    elif log.reading != "values" and not only_values:
        end += 1
    start_day, end_day = (days[min(place, len(days) - 1)] for place in (start, end))
    if log.reading in BOOKS:  # which says nothing of the days before its first
        start_day = max(start_day, terms.start or start_day)
    else:
        start_day = terms.start or start_day
    window = market.window(start_day, terms.end or end_day)
    if first >= window.end or (latest < market.index(window.start) and log.reading in DECISIONS):
        raise InputError(f"{log.name} has no entry from {window.start} to {window.end}.")
    return window


def _ends_open(log: Log) -> bool:
    held = dict.fromkeys(log.assets, 0.0)
    for line in log.lines:
        for asset, units in line.values.items():
            held[asset] = 0 if math.isclose(held[asset], -units) else held[asset] + units
    return any(held.values())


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
        held = np.abs(run.values[:-1, prices.column(symbol)]) > 1e-9 * run.entries[0].net_worth
        for day in (run.entries[n].day for n in np.flatnonzero(held).tolist()):
            if not first <= day < last:
                raise InputError(
                    f"{run.labels.strategy} holds {symbol} from {day}, and its prices run from "
                    f"{first} to {last}. Give prices that cover it, or judge a part with "
                    f"{option('start')} and {option('end')}."
                )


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


def _after_trades(trades: Order, weights: Mapping[str, float], fee: float) -> dict[str, float]:
    """Sales come first. Each purchase then spends its share of the cash, or less if it runs out."""
    sold = {asset: -min(share, 0) * weights[asset] for asset, share in trades.items()}
    cash = 1 - sum(weights.values()) + (1 - fee) * sum(sold.values())
    wanted = max(1, sum(max(share, 0) for share in trades.values()))
    spent = {asset: max(share, 0) * cash / wanted for asset, share in trades.items()}
    held = {a: w - sold.get(a, 0) + spent.get(a, 0) / (1 + fee) for a, w in weights.items()}
    worth = sum(held.values()) + cash - sum(spent.values())
    return {asset: value / worth for asset, value in held.items()}
