"""Technical indicators of the last price in a sequence, and of every day of many paths.

Plain Python floats keep the former, and so the prompts that show them, the same on every CPU.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fsra.market.records import Floats

# Older prices weigh less than double precision in a 26-day exponential mean.
MACD_HISTORY = 600
_TIE = 1e-12  # the relative gap below which two values are level


def side(a: float, b: float) -> int:
    """1 if `a` is above `b`, -1 if below, 0 for a tie or an undefined value."""
    if math.isclose(a, b, rel_tol=_TIE) or math.isnan(a - b):
        return 0
    return 1 if a > b else -1


def moving_average(prices: Sequence[float], window: int) -> float:
    """The mean of the last `window` prices. NaN until there are so many."""
    return math.fsum(prices[-window:]) / window if len(prices) >= window else math.nan


def bollinger_bands(prices: Sequence[float], window: int = 20, k: float = 2) -> tuple[float, float]:
    """The mean less and plus `k` sample standard deviations."""
    mean = moving_average(prices, window)
    spread = k * math.sqrt(math.fsum((p - mean) ** 2 for p in prices[-window:]) / (window - 1))
    return mean - spread, mean + spread


def macd(
    prices: Sequence[float], fast: int = 12, slow: int = 26, signal: int = 9
) -> tuple[float, float]:
    """The MACD line and its signal line, from recursive means seeded with the first price."""
    fast_weight, slow_weight, signal_weight = (2 / (span + 1) for span in (fast, slow, signal))
    quick = steady = prices[0]
    trigger = 0.0
    for price in prices:
        quick += fast_weight * (price - quick)
        steady += slow_weight * (price - steady)
        trigger += signal_weight * (quick - steady - trigger)
    return quick - steady, trigger


class Arrays(NamedTuple):
    """The same indicators for many paths of prices at once, whose first axis is the days.

    Each gives a value for every day from the number `first` on.
    """

    first: int = 0

    def side(self, a: Floats, b: Floats) -> Floats:
        """1 where `a` is above `b`, -1 where below, and 0 for a tie or an undefined value."""
        gap, tie = a - b, _TIE * np.abs(a)
        sides: Floats = np.subtract(gap > tie, gap < -tie, dtype=float)
        return sides

    def moving_average(self, values: Floats, window: int) -> Floats:
        """Of each day and those before it. NaN until there are enough."""
        means = np.full(values[self.first :].shape, np.nan)
        if window <= len(values):  # a running sum would be faster, but loses its digits in a crash
            start = max(self.first, window - 1)
            windows = sliding_window_view(values[start + 1 - window :], window, axis=0)
            windows.mean(axis=-1, out=means[start - self.first :])
        return means

    def bollinger_bands(self, prices: Floats, window: int, k: float) -> tuple[Floats, Floats]:
        """The moving average less and plus `k` sample standard deviations."""
        mean = self.moving_average(prices, window)
        variance = self.moving_average(prices**2, window) - mean**2
        spread = k * np.sqrt(np.maximum(variance * window / (window - 1), 0))
        return mean - spread, mean + spread

    def macd(self, prices: Floats, fast: int, slow: int, signal: int) -> tuple[Floats, Floats]:
        """The MACD line and its signal line, from means over these spans of days."""
        lines, triggers = np.empty((2, *prices[self.first :].shape))
        quick, steady, trigger = prices[0].copy(), prices[0].copy(), 0 * prices[0]
        for day, price in enumerate(prices, -self.first):
            quick += 2 / (fast + 1) * (price - quick)
            steady += 2 / (slow + 1) * (price - steady)
            trigger += 2 / (signal + 1) * (quick - steady - trigger)
            if day >= 0:
                lines[day], triggers[day] = quick - steady, trigger
        return lines, triggers
