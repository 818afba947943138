"""Formulas over a series of net worth. Returns and drawdowns are percentages."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

PRINTED = ("total_return", "daily_mean", "daily_std", "sharpe")


def daily_returns(net_worth: ArrayLike) -> NDArray[np.float64]:
    worth = np.asarray(net_worth, dtype=float)
    return 100 * (worth[1:] / worth[:-1] - 1)


def total_return(net_worth: ArrayLike) -> float:
    worth = np.asarray(net_worth, dtype=float)
    return float(100 * (worth[-1] / worth[0] - 1))


def sharpe(returns: ArrayLike) -> float:
    """Mean over population deviation, per period, with no risk-free rate. NaN if nothing varies."""
    values = np.asarray(returns, dtype=float)
    return float(values.mean() / values.std()) if values.std() > 1e-12 else math.nan


def max_drawdown(net_worth: ArrayLike) -> float:
    """The deepest fall from a peak, zero or negative. The initial capital is the first peak."""
    worth = np.asarray(net_worth, dtype=float)
    return float(100 * (worth / np.maximum.accumulate(worth) - 1).min())


def summarise(
    net_worth: ArrayLike, periods_per_year: int = 365, leading_zero: bool = False
) -> dict[str, float]:
    """The papers' four metrics and two more. The released rules count an extra zero return."""
    returns = daily_returns(net_worth)
    if leading_zero:
        returns = np.insert(returns, 0, 0.0)
    return {
        "total_return": total_return(net_worth),
        "daily_mean": float(returns.mean()),
        "daily_std": float(returns.std()),
        "sharpe": sharpe(returns),
        "annual_sharpe": sharpe(returns) * math.sqrt(periods_per_year),
        "max_drawdown": max_drawdown(net_worth),
    }
