"""Technical indicators of the last price in a sequence.

Plain Python floats keep them, and so the prompts that show them, the same on every CPU.
"""

import math
from collections.abc import Sequence

# Older prices weigh less than double precision in a 26-day exponential mean.
MACD_HISTORY = 600


def side(a: float, b: float) -> int:
    """1 if `a` is above `b`, -1 if below, 0 for a tie or an undefined value."""
    if math.isclose(a, b, rel_tol=1e-12) or math.isnan(a - b):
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
