"""How sure the returns of one window are. Exposure alone can earn every measure here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from fsra.evidence import uncertainty
from fsra.evidence.entrants import Entrant, Repeats
from fsra.evidence.placebos import constant_actions, constant_exposure
from fsra.evidence.uncertainty import LEVEL, Interval
from fsra.run import metrics
from fsra.run.metrics import Regression
from fsra.run.track import Floats
from fsra.simulator.paths import benchmark_of

_UNKNOWN = Interval(math.nan, math.nan, math.nan)


@dataclass(frozen=True)
class Standing:
    """One strategy's return among the others'. What needs an unknown benchmark is NaN."""

    total_return: Interval
    sharpe: Interval
    lead: Interval  # over its own benchmark
    line: Regression  # on its benchmark, with alpha in percent a year
    deflated_sharpe: float
    in_confidence_set: bool
    constant_exposure: float | None  # these two need the positions of just one asset
    constant_actions_better: int | None


def _benchmark_returns(window: Repeats) -> Floats | None:
    worth = benchmark_of(window.first)
    return None if worth is None else metrics.daily_returns(worth) / 100


def _standing(window: Repeats, deflated: float, among_best: bool, seed: int) -> Standing:
    own = uncertainty.bootstrap(window.returns, seed=seed)
    lead, line = _UNKNOWN, Regression(math.nan, math.nan, math.nan)
    if (held := _benchmark_returns(window)) is not None:
        lead = uncertainty.bootstrap(window.returns, held, seed=seed)["total_return"]
        line = metrics.regression(window.returns.mean(axis=1), held)
    steady = better = None
    if window.has_positions and window.first.held.shape[1] == 1:
        steady = fmean(map(constant_exposure, window.tracks))
        constants = constant_actions(window.first).values()
        better = sum(total > own["total_return"].value + 1e-9 for total in constants)
    return Standing(
        total_return=own["total_return"],
        sharpe=own["sharpe"],
        lead=lead,
        line=line._replace(alpha=100 * line.alpha * window.first.periods_per_year),
        deflated_sharpe=deflated,
        in_confidence_set=among_best,
        constant_exposure=steady,
        constant_actions_better=better,
    )


def standings(field: Sequence[Entrant], trials: int | None, seed: int) -> list[Standing]:
    """For strategies that share their only window."""
    windows = [entrant.windows[0] for entrant in field]
    returns = [window.returns.mean(axis=1) for window in windows]
    benchmarks = [held for held in map(_benchmark_returns, windows) if held is not None]
    best = uncertainty.confidence_set([*returns, *benchmarks], seed=seed)
    tried = [own for own, entrant in zip(returns, field, strict=True) if not entrant.is_benchmark]
    deflated = uncertainty.deflated_sharpes(returns, trials, among=tried)
    return [
        _standing(window, confidence, p >= LEVEL, seed)
        for window, confidence, p in zip(windows, deflated, best, strict=False)
    ]


def spa_p_value(field: Sequence[Entrant], seed: int) -> float:
    """For: no challenger has a higher mean return than its own benchmark. NaN if there is none."""
    windows = [entrant.windows[0] for entrant in field if not entrant.is_benchmark]
    gaps = [
        window.returns.mean(axis=1) - held
        for window in windows
        if (held := _benchmark_returns(window)) is not None
    ]
    return uncertainty.spa(np.zeros_like(gaps[0]), gaps, seed=seed) if gaps else math.nan
