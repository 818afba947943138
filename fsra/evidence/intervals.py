"""How sure a return or a lead is, and the adjustment for the number of strategies tried.

A run's intervals are percentiles of 2,000 stationary bootstraps (Politis and Romano, 1994). They
assume that returns keep one distribution through the window, and allow neither for how it was
chosen nor for a strategy's own randomness. Exposure alone can earn them, so they test no skill.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fsra.errors import InputError
from fsra.market import Floats
from fsra.run.track import HasTrack, Track

RESAMPLES = 2000
LEVEL = 0.05
FEWEST_DAYS = 20  # for a verdict or an interval


class Interval(NamedTuple):
    """A value with the ends of its interval, which are NaN where there is none."""

    value: float
    low: float
    high: float


def daily_rate(track: Track) -> float:
    """The risk-free rate of one of its days, as a fraction."""
    return track.yardstick.daily_rate(track.periods_per_year)


@lru_cache(maxsize=4)
def _times_drawn(days: int, seed: int) -> Floats:
    """How often each resample holds each day. A first row, the real sample, holds each once.

    A resample is made of runs of days that start anywhere, and last ∛N days on average.
    """
    rng, order = np.random.default_rng(seed), np.arange(days)
    times = np.ones((1 + RESAMPLES, days))
    for row in times[1:]:
        starts, restarts = rng.integers(days, size=days), rng.random(days)
        began = np.maximum.accumulate(order * (restarts <= 1 / round(days ** (1 / 3))))
        row[:] = np.bincount((starts[began] + order - began) % days, minlength=days)
    return times


def _measures(returns: Floats, times: Floats, rate: float) -> Floats:
    """Each resample's total return and Sharpe ratio. Neither depends on the order of its days."""
    returns = returns.reshape(len(returns), -1)
    logs = np.log(np.maximum(1 + returns, 1e-300))  # ruin stays ruin
    excess = returns - rate
    growth, sums, squares = np.hsplit(times @ np.hstack([logs, excess, excess**2]), 3)
    mean, square = sums / len(returns), squares / len(returns)
    variance = square - mean**2
    sharpe = mean / np.sqrt(np.where(variance > 1e-12 * square + 1e-28, variance, np.nan))
    measures: Floats = np.mean([100 * np.expm1(growth), sharpe], axis=-1)
    return measures


def bootstrap(returns: Floats, other: Floats | None, rate: float, seed: int) -> dict[str, Interval]:
    """95% intervals of the total return and the daily Sharpe ratio, or of those less `other`'s.

    Returns of shape (days, repeats) give the mean over the repeats. `rate` is the risk-free one of
    a day. The ends need 20 days.
    """
    times = _times_drawn(len(returns), seed)
    measures = _measures(returns, times, rate)
    if other is not None:
        measures -= _measures(other, times, rate)
    found = {}
    for name, values in zip(("total_return", "sharpe"), measures, strict=True):
        defined = values[1:][np.isfinite(values[1:])]
        enough = defined.size and len(returns) >= FEWEST_DAYS
        ends = np.quantile(defined, [LEVEL / 2, 1 - LEVEL / 2]) if enough else [math.nan] * 2
        found[name] = Interval(float(values[0]), *map(float, ends))
    return found


def intervals(run: HasTrack, *, seed: int = 0) -> dict[str, Interval]:
    """Give 95% intervals for a run's return and Sharpe ratio, by the stationary bootstrap.

    Args:
        run: A run or a track.
        seed: Of the draws.

    Returns:
        The `total_return` in percent and the daily `sharpe`, each with `value`, `low` and `high`.
        Under 20 days, `low` and `high` are NaN.
    """
    track = Track.of(run)
    return bootstrap(track.returns, None, daily_rate(track), seed)


def difference(run: HasTrack, other: HasTrack, *, seed: int = 0) -> dict[str, Interval]:
    """Give the same `intervals` for one run less another, both drawn on the same days.

    This takes both runs as fixed, so it often tells two repeats of one agent apart. To ask whether
    one strategy is better than another, use `compare`.

    Args:
        run: A run or a track.
        other: Another of the same days.
        seed: Of the draws.

    Returns:
        The difference in `total_return`, in percentage points, and in the daily `sharpe`.
    """
    a, b = Track.of(run), Track.of(other)
    if a.days != b.days:
        raise InputError(f"{a.labels} and {b.labels} cover other days. Compare one window.")
    return bootstrap(a.returns, b.returns, daily_rate(a), seed)


class LogLead(NamedTuple):
    """A lead in log points a window. Each end is a one-sided 95% bound, so together they hold 90%.

    Log points are 100 times the log of the ratio of two final net worths. They add up over days.
    """

    value: float
    low: float
    high: float
    error: float
    degrees: int  # of freedom of that standard error

    def excludes(self, effect: float) -> bool:
        """Whether a lead of this size, such as a paper's, lies outside the interval."""
        return not self.low - 1e-9 <= effect <= self.high + 1e-9

    def p_value(self, effect: float = 0) -> float:
        """One-sided, for a true lead of this size: it is under 0.05 where that is excluded."""
        from scipy.special import stdtr

        return float(stdtr(self.degrees, -abs(effect - self.value) / max(self.error, 1e-9)))


def log_lead(daily: Floats, moves: Floats) -> LogLead:
    """The sum of daily gaps in log points, along the first axis. `moves` are the market's own.

    The variance is the mean square of the slowest cosine waves in the series, which allows for
    gaps that last (Lazarus, Lewis, Stock and Watson, 2018). The part of the gaps that follows the
    market counts twice, since how much more one side held is itself partly chance: without that,
    an end covered as little as 86% against buy and hold.
    """
    from scipy.special import stdtrit

    days = len(daily)
    waves = max(2, int(0.4 * days ** (2 / 3)))
    angles = np.pi * np.outer(np.arange(1, waves + 1), np.arange(days) + 0.5) / days
    variance = ((np.sqrt(2) * np.cos(angles) @ daily) ** 2).mean(axis=0)
    variance += (daily * moves).sum(axis=0) ** 2 / np.maximum((moves**2).sum(axis=0), 1e-300)
    value, error = daily.sum(axis=0), np.sqrt(variance)
    half = stdtrit(waves, 1 - LEVEL) * error
    return LogLead(value, value - half, value + half, error, waves)


def lead_of(daily: Floats, moves: Floats) -> LogLead | None:
    """The `log_lead` of gaps with one for each calendar day. None if there are under 20."""
    return log_lead(daily, moves) if len(daily) >= FEWEST_DAYS else None


def holm(p_values: Sequence[float], tests: int = 0) -> list[float]:
    """P-values adjusted for there being several, or for `tests` if some are not shown."""
    order = np.argsort(p_values, stable=True)
    remaining = max(tests, len(order)) - np.arange(len(order))
    raised = np.maximum.accumulate(np.array(p_values)[order] * remaining)
    return np.minimum(raised, 1)[order.argsort()].tolist()
