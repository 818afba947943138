"""A log of holdings as a ledger. It states its own fills, so it only has to be valued."""

from bisect import bisect_right
from datetime import date

import numpy as np

from fsra.data.logs import SOLE, Log
from fsra.errors import InputError
from fsra.lab.log_terms import Terms
from fsra.market import Decision, Market, Window
from fsra.market.basket import Basket, Floats
from fsra.run import Entry, Ledger
from fsra.run.portfolio import PortfolioLedger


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
