"""How a series of net worth is measured: the formulas, and the `Yardstick` that it stands beside.

Returns and drawdowns are percentages.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fsra.errors import InputError
from fsra.market import Floats, Market
from fsra.market.market import LONG_WEEKEND, LONGEST_CLOSURE, SATURDAY

PRINTED = ("total_return", "daily_mean", "daily_std", "sharpe")
_DOUBTFUL = 0.2  # from here on, a bare number may well be meant as a percentage


def _ratio(gain: float, risk: float) -> float:
    return float(gain / risk) if risk > 1e-12 else math.nan


def daily_returns(net_worth: ArrayLike) -> Floats:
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


def yearly_rate(given: float | str) -> float:
    """A yearly rate as a fraction, from "4%" or 0.04. A number that could be either is refused."""
    text = str(given).strip()
    is_percent = text.endswith("%")
    try:
        rate = float(text.removesuffix("%")) / (100 if is_percent else 1)
    except ValueError:
        rate = math.nan
    if not is_percent and _DOUBTFUL <= abs(rate) < math.inf:
        raise InputError(
            f"A risk-free rate of {text} would be {100 * rate:g}% a year. Write it with a percent "
            f"sign, as in {text}%."
        )
    if not -1 < rate < math.inf:
        raise InputError(f"The risk-free rate is {text!r}. Give a yearly one, as in 4% or 0.04.")
    return rate


@dataclass(frozen=True)
class Yardstick:
    """What a run or a track is measured against. The default is its own assets, and no interest.

    It changes no trade and no prompt, so stored replies serve under any.

    Args:
        benchmark: Other prices, such as an index's. They pay no fees.
        risk_free: A yearly rate, as a fraction.
        held_return: What buying and holding the run's own assets returns, in percent.
    """

    benchmark: Market | None = None
    risk_free: float = 0.0
    held_return: float | None = None

    def daily_rate(self, periods_per_year: int) -> float:
        """The fraction a trading day that compounds to the yearly rate."""
        return math.expm1(math.log1p(self.risk_free) / periods_per_year)

    def sharpe(self, returns: ArrayLike, periods_per_year: int) -> float:
        """The daily Sharpe ratio of returns, given as fractions, in excess of the rate."""
        return sharpe(np.asarray(returns) - self.daily_rate(periods_per_year))

    def prices(self, days: Sequence[date]) -> Floats:
        """The benchmark's price on each day, or its last one where its exchange was closed.

        A benchmark that does not cover the days is refused, as is one with a price among them
        that cannot be true.
        """
        market = self.benchmark
        assert market is not None
        known = market.days
        places = [bisect_right(known, day) - 1 for day in days]
        weekdays = {day.weekday() for day in known}
        # Where a close stands in for the next open, Saturday's price is also Monday's.
        is_weekend = max(days[-1].weekday(), known[-1].weekday()) >= SATURDAY
        for day, place in zip(days, places, strict=True):
            if len(weekdays) == 7:
                oldest = timedelta(0)
            elif day > known[-1]:
                oldest = timedelta(days=2 if is_weekend else 0)
            else:
                oldest = LONG_WEEKEND if day in (days[0], days[-1]) else LONGEST_CLOSURE
            if place < 0 or day - known[place] > oldest:
                read = market.detected or f"prices from {known[0]} to {known[-1]}"
                raise InputError(
                    f"The benchmark {market.asset} has no price for {day}, so it does not cover "
                    f"{days[0]} to {days[-1]}. Add prices, or move the window. It was read as "
                    f"{read}."
                )
        if places[0] < places[-1]:
            replace(market, allow_gaps=True).window(known[places[0]], known[places[-1]])
        return np.array(market.prices)[places]

    def summarise(
        self,
        days: Sequence[date],
        worth: ArrayLike,
        periods_per_year: int,
        leading_zero: bool = False,
        prices: ArrayLike | None = None,
    ) -> dict[str, float]:
        """The figures of `metrics.summarise` for a net worth, and the assets' `prices` if known.

        A benchmark takes the place of those prices in `alpha` and `beta`. It adds
        `benchmark_return` and `buy_and_hold_return`, in percent.
        """
        beside = {}
        if self.benchmark:
            prices = self.prices(days)
            beside["benchmark_return"] = total_return(prices)
            if self.held_return is not None:
                beside["buy_and_hold_return"] = self.held_return
        rate = 100 * self.daily_rate(periods_per_year)
        return summarise(worth, periods_per_year, leading_zero, prices, rate) | beside

    @property
    def notes(self) -> list[str]:
        """Sentences that state the benchmark and the rate. The default needs none."""
        found = []
        if market := self.benchmark:
            about = f"The benchmark, {market.asset}, pays no fees. Each run's beta is against it."
            found += [about, *market.notes]
        if self.risk_free:
            found.append(
                f"Sharpe ratios are in excess of a risk-free rate of {100 * self.risk_free:g}% a "
                "year. Cash earns no interest."
            )
        return found

    def stored(self) -> dict[str, Any]:
        """Its keys in a manifest and in JSON, which the default leaves out."""
        found: dict[str, Any] = {"risk_free": self.risk_free} if self.risk_free else {}
        if market := self.benchmark:
            found["benchmark"] = {"name": market.asset, "prices": market.price_digest}
        return found
