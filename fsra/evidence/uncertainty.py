"""Intervals, and tests that allow for the number of strategies tried. See docs/statistics.md."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from fsra.errors import InputError
from fsra.run import Run
from fsra.run.metrics import NoNumber
from fsra.simulator.paths import Floats, Paths, compounded

RESAMPLES = 2000
LEVEL = 0.05
POWER = 0.8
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
    """95% intervals of the total return and the daily Sharpe ratio, or of those less `other`'s."""
    found = {}
    for name, measure in _MEASURES.items():
        value, values = (
            measure(returns[days]) - (0 if other is None else measure(other[days]))
            for days in (slice(None), _resampled_days(len(returns), resamples, seed))
        )
        defined = values[np.isfinite(values)]
        ends = np.quantile(defined, [LEVEL / 2, 1 - LEVEL / 2]) if defined.size else [math.nan] * 2
        found[name] = Interval(float(value), *map(float, ends))
    return found


def intervals(run: Run, *, resamples: int = RESAMPLES, seed: int = 0) -> dict[str, Interval]:
    """Stationary-bootstrap intervals of a run's `total_return` and `sharpe`."""
    return bootstrap(Paths.of(run).returns, None, resamples, seed)


def difference(
    run: Run, other: Run, *, resamples: int = RESAMPLES, seed: int = 0
) -> dict[str, Interval]:
    """The same for one run less another. Both are resampled on the same days."""
    a, b = Paths.of(run), Paths.of(other)
    if [entry.day for entry in run.entries] != [entry.day for entry in other.entries]:
        raise InputError(f"{run.labels} and {other.labels} cover other days. Compare one window.")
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
    """Hansen's consistent p-value for: none has a higher mean daily return than the benchmark."""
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
    """Each series' p-value for being the best. The 95% set has those of 0.05 and above."""
    from arch.bootstrap import MCS

    same = _first_equal(returns)
    distinct = sorted({*same})
    if len(distinct) < 2 or len(returns[0]) < 3:
        return [1.0] * len(returns)
    losses = -np.column_stack([returns[i] for i in distinct])
    test = MCS(losses, LEVEL, resamples, _TEST_BLOCK, seed=seed)
    test.compute()
    return [float(test.pvalues["Pvalue"][distinct.index(i)]) for i in same]


def holm(p_values: Sequence[float]) -> list[float]:
    """P-values adjusted for there being several."""
    order = np.argsort(p_values, stable=True)
    raised = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(raised, 1)[order.argsort()].tolist()


def deflated_sharpe(
    sharpe: float, days: int, trials: int, variance: float, skew: float = 0, kurtosis: float = 3
) -> float:
    """The confidence that a daily Sharpe ratio is more than the best of `trials` would be by luck.

    `variance` is that of the trials' daily Sharpe ratios. From Bailey and López de Prado (2014).
    """
    luck = 0.0
    if trials > 1:
        high, higher = (_NORMAL.inv_cdf(1 - 1 / n) for n in (trials, trials * math.e))
        luck = math.sqrt(variance) * ((1 - np.euler_gamma) * high + np.euler_gamma * higher)
    spread = 1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2
    return _NORMAL.cdf((sharpe - luck) * math.sqrt((days - 1) / spread)) if spread > 0 else math.nan


def deflated_sharpes(returns: Sequence[Floats], trials: int | None = None) -> list[float]:
    """For each series. The trials are the distinct series, unless there were more."""
    ratios = [float(_sharpe(series)) for series in returns]
    tried = [ratios[i] for i in {*_first_equal(returns)} if math.isfinite(ratios[i])]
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
    """The days in which a one-sided test finds a mean daily `edge` that varies by `spread`."""
    if not edge > 1e-12:
        return None
    return max(
        1, math.ceil(((_NORMAL.inv_cdf(1 - level) + _NORMAL.inv_cdf(power)) * spread / edge) ** 2)
    )
