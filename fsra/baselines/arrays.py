"""The indicators of `market.indicators` for many paths of prices at once, with days first."""

import numpy as np

from fsra.market import Floats

TIE = 1e-12  # the relative gap at which `market.indicators.side` sees a tie


def side(a: Floats, b: Floats) -> Floats:
    """1 where `a` is above `b`, -1 where below, and 0 for a tie or an undefined value."""
    gap = a - b
    return np.where(np.abs(gap) > TIE * np.abs(a), np.sign(gap), 0.0)


def moving_average(values: Floats, window: int) -> Floats:
    """Of each day and those before it. NaN until there are enough."""
    sums = np.cumsum(values, axis=0)
    means = np.full(values.shape, np.nan)
    means[window - 1 :] = sums[window - 1 :]
    means[window:] -= sums[: max(0, len(sums) - window)]
    return means / window


def _smoothed(values: Floats, span: int) -> Floats:
    means = values.copy()
    for day in range(1, len(values)):
        means[day] = means[day - 1] + 2 / (span + 1) * (values[day] - means[day - 1])
    return means


def macd(prices: Floats, fast: int, slow: int, signal: int) -> tuple[Floats, Floats]:
    """The MACD line and its signal line, from means over these spans of days."""
    line = _smoothed(prices, fast) - _smoothed(prices, slow)
    return line, _smoothed(line, signal)


def bollinger_bands(prices: Floats, window: int, k: float) -> tuple[Floats, Floats]:
    """The moving average less and plus `k` sample standard deviations."""
    moved = prices - prices[0]  # smaller numbers lose fewer digits when squared
    variance = moving_average(moved**2, window) - moving_average(moved, window) ** 2
    spread = k * np.sqrt(np.maximum(variance * window / (window - 1), 0))
    mean = moving_average(prices, window)
    return mean - spread, mean + spread
