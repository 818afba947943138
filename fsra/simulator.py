"""The ledger: show a view, take a decision, fill it at that day's price."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fsra.errors import InputError
from fsra.market import Decision, Market, Step, Strategy, View, Window
from fsra.protocol import DESCRIBED, Costs
from fsra.run import Entry, Ledger

CAPITAL = 1_000_000.0  # half in cash, half in the asset, bought free of charge
_TILE = 50_000  # numbers that fit a CPU's cache
_Floats = NDArray[np.float64]


def fill(
    action: float, cash: float, holdings: float, price: float, costs: Costs
) -> tuple[float, float, float, float]:
    """Cash and holdings after one trade, then its value and its cost."""
    value = action * cash if action > 0 else -action * holdings * price
    cost = costs.fee * value + costs.gas * price
    if value <= 0 or (cost > value and not costs.overdraft):
        return cash, holdings, 0.0, 0.0
    if action < 0:
        return cash + value - cost, holdings * (1 + action), value, cost
    if costs.overdraft:
        return cash - value - cost, holdings + value / price, value, cost
    return cash - value, holdings + (value - cost) / price, value, cost


def rebalance(
    target: float, cash: float, holdings: float, price: float, costs: Costs
) -> tuple[float, float, float, float]:
    """Like `fill`, for the trade after which the asset is `target` times the net worth."""
    worth, held = cash + holdings * price, holdings * price
    if abs(target * worth - held) <= 1e-9 * abs(worth):
        return cash, holdings, 0.0, 0.0
    left = worth - costs.gas * price
    if left <= costs.fee * abs(held):  # a short has lost everything, and is closed
        target = 0.0
    gap = target * left - held
    change = gap / (1 + math.copysign(costs.fee, gap) * target)
    cost = costs.fee * abs(change) + costs.gas * price if change else 0.0
    return (1 - target) * (worth - cost), target * (worth - cost) / price, abs(change), cost


class Account:
    """A portfolio moving through a window, one decision at a time.

    In a control, the views are of `shown`, which has a day for each of the market's.
    """

    def __init__(
        self, market: Market, window: Window, costs: Costs, shown: Market | None = None
    ) -> None:
        self._market, self._costs, self._shown = market, costs, shown or market
        self._span = market.span(market.window(*window))
        self._cash = CAPITAL / 2
        self._holdings = CAPITAL / 2 / market.prices[self._span.start]
        self._net_worth = CAPITAL
        self._steps: list[Step] = []
        self._entries: list[Entry] = []

    @property
    def done(self) -> bool:
        return len(self._steps) == len(self._span)

    def view(self) -> View:
        n = len(self._steps)
        i = self._span[n]
        units = self._holdings * (self._market.prices[i] / self._shown.prices[i])
        return View(self._shown, i, self._cash, units, self._steps, n)

    def previews(self) -> list[View]:
        """Each day's view without the portfolio, for work that need not wait for earlier days."""
        return [View(self._shown, i, elapsed=n) for n, i in enumerate(self._span)]

    def trade(self, answer: Decision | float | None) -> None:
        i = self._span[len(self._steps)]
        day, price, before = self._market.days[i], self._market.prices[i], self._net_worth
        decision = answer if isinstance(answer, Decision) else Decision(answer)
        action = 0.0 if decision.action is None else decision.action
        if isinstance(action, bool) or not isinstance(action, Real) or not -1 <= float(action) <= 1:
            raise InputError(
                f"The strategy answered {action!r} on {day}. Return a number from -1 (sell "
                "everything) to 1 (spend all cash), or None for no decision."
            )
        cash, holdings, traded, cost = (rebalance if decision.target else fill)(
            float(action), self._cash, self._holdings, price, self._costs
        )
        self._cash, self._holdings = cash, holdings
        self._net_worth = cash + holdings * self._market.prices[i + 1]
        self._entries.append(Entry(day, price, before, float(action), traded, cost, cash, holdings))
        self._steps.append(
            Step(self._shown.days[i], decision, 100 * (self._net_worth / before - 1))
        )

    def close(self) -> Ledger:
        day, price = self._market.days[self._span.stop], self._market.prices[self._span.stop]
        last = Entry(day, price, self._net_worth, 0.0, 0.0, 0.0, self._cash, self._holdings)
        return Ledger((*self._entries, last), tuple(step.decision for step in self._steps))


