"""Intervals, and the adjustment for the number of strategies tried."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fsra.errors import InputError
from fsra.run.metrics import NoNumber
from fsra.run.track import HasTrack, Track
from fsra.simulator.many import Floats, compounded

RESAMPLES = 2000
LEVEL = 0.05
FEWEST_DAYS = 20  # for a verdict or an interval


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if math.isnan(self.value):
            return NoNumber("undefined")
        ends = "" if math.isnan(self.low) else f" [{self.low:z.2f}, {self.high:z.2f}]"
        return f"{self.value:z.2f}{ends}"


@lru_cache(maxsize=8)
def _resampled_days(days: int, count: int, seed: int) -> Any:
    """The stationary bootstrap: runs of days that start anywhere, and last ∛N days on average."""
    rng, order = np.random.default_rng(seed), np.arange(days)
    drawn = np.empty((days, count), dtype=np.intp)
    for sample in drawn.T:
        starts, restarts = rng.integers(days, size=days), rng.random(days)
        began = np.maximum.accumulate(order * (restarts <= 1 / round(days ** (1 / 3))))
        sample[:] = (starts[began] + order - began) % days
    return drawn


def _sharpe(returns: Floats) -> Floats:
    spread = returns.std(axis=0)
    return returns.mean(axis=0) / np.where(spread > 1e-14, spread, np.nan)


_MEASURES: dict[str, Callable[[Floats], Floats]] = {"total_return": compounded, "sharpe": _sharpe}


def bootstrap(
    returns: Floats, other: Floats | None = None, resamples: int = RESAMPLES, seed: int = 0
) -> dict[str, Interval]:
    """95% intervals of the total return and the daily Sharpe ratio, or of those less `other`'s.

    Returns of shape (days, repeats) give the mean over the repeats. The ends need 20 days.
    """

    def measured(measure: Callable[[Floats], Floats], days: Any) -> Floats:
        def mean(series: Floats) -> Any:
            return np.mean([measure(own[days]) for own in series.reshape(len(series), -1).T], 0)

        return mean(returns) - (0 if other is None else mean(other))

    found = {}
    for name, measure in _MEASURES.items():
        values = measured(measure, _resampled_days(len(returns), resamples, seed))
        defined = values[np.isfinite(values)]
        enough = defined.size and len(returns) >= FEWEST_DAYS
        ends = np.quantile(defined, [LEVEL / 2, 1 - LEVEL / 2]) if enough else [math.nan] * 2
        found[name] = Interval(float(measured(measure, slice(None))), *map(float, ends))
    return found


def intervals(run: HasTrack, *, resamples: int = RESAMPLES, seed: int = 0) -> dict[str, Interval]:
    """Give 95% intervals for a run's return and Sharpe ratio, by the stationary bootstrap.

    Args:
        run: A run or a track.
        resamples: How many times its days are drawn again.
        seed: Of the draws.

    Returns:
        The `total_return` in percent and the daily `sharpe`, each with `value`, `low` and `high`.
        Under 20 days, `low` and `high` are NaN.
    """
    return bootstrap(Track.of(run).returns, None, resamples, seed)


def difference(
    run: HasTrack, other: HasTrack, *, resamples: int = RESAMPLES, seed: int = 0
) -> dict[str, Interval]:
    """Give the same `intervals` for one run less another, both drawn on the same days.

    This takes both runs as fixed, so it often tells two repeats of one agent apart. To ask whether
    one strategy is better than another, use `compare`.

    Args:
        run: A run or a track.
        other: Another of the same days.
        resamples: How many times the days are drawn again.
        seed: Of the draws.

    Returns:
        The difference in `total_return`, in percentage points, and in the daily `sharpe`.
    """
    a, b = Track.of(run), Track.of(other)
    if a.days != b.days:
        raise InputError(f"{a.labels} and {b.labels} cover other days. Compare one window.")
    return bootstrap(a.returns, b.returns, resamples, seed)


def holm(p_values: Sequence[float], tests: int = 0) -> list[float]:
    """P-values adjusted for there being several, or for `tests` if some are not shown."""
    order = np.argsort(p_values, stable=True)
    remaining = max(tests, len(order)) - np.arange(len(order))
    raised = np.maximum.accumulate(np.array(p_values)[order] * remaining)
    return np.minimum(raised, 1)[order.argsort()].tolist()
