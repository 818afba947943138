"""Formulas over a series of net worth. Returns and drawdowns are percentages."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

PRINTED = ("total_return", "daily_mean", "daily_std", "sharpe")


def _ratio(gain: float, risk: float) -> float:
    return float(gain / risk) if risk > 1e-12 else math.nan


def daily_returns(net_worth: ArrayLike) -> NDArray[np.float64]:
    """N returns from N + 1 values."""
    worth = np.asarray(net_worth, dtype=float)
    before, after = worth[:-1], worth[1:]
    # After ruin there is nothing left to gain or to lose.
    return 100 * (np.divide(after, before, out=np.ones_like(after), where=before > 0) - 1)


def total_return(net_worth: ArrayLike) -> float:
    """From the first value to the last."""
    worth = np.asarray(net_worth, dtype=float)
    return float(100 * (worth[-1] / worth[0] - 1))


def sharpe(returns: ArrayLike) -> float:
    """Mean over population deviation, per period, with no risk-free rate. NaN if nothing varies."""
    values = np.asarray(returns, dtype=float)
    return _ratio(values.mean(), values.std())


def max_drawdown(net_worth: ArrayLike) -> float:
    """The deepest fall from a peak, zero or negative. The initial capital is the first peak."""
    worth = np.asarray(net_worth, dtype=float)
    return float(100 * (worth / np.maximum.accumulate(worth) - 1).min())


class Regression(NamedTuple):
    """The line of a run's returns on a benchmark's."""

    alpha: float  # for one period, in the unit of the returns
    beta: float
    alpha_t: float  # alpha over its standard error


def regression(returns: ArrayLike, benchmark: ArrayLike) -> Regression:
    """The least-squares line of returns on the benchmark's, with no risk-free rate."""
    own, market = np.asarray(returns, dtype=float), np.asarray(benchmark, dtype=float)
    if market.std() <= 1e-12:
        return Regression(math.nan, math.nan, math.nan)
    beta = float(np.mean((market - market.mean()) * own) / market.var())
    alpha = float(own.mean() - beta * market.mean())
    residuals = own - alpha - beta * market
    if len(own) < 3 or residuals.std() <= 1e-12:
        return Regression(alpha, beta, math.nan)
    variance = residuals.var() / (len(own) - 2) * np.mean(market**2) / market.var()
    return Regression(alpha, beta, alpha / math.sqrt(variance))


def investorbench(
    prices: ArrayLike, positions: ArrayLike, mean_periods: int, volatility_periods: int
) -> dict[str, float]:
    """InvestorBench's four metrics, without fees, for N prices and N - 1 positions.

    Its cumulative return is a sum of log returns, which its drawdown compounds as simple ones.
    Its Sharpe ratio divides by the number of prices, not of returns.
    """
    returns = np.asarray(positions, dtype=float) * np.diff(np.log(np.asarray(prices, dtype=float)))
    spread = float(returns.std(ddof=1)) if len(returns) > 1 else math.nan
    total = 100 * float(returns.sum())
    volatility = 100 * spread * math.sqrt(volatility_periods)
    annual = total * mean_periods / (len(returns) + 1)
    return {
        "cr": total,
        "sr": annual / volatility if volatility > 1e-10 else math.nan,
        "av": volatility,
        "mdd": abs(max_drawdown(np.cumprod([1, *(1 + returns)]))),
    }


def summarise(
    net_worth: ArrayLike,
    periods_per_year: int = 365,
    leading_zero: bool = False,
    benchmark: ArrayLike | None = None,
    risk_free: float = 0.0,
) -> dict[str, float]:
    """The papers' four metrics, and the usual others.

    `annual_return` is that of a year at the same compound rate, and `calmar` is that over the
    deepest fall. `sortino` is the mean over the root mean square of losses, a gain counting as 0.

    Args:
        net_worth: One value a day.
        periods_per_year: Trading days in a year.
        leading_zero: Whether the papers' metrics count an extra zero return, as the released
            rules do.
        benchmark: Its values on the same days. With it, there are `alpha` and `beta` too.
        risk_free: In percent a day. The Sharpe and Sortino ratios and alpha are in excess of it.

    Returns:
        The figures by name. One that is undefined, such as a ratio over zero, is NaN.
    """
    worth, returns = np.asarray(net_worth, dtype=float), daily_returns(net_worth)
    counted = np.insert(returns, 0, 0.0) if leading_zero else returns
    excess, drawdown = returns - risk_free, max_drawdown(worth)
    with np.errstate(over="ignore"):
        annual = float(100 * ((worth[-1] / worth[0]) ** (periods_per_year / len(returns)) - 1))
    figures = {
        "total_return": total_return(worth),
        "daily_mean": float(counted.mean()),
        "daily_std": float(counted.std()),
        "sharpe": sharpe(counted - risk_free),
        "annual_sharpe": sharpe(counted - risk_free) * math.sqrt(periods_per_year),
        "max_drawdown": drawdown,
        "annual_return": annual,
        "sortino": _ratio(excess.mean(), math.sqrt(np.mean(np.minimum(excess, 0) ** 2))),
        "calmar": _ratio(annual, -drawdown),
    }
    if benchmark is not None:
        line = regression(excess, daily_returns(benchmark) - risk_free)
        figures |= {"alpha": line.alpha * periods_per_year, "beta": line.beta}
    return figures
