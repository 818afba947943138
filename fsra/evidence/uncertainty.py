"""Intervals, and tests that allow for the number of strategies tried. See docs/statistics.md."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from fsra.errors import InputError
from fsra.run.metrics import NoNumber
from fsra.run.track import HasTrack, Track
from fsra.simulator.paths import Floats, compounded

RESAMPLES = 2000
LEVEL = 0.05
POWER = 0.8
FEWEST_DAYS = 20  # for a verdict or an interval
_NORMAL = NormalDist()
# Without skill, daily differences are uncorrelated. Longer blocks make SPA reject too often.
_TEST_BLOCK = 1


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        text = "{:z.2f} [{:z.2f}, {:z.2f}]".format(*self)
        return NoNumber("undefined") if math.isnan(self.value) else text


@lru_cache(maxsize=8)
def _resampled_days(days: int, count: int, seed: int) -> Any:
    from arch.bootstrap import StationaryBootstrap

    bootstrap = StationaryBootstrap(round(days ** (1 / 3)), np.arange(days), seed=seed)
    return np.array([sample[0] for sample, _ in bootstrap.bootstrap(count)]).T


def _sharpe(returns: Floats) -> Floats:
    spread = returns.std(axis=0)
    return returns.mean(axis=0) / np.where(spread > 1e-14, spread, np.nan)


_MEASURES: dict[str, Callable[[Floats], Floats]] = {"total_return": compounded, "sharpe": _sharpe}


def bootstrap(
    returns: Floats, other: Floats | None = None, resamples: int = RESAMPLES, seed: int = 0
) -> dict[str, Interval]:
    """95% intervals of the total return and the daily Sharpe ratio, or of those less `other`'s.

    Returns of shape (days, repeats) give the mean over the repeats.
    """

    def measured(measure: Callable[[Floats], Floats], days: Any) -> Floats:
        def mean(series: Floats) -> Any:
            return np.mean([measure(own[days]) for own in series.reshape(len(series), -1).T], 0)

        return mean(returns) - (0 if other is None else mean(other))

    found = {}
    for name, measure in _MEASURES.items():
        values = measured(measure, _resampled_days(len(returns), resamples, seed))
        defined = values[np.isfinite(values)]
        ends = np.quantile(defined, [LEVEL / 2, 1 - LEVEL / 2]) if defined.size else [math.nan] * 2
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


def _first_equal(series: Sequence[Floats]) -> list[int]:
    """For each series, the first that is the same. arch cannot test a difference of zero."""
    return [
        next(i for i, earlier in enumerate(series) if np.ptp(earlier - own) < 1e-12)
        for own in series
    ]


def spa(
    benchmark: Floats, returns: Sequence[Floats], *, resamples: int = RESAMPLES, seed: int = 0
) -> float:
    """Test whether any series has a higher mean return than a benchmark, by Hansen's SPA.

    This is no test of skill: holding less of a falling market passes it.

    Args:
        benchmark: Its daily returns.
        returns: Those of each challenger, in the same unit and on the same days.
        resamples: How many times the days are drawn again.
        seed: Of the draws.

    Returns:
        The consistent p-value. NaN if none differs from the benchmark, or with under three days.
    """
    from arch.bootstrap import SPA

    series = [benchmark, *returns]
    rivals = [series[i] for i in sorted({*_first_equal(series)} - {0})]
    if not rivals or len(benchmark) < 3:
        return math.nan
    losses = -np.column_stack(rivals)
    test = SPA(-benchmark, losses, _TEST_BLOCK, resamples, seed=seed)
    test.compute()
    return float(test.pvalues["consistent"])


def confidence_set(
    returns: Sequence[Floats], *, resamples: int = RESAMPLES, seed: int = 0
) -> list[float]:
    """Find the series that may have the highest mean return: the model confidence set.

    Args:
        returns: The daily returns of each, on the same days.
        resamples: How many times the days are drawn again.
        seed: Of the draws.

    Returns:
        A p-value for each. The 95% set has those of 0.05 and above.
    """
    from arch.bootstrap import MCS

    same = _first_equal(returns)
    distinct = sorted({*same})
    if len(distinct) < 2 or len(returns[0]) < 3:
        return [1.0] * len(returns)
    losses = -np.column_stack([returns[i] for i in distinct])
    test = MCS(losses, LEVEL, resamples, _TEST_BLOCK, seed=seed)
    test.compute()
    return [float(test.pvalues["Pvalue"][distinct.index(i)]) for i in same]


def holm(p_values: Sequence[float], tests: int = 0) -> list[float]:
    """P-values adjusted for there being several, or for `tests` if some are not shown."""
    order = np.argsort(p_values, stable=True)
    remaining = max(tests, len(order)) - np.arange(len(order))
    raised = np.maximum.accumulate(np.array(p_values)[order] * remaining)
    return np.minimum(raised, 1)[order.argsort()].tolist()


def deflated_sharpe(
    sharpe: float, days: int, trials: int, variance: float, skew: float = 0, kurtosis: float = 3
) -> float:
    """Say whether a Sharpe ratio is above the luckiest trial's (Bailey and López de Prado, 2014).

    Args:
        sharpe: The daily Sharpe ratio.
        days: The number of returns that it comes from.
        trials: The number of strategies that were tried.
        variance: That of the trials' daily Sharpe ratios.
        skew: That of the daily returns.
        kurtosis: The same. It is 3 for a normal distribution.

    Returns:
        The confidence, from 0 to 1.
    """
    luck = 0.0
    if trials > 1:
        high, higher = (_NORMAL.inv_cdf(1 - 1 / n) for n in (trials, trials * math.e))
        luck = math.sqrt(variance) * ((1 - np.euler_gamma) * high + np.euler_gamma * higher)
    spread = 1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2
    return _NORMAL.cdf((sharpe - luck) * math.sqrt((days - 1) / spread)) if spread > 0 else math.nan


def deflated_sharpes(
    returns: Sequence[Floats], trials: int | None = None, among: Sequence[Floats] | None = None
) -> list[float]:
    """For each series. The trials are the distinct ones, or those of `among`, or else more."""
    ratios = [float(_sharpe(series)) for series in returns]
    among = returns if among is None else among
    distinct = [float(_sharpe(among[i])) for i in {*_first_equal(among)}]
    tried = [ratio for ratio in distinct if math.isfinite(ratio)]
    # With one series, the variance is that of a Sharpe ratio without skill.
    variance = float(np.var(tried, ddof=1)) if len(tried) > 1 else 1 / len(returns[0])
    found = []
    for series, ratio in zip(returns, ratios, strict=True):
        scores = (series - series.mean()) / (series.std() or 1)
        shape = float(np.mean(scores**3)), float(np.mean(scores**4))
        found.append(
            deflated_sharpe(ratio, len(series), max(trials or 0, len(tried)), variance, *shape)
        )
    return found


def days_needed(
    edge: float, spread: float, level: float = LEVEL, power: float = POWER
) -> int | None:
    """Say how many days a one-sided test takes to find an edge. `plan` does it for a whole study.

    Args:
        edge: The mean daily gain.
        spread: Its daily standard deviation, in the same unit.
        level: The rate of false findings that is allowed.
        power: The chance of finding the edge.

    Returns:
        The number of days, or None if the edge is not above zero.
    """
    if not edge > 1e-12:
        return None
    return max(
        1, math.ceil(((_NORMAL.inv_cdf(1 - level) + _NORMAL.inv_cdf(power)) * spread / edge) ** 2)
    )
