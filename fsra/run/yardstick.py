"""What a result is measured against: a benchmark's prices, and a risk-free rate."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fsra.errors import InputError
from fsra.market import Market
from fsra.run import metrics

_DOUBTFUL = 0.2  # from here on, a bare number may well be meant as a percentage
_LONG_WEEKEND = timedelta(days=4)
_LONGEST_CLOSURE = timedelta(days=11)
_SATURDAY = 5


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
        return metrics.sharpe(np.asarray(returns) - self.daily_rate(periods_per_year))

    def prices(self, days: Sequence[date]) -> NDArray[np.float64]:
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
        is_weekend = max(days[-1].weekday(), known[-1].weekday()) >= _SATURDAY
        for day, place in zip(days, places, strict=True):
            if len(weekdays) == 7:
                oldest = timedelta(0)
            elif day > known[-1]:
                oldest = timedelta(days=2 if is_weekend else 0)
            else:
                oldest = _LONG_WEEKEND if day in (days[0], days[-1]) else _LONGEST_CLOSURE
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
            beside["benchmark_return"] = metrics.total_return(prices)
            if self.held_return is not None:
                beside["buy_and_hold_return"] = self.held_return
        rate = 100 * self.daily_rate(periods_per_year)
        return metrics.summarise(worth, periods_per_year, leading_zero, prices, rate) | beside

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
