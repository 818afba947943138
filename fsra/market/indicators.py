"""Technical indicators of the last price in a sequence, and of every day of many paths.

Plain Python floats keep the former, and so the prompts that show them, the same on every CPU.
"""

import math
from collections.abc import Sequence

import numpy as np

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


class Arrays:
    """The same indicators for every day of many paths of prices at once, with days first."""

    @staticmethod
    def side(a: Floats, b: Floats) -> Floats:
        """1 where `a` is above `b`, -1 where below, and 0 for a tie or an undefined value."""
        gap = a - b
        return np.where(np.abs(gap) > _TIE * np.abs(a), np.sign(gap), 0.0)

    @staticmethod
    def moving_average(values: Floats, window: int) -> Floats:
        """Of each day and those before it. NaN until there are enough."""
        sums = np.cumsum(values, axis=0)
        means = np.full(values.shape, np.nan)
        means[window - 1 :] = sums[window - 1 :]
        means[window:] -= sums[: max(0, len(sums) - window)]
        return means / window

    @staticmethod
    def macd(prices: Floats, fast: int, slow: int, signal: int) -> tuple[Floats, Floats]:
        """The MACD line and its signal line, from means over these spans of days."""
        line = _smoothed(prices, fast) - _smoothed(prices, slow)
        return line, _smoothed(line, signal)

    @staticmethod
    def bollinger_bands(prices: Floats, window: int, k: float) -> tuple[Floats, Floats]:
        """The moving average less and plus `k` sample standard deviations."""
        moved = prices - prices[0]  # smaller numbers lose fewer digits when squared
        squares, mean = (Arrays.moving_average(own, window) for own in (moved**2, moved))
        variance = squares - mean**2
        spread = k * np.sqrt(np.maximum(variance * window / (window - 1), 0))
        mean = Arrays.moving_average(prices, window)
        return mean - spread, mean + spread


def _smoothed(values: Floats, span: int) -> Floats:
    means = values.copy()
    for day in range(1, len(values)):
        means[day] = means[day - 1] + 2 / (span + 1) * (values[day] - means[day - 1])
    return means
