"""Someone's log as a run, or as a track if it holds only net worth. Both are marked supplied."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np

from fsra.errors import InputError, option, unknown
from fsra.judging.columns import HOLD
from fsra.judging.logs import READINGS, SOLE, Log
from fsra.market import DAY, PERIODS_PER_YEAR, Decision, Market, Window, as_day
from fsra.market.basket import Allocation, Basket, BasketView, Floats
from fsra.protocol import Costs
from fsra.run import Entry, Labels, Ledger, Run, Track
from fsra.run.portfolio import PortfolioLedger, PortfolioRun
from fsra.simulator import Account
from fsra.simulator.account import PortfolioAccount

MISSING = {
    "hold": "trades nothing",
    "repeat": "repeats the last decision",
    "flat": "is spent in cash",
}
WEEKEND = 3 * DAY  # a long one, by which a log may begin before its prices
HALF = 0.5  # of the capital starts in the asset, in the kit's own runs


@dataclass(frozen=True)
class Terms:
    """What a log does not say. `fsra.judge` describes each."""

    costs: Costs
    delay: int = 0
    missing: str = "hold"
    invested: float | None = None
    scale: float = 1.0

    def __post_init__(self) -> None:
        if self.missing not in MISSING:
            raise unknown("meaning of a missing day:", self.missing, MISSING)
        if self.delay < 0:
            raise InputError(f"The delay is {self.delay}. Give 0 days or more.")
        if not 0 <= (self.invested or 0) <= 1:
            raise InputError(f"The share invested is {self.invested}. Give one from 0 to 1.")
        if not 0 < self.scale < math.inf:
            raise InputError(f"The scale is {self.scale}. Give a number above 0, such as 0.01.")

    def check(self, reading: str, market: Market | None) -> None:
        """Refuse a term that this reading would have to ignore."""
        unused = {}
        if reading in ("holdings", "equity"):
            unused = {"missing": self.missing != "hold", "scale": self.scale != 1}
            unused |= {"invested": self.invested is not None, "gas": self.costs.gas > 0}
        elif isinstance(market, Basket):
            unused = {"invested": bool(self.invested), "overdraft": self.costs.overdraft}
        if reading == "equity":
            unused["delay"] = self.delay > 0
        for name, is_given in unused.items():
            if is_given:
                raise InputError(f"{option(name)} does not apply to these {reading}. Leave it out.")

    def sentences(self, reading: str, market: Market | None) -> list[str]:
        """The terms in words, each with the option that changes it."""
        meaning = f"Its values are taken as {reading}: {READINGS[reading]}"
        meaning += "." if self.scale == 1 else f", times {self.scale:g}."
        fee = f"a fee of {100 * self.costs.fee:g}%"
        if market is None:
            return [meaning, "With no prices (--prices), there is nothing to measure it against."]
        if reading == "equity":
            return [
                meaning,
                f"Each is taken as of its day's {market.timing} (--timing), net of its own costs. "
                f"Buy and hold pays {fee} (--fee).",
            ]
        soon = {0: "its own day", 1: "the next trading day"}
        when = soon.get(self.delay, f"the day that is {self.delay} trading days later")
        fills = f"An entry fills at the {market.timing} of {when} (--timing, --delay)."
        if reading == "holdings":
            return [
                meaning,
                fills,
                "A day with no row keeps the last holdings.",
                f"The logged cash is net of its own costs. On top, trades pay {fee} (--fee).",
            ]
        gas = f" and {self.costs.gas:g} units of the asset" if self.costs.gas else ""
        overdraft = ", with an overdraft" if self.costs.overdraft else ""
        start = "It starts in cash. An asset that a day's rows leave out gets 0."
        if not isinstance(market, Basket):
            start = f"It starts with {self.starting_share:.0%} in the asset (--invested)."
        words = ", or with the word hold," if reading == "positions" else ""
        return [
            meaning,
            fills,
            f"A day with no row{words} {MISSING[self.missing]} (--missing).",
            f"Each trade pays {fee}{gas}{overdraft} (--fee, --gas).",
            start,
        ]

    @property
    def starting_share(self) -> float:
        return HALF if self.invested is None else self.invested


def window_of(
    logs: Sequence[Log], market: Market, start: date | str | None, end: date | str | None
) -> Window:
    """By default, from the first entry to the day after the last decision."""
    days = market.days
    first = min(log.days[0] for log in logs)
    last = max(log.days[-1] for log in logs)
    starts_early = start is None and first < days[0] - WEEKEND
    if starts_early or (end is None and last > days[-1]) or first >= days[-1] or last < days[0]:
        raise InputError(
            f"The log runs from {first} to {last}, and the prices from {days[0]} to {days[-1]}. "
            f"Give prices that cover it, or judge a part with {option('start')} and --end."
        )
    only_values = all(last in log.worth and not log.on(last) for log in logs if last in log.days)
    after = min(bisect_left(days, last) + (0 if only_values else 1), len(days) - 1)
    return market.window(start or days[bisect_left(days, first)], end or days[after])


def _state(log: Log, day: date, assets: list[str]) -> list[float]:
    """The units of each asset in a day's rows, and then the cash."""
    if day not in log.cash:
        raise InputError(f"{log.name} has holdings and no cash on {day}. Add it.")
    held = log.on(day)
    return [*(held.get(asset, 0.0) for asset in assets), log.cash[day]]


