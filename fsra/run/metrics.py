"""Formulas over a series of net worth. Returns and drawdowns are percentages."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

PRINTED = ("total_return", "daily_mean", "daily_std", "sharpe")


class NoNumber(str):
    """Words that stand where a number would. Tables still set their column as numbers."""


def daily_returns(net_worth: ArrayLike) -> NDArray[np.float64]:
    worth = np.asarray(net_worth, dtype=float)
    before, after = worth[:-1], worth[1:]
    # After ruin there is nothing left to gain or to lose.
    return 100 * (np.divide(after, before, out=np.ones_like(after), where=before > 0) - 1)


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


def investorbench(
    prices: ArrayLike, positions: ArrayLike, mean_periods: int, volatility_periods: int
) -> dict[str, float]:
    """InvestorBench's four metrics, without fees, for N prices and N - 1 positions.

    Its cumulative return is a sum of log returns, which its drawdown compounds as simple ones.
    Its Sharpe ratio divides by the number of prices, not of returns.
    """
    returns = np.asarray(positions, dtype=float) * np.diff(np.log(np.asarray(prices, dtype=float)))
    spread = float(returns.std(ddof=1)) if len(returns) > 1 else math.nan
    total, volatility = 100 * float(returns.sum()), 100 * spread * math.sqrt(volatility_periods)
    annual = total * mean_periods / (len(returns) + 1)
    return {
        "cr": total,
        "sr": annual / volatility if volatility > 1e-10 else math.nan,
        "av": volatility,
        "mdd": abs(max_drawdown(np.cumprod([1, *(1 + returns)]))),
    }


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