def simulate(
    market: Market, strategy: Strategy, window: Window, costs: Costs, shown: Market | None = None
) -> Ledger:
    account = Account(market, window, costs, shown)
    while not account.done:
        account.trade(strategy(account.view()))
    return account.close()


def simulate_many(prices: ArrayLike, actions: ArrayLike, costs: Costs = DESCRIBED.costs) -> _Floats:
    """Net worth, of shape (series, N + 1), for N + 1 prices and actions of shape (series, N).

    This is `fill` applied to every series at once.
    """
    prices, actions = _checked(prices, actions)
    # Each day's row holds its actions until it is overwritten with the net worth that they lead to.
    worth = np.empty((len(prices), len(actions)))
    worth[0] = CAPITAL
    _copy_by_day(actions, worth[1:])
    _fill_all(prices, worth[1:], costs)
    return worth.T


def _checked(prices: ArrayLike, actions: ArrayLike) -> tuple[_Floats, _Floats]:
    p, a = np.asarray(prices, dtype=float), np.asarray(actions, dtype=float)
    if p.ndim != 1 or a.ndim != 2 or a.shape[1] != len(p) - 1 or not a.size:
        raise InputError(
            f"Prices have shape {p.shape} and actions {a.shape}. Give N + 1 prices and a row of "
            "N actions for each series."
        )
    if not (np.isfinite(p) & (p > 0)).all():
        raise InputError("A price is missing or not above zero. Correct it.")
    return p, a


def _copy_by_day(actions: _Floats, days: _Floats) -> None:
    """Check and transpose a tile at a time, so that each is read from memory only once."""
    size = len(actions) if actions.flags.f_contiguous else max(16, _TILE // len(days))
    for first in range(0, len(actions), size):
        tile = actions[first : first + size]
        if not (tile.min() >= -1 and tile.max() <= 1):
            raise InputError("An action is missing or outside -1 to 1. Use 0 for no trade.")
        days[:, first : first + size] = tile.T


def _steps(prices: _Floats, costs: Costs) -> _Floats:
    """For each day, the matrix that takes these rows to the next day's cash and holdings.

    They are cash, holdings, cash spent, units sold (negative), and 1 for a purchase and a sale.
    """
    p, keep, gas = prices[:-1], 1 - costs.fee, costs.gas
    cash: list[Any]
    units: list[Any]
    if costs.overdraft:
        cash, units = [1, 0, -1 - costs.fee, -keep * p, -gas * p, -gas * p], [0, 1, 1 / p, 1, 0, 0]
    else:
        cash, units = [1, 0, -1, -keep * p, 0, -gas * p], [0, 1, keep / p, 1, -gas, 0]
    entries = np.stack(np.broadcast_arrays(*cash, *units), axis=1).reshape(len(p), 2, 6)
    return np.ascontiguousarray(entries[:, :, : 6 if gas else 4])


def _fill_all(prices: _Floats, days: _Floats, costs: Costs) -> None:
    steps, zero = _steps(prices, costs), np.zeros(days.shape[1])
    rows, following = np.zeros((2, steps.shape[2], len(zero)))
    rows[:2] = [[CAPITAL / 2], [CAPITAL / 2 / prices[0]]]
    for day, (step, action) in enumerate(zip(steps, days, strict=True)):
        cash, holdings, spent, sold = rows[:4]
        np.maximum(action, zero, out=spent)
        action -= spent
        np.multiply(action, holdings, out=sold)
        spent *= np.maximum(cash, zero) if costs.overdraft else cash
        if costs.gas:
            value = rows[2:4] * [[1], [-prices[day]]]
            covered = costs.overdraft or value * (1 - costs.fee) >= costs.gas * prices[day]
            rows[4:] = (value > 0) & covered
            rows[2:4] *= rows[4:]
        np.matmul(step, rows, out=following[:2])
        np.multiply(following[1], prices[day + 1], out=action)
        action += following[0]
        rows, following = following, rows