def _states(log: Log, days: list[date], assets: list[str], first_prices: Floats) -> Floats:
    """The state before the window, and after each day's trades."""
    logged = [day for day in log.days if log.on(day) or day in log.cash]
    places = [bisect_right(logged, day) - 1 for day in days]
    if places[0] < 0:
        raise InputError(f"{log.name} has no holdings by {days[0]}. Start on a later day.")
    states = [_state(log, logged[place], assets) for place in places]
    if logged[0] < days[0]:
        before = max(day for day in logged if day < days[0])
        return np.array([_state(log, before, assets), *states])
    capital = log.worth.get(days[0], states[0][-1] + first_prices @ states[0][:-1])
    return np.array([[0.0] * len(assets) + [capital], *states])


def value_holdings(
    log: Log, market: Market, window: Window, terms: Terms
) -> Ledger | PortfolioLedger:
    """A trade's fee is whatever net worth it lost. A delay or a further fee changes only cash."""
    span = market.span(window)
    days = list(market.days[span.start : span.stop + 1])
    index = market.prices[span.start : span.stop + 1]
    if isinstance(market, Basket):
        assets = list(market.markets)
        prices = market.table[span.start : span.stop + 1]
    else:
        assets = list(log.values) or [SOLE]
        prices = np.array(index)[:, None]
    states = _states(log, days[:-1], assets, prices[0])
    changes = np.diff(states, axis=0, append=states[-1:])  # the last day only values
    logged_costs = -changes[:, -1] - (changes[:, :-1] * prices).sum(axis=1)

    def late(values: Floats) -> Floats:
        moved = np.zeros_like(values)
        moved[terms.delay : -1] = values[: max(0, len(values) - 1 - terms.delay)]
        return moved

    bought = late(changes[:, :-1])
    traded = (np.abs(bought) * prices).sum(axis=1)
    fees = late(logged_costs) + terms.costs.fee * traded
    units = states[0, :-1] + bought.cumsum(axis=0)
    cash = states[0, -1] - ((bought * prices).sum(axis=1) + fees).cumsum()
    values = units * prices
    worth = cash + values.sum(axis=1) + fees
    if worth[0] <= 0:
        raise InputError(f"{log.name} starts with a net worth of {worth[0]:g}. Check its cash.")
    ruined = np.maximum.accumulate(worth <= 0)
    for series in (worth, cash, values, traded, fees):
        series[ruined] = 0
    held = values.sum(axis=1)
    shares = np.divide(held, worth, out=np.zeros_like(held), where=~ruined)
    columns = np.column_stack([index, worth, shares, traded, fees, cash, held / index])
    entries = [Entry(day, *row) for day, row in zip(days, columns.tolist(), strict=True)]
    decisions = [Decision(entry.action, target=True) for entry in entries[:-1]]
    if isinstance(market, Basket):
        return PortfolioLedger(entries, decisions, values)
    return Ledger(entries, decisions)


