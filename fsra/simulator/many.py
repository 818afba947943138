"""The ledger for many series of actions on one path of prices."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fsra.errors import InputError
from fsra.protocol import DESCRIBED, Costs
from fsra.simulator.account import CAPITAL

_TILE = 50_000  # numbers that fit a CPU's cache
_Floats = NDArray[np.float64]


def simulate_many(prices: ArrayLike, actions: ArrayLike, costs: Costs = DESCRIBED.costs) -> _Floats:
    """Run many series of actions on one path of prices, all at once.

    Args:
        prices: N + 1 prices. The last one only values the portfolio.
        actions: Of shape (series, N). Above 0 is the share of cash to spend, and below 0 the
            share of holdings to sell.
        costs: What each trade is charged, and the share that starts invested.

    Returns:
        Net worth of shape (series, N + 1). Each series starts at 1,000,000.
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
    share = costs.starting_share
    rows[:2] = [[CAPITAL * (1 - share)], [CAPITAL * share / prices[0]]]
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
