"""A log of trades or positions as a strategy, which the usual ledgers then fill."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import replace
from datetime import date

from fsra.data.logs import Log
from fsra.data.sniff.decisions import HOLD
from fsra.errors import InputError, option
from fsra.lab.log_terms import WEEKEND, Terms
from fsra.market import Decision, Market, Window
from fsra.market.basket import Allocation, Basket, BasketView
from fsra.run import Ledger
from fsra.run.portfolio import PortfolioLedger
from fsra.simulator import Account
from fsra.simulator.portfolio import PortfolioAccount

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