Order = Mapping[str, float]  # a day's values by asset. An empty one could not be read.
_ROUNDING = 1.02  # weights that were rounded may add up to this


def _checked(log: Log, day: date, scale: float) -> Order:
    order = {asset: scale * value for asset, value in log.on(day).items()}
    sizes = [abs(value) for value in order.values() if value != HOLD]
    size = sum(sizes) if log.reading == "positions" else max(sizes, default=0)
    if size > _ROUNDING:
        raise InputError(
            f"The {log.reading} of {log.name} come to {size:g} on {day}, and 1 is everything. "
            f"Multiply them with {option('scale')}: 0.01 for percentages, or 0.25 for four assets "
            "that each have a quarter. Give units and leverage as holdings with cash."
        )
    return {asset: value / max(size, 1) for asset, value in order.items()}


def _by_fill(log: Log, market: Market, window: Window, terms: Terms) -> list[Order | None]:
    """What reaches the ledger on each day of the window, or None.

    An entry from a day with no price waits for the next, unless a later decision replaces it.
    """
    span = market.span(window)
    orders: dict[int, Order] = {}
    for day in log.days:
        place = bisect_left(market.days, day) + terms.delay
        if log.reading == "positions" and terms.missing != "flat":
            place = max(place, span.start)  # a position that was taken earlier is still held
        is_stale = log.reading == "trades" and day < market.days[0] - WEEKEND
        if place in span and not is_stale:
            order = _checked(log, day, terms.scale)
            idle = 0 if log.reading == "trades" else HOLD
            if any(value != idle for value in order.values()) or not orders.get(place):
                orders[place] = order
    return [orders.get(place) for place in span]


def _completed(orders: list[Order | None], log: Log, terms: Terms) -> list[Order | None]:
    """The same, with missing days and the word "hold" given their meaning."""
    flat = dict.fromkeys(log.values, -1.0 if log.reading == "trades" else 0.0)
    instead: Order = flat if terms.missing == "flat" else {}
    completed: list[Order | None] = []
    for order in orders:
        if order is None or (order and all(value == HOLD for value in order.values())):
            completed.append(instead or None)
            continue
        order = {a: instead.get(a, HOLD) if value == HOLD else value for a, value in order.items()}
        completed.append(order)
        if terms.missing == "repeat" and order:
            instead = order
    return completed


def _decision(order: Order | None, reading: str) -> Decision:
    if order is None:
        return Decision(0.0)
    if not order:
        return Decision(None)
    (value,) = order.values()
    return Decision(value, target=reading == "positions")


def _after_trades(trades: Order, weights: Mapping[str, float], fee: float) -> dict[str, float]:
    """Sales come first. Each purchase then spends its share of the cash, or less if it runs out."""
    sold = {asset: -min(share, 0) * weights[asset] for asset, share in trades.items()}
    cash = 1 - sum(weights.values()) + (1 - fee) * sum(sold.values())
    wanted = max(1, sum(max(share, 0) for share in trades.values()))
    spent = {asset: max(share, 0) * cash / wanted for asset, share in trades.items()}
    held = {a: w - sold.get(a, 0) + spent.get(a, 0) / (1 + fee) for a, w in weights.items()}
    worth = sum(held.values()) + cash - sum(spent.values())
    return {asset: value / worth for asset, value in held.items()}


def _allocation(order: Order | None, view: BasketView, reading: str, fee: float) -> object:
    if order is None:
        return None
    if not order:
        return Allocation(None)
    weights = view.weights
    if reading == "trades":
        return _after_trades(order, weights, fee)
    targets = {a: weights[a] if math.isinf(value) else value for a, value in order.items()}
    gross = max(1, sum(map(abs, targets.values())))  # kept weights may have drifted
    return {asset: weight / gross for asset, weight in targets.items()}


def fill_orders(log: Log, market: Market, window: Window, terms: Terms) -> Ledger | PortfolioLedger:
    orders = _completed(_by_fill(log, market, window, terms), log, terms)
    if isinstance(market, Basket):
        portfolio = PortfolioAccount(market, window, terms.costs)
        for order in orders:
            if not portfolio.done:  # as after ruin
                portfolio.trade(_allocation(order, portfolio.view(), log.reading, terms.costs.fee))
        return portfolio.close()
    account = Account(market, window, replace(terms.costs, invested=terms.starting_share))
    for order in orders:
        if not account.done:
            account.trade(_decision(order, log.reading))
    return account.close()


@dataclass(frozen=True, eq=False)
class Rebuild:
    """A log of decisions with all that is needed to fill it."""

    log: Log
    market: Market
    window: Window
    terms: Terms

    def with_fee(self, fee: float) -> Rebuild:
        return replace(self, terms=replace(self.terms, costs=replace(self.terms.costs, fee=fee)))

    def a_day_later(self) -> Rebuild:
        return replace(self, terms=replace(self.terms, delay=self.terms.delay + 1))

    @cached_property
    def run(self) -> Run:
        log, market, terms = self.log, self.market, self.terms
        fill = value_holdings if log.reading == "holdings" else fill_orders
        ledger = fill(log, market, self.window, terms)
        start, end = map(str, self.window)
        kind = PortfolioRun if isinstance(ledger, PortfolioLedger) else Run
        return kind(
            labels=Labels("", market.asset, "", start, end, log.name, repeat=log.repeat),
            **ledger._asdict(),
            periods_per_year=PERIODS_PER_YEAR[market.kind],
            synthetic=market.synthetic,
            costs=replace(terms.costs, invested=self._starting_share),
            market=market,
            supplied=True,
            benchmark=self._benchmark(),
        )

    @property
    def _starting_share(self) -> float:
        return 0.0 if self.log.reading == "holdings" else self.terms.starting_share

    def _benchmark(self) -> Floats | None:
        """Buying and holding from the same start, where that is not the usual one."""
        share = self._starting_share
        terms = replace(self.terms, delay=0, missing="hold", scale=1.0, invested=share)
        if isinstance(self.market, Basket) or share == HALF:
            return None
        buying = Log("", "trades", {SOLE: {self.window.start: 1.0}})
        entries = fill_orders(buying, self.market, self.window, terms).entries
        return np.array([entry.net_worth for entry in entries])


def curve_of(
    log: Log,
    shared: Collection[date],
    market: Market | None,
    terms: Terms,
    start: date | str | None,
    end: date | str | None,
) -> Track:
    """The track of an equity curve, on those of the `shared` days that have prices."""
    first, last = as_day(start or date.min), as_day(end or date.max)
    priced = market.days if market else sorted(shared)
    days = [day for day in priced if day in shared and first <= day <= last]
    if len(days) < 2:
        raise InputError(f"{log.name} has fewer than two days with a net worth and a price.")
    worth = np.array([log.values[SOLE][day] for day in days])
    if worth[0] <= 0 or worth.min() < 0:
        raise InputError(
            f"{log.name} starts at {worth[0]:g} and falls to {worth.min():g}, so it is not net "
            "worth. If it is a cumulative return in percent, add 100."
        )
    track = Track(days, worth, name=log.name, repeat=log.repeat, costs=terms.costs)
    if market is None:
        return track
    prices = market.table if isinstance(market, Basket) else np.array(market.prices)
    return replace(
        track,
        prices=prices[[market.index(day) for day in days]],
        assets=list(market.markets) if isinstance(market, Basket) else [market.asset],
        periods_per_year=PERIODS_PER_YEAR[market.kind],
        synthetic=market.synthetic,
    )
