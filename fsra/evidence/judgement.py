"""Skill or luck: what is found of each strategy, over its repeats and windows.

Any strategy may show timing. A portfolio may also show selection, which is tested as alpha against
equal weights. A tilt to a sector or a style can earn a premium with no skill, so it must pass again
with the assets' common factors taken out. A rank among random portfolios would find skill far too
often, since real ones hold assets that move together.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from fsra.evidence.intervals import FEWEST_DAYS, LEVEL, daily_rate, holm
from fsra.evidence.strategy_runs import Record, Runs, StrategyRuns, by_strategy, with_runs
from fsra.evidence.timing import (
    Bound,
    Split,
    check_count,
    placebos_for,
    split_return,
    timing_records,
)
from fsra.market import Floats
from fsra.run import Track, metrics
from fsra.run.track import HasTrack
from fsra.simulator.many import compounded

FEWEST_ASSETS = 10  # among fewer, a common factor can go unseen
STEADY = 0.02  # a position whose standard deviation is below this hardly changes

RUINED = "ruined"
NEVER_DECIDED = "never decided"
NO_POSITIONS = "positions unknown"
EXPOSURE_ONLY = "exposure only"
TOO_SHORT = "too short to tell"
SKILL = "timing beats chance"
SELECTS = "selection beats chance"
TILTS = "alpha against equal weights"
NO_SKILL = "no evidence of skill"

_TESTED = (*Bound._fields, "timing_p", "approximate", "trimmed", "adjusted_p")


class PortfolioSplit(NamedTuple):
    """A total return in percentage points. The four parts add up to it."""

    market: float  # all the assets at equal weights, held at the portfolio's mean beta
    selection: float  # what its mean weights earn beyond that
    timing: float  # of the changes of weight, before costs
    fees: float


def split_portfolio(run: HasTrack) -> PortfolioSplit:
    """Say where a portfolio's return came from.

    Args:
        run: A run on a basket, or a track with several assets' prices and positions.

    Returns:
        `market`, `selection`, `timing` and `fees`, in percentage points that add up to its return.
    """
    track = Track.of(run)
    exposure, timing, fees = split_return(track)
    index = track.moves.mean(axis=1)
    beta = _beta(track.moves @ track.held.mean(axis=0), index)
    market = float(compounded(beta * index))
    return PortfolioSplit(market, exposure - market, timing, fees)


def _beta(returns: Floats, index: Floats) -> Floats:
    centred = index - index.mean(axis=0)
    spread = (centred**2).sum(axis=0)
    beta: Floats = (centred * returns).sum(axis=0) / np.where(spread > 0, spread, np.inf)
    return beta


def _own_moves(moves: Floats) -> Floats:
    """Each asset's moves, less its beta times those of the assets at equal weights."""
    index = moves.mean(axis=-1, keepdims=True)
    return moves - _beta(moves, index) * index


def hedged(positions: Floats, moves: Floats) -> Floats:
    """Each day's return, less what that day's beta earned. So timing the market is no selection."""
    returns: Floats = (positions * _own_moves(moves)).sum(axis=-1)
    return returns


def without_factors(positions: Floats, moves: Floats) -> tuple[Floats, Floats]:
    """Like `hedged`, less what the assets' other common factors earned too; and their number.

    A factor is a principal component of the assets' own moves that is larger than noise alone
    would give, by the law of Marchenko and Pastur. Sectors and styles show up so.
    """
    days, assets = len(moves), moves.shape[-1]
    own = _own_moves(moves)
    spread = np.maximum(own.std(axis=0), 1e-9)
    scaled = np.moveaxis(own / spread, 0, -2)
    centred = scaled - scaled.mean(axis=-2, keepdims=True)
    _, sizes, directions = np.linalg.svd(centred, full_matrices=False)
    # Taking out the index leaves one dimension fewer, which makes the others larger.
    is_factor = sizes**2 > (days**0.5 + assets**0.5) ** 2 * assets / (assets - 1)
    factors = directions * is_factor[..., None]
    rest = np.moveaxis(scaled - scaled @ factors.mT @ factors, -2, 0) * spread
    return (positions * rest).sum(axis=-1), is_factor.sum(axis=-1)


def alpha_t(returns: Floats, index: Floats) -> Floats:
    """The t of the intercept of daily returns on the index's. Days are the first axis.

    The error is HC3, which allows for weights that make some days riskier than others.
    """
    days = len(index)
    centred = index - index.mean(axis=0)
    spread = np.maximum((centred**2).sum(axis=0), 1e-300)
    beyond = returns - _beta(returns, index) * index
    alpha = beyond.mean(axis=0)
    leverage = 1 / days + centred**2 / spread
    influence = 1 / days - index.mean(axis=0) * centred / spread
    residuals = (beyond - alpha) / np.maximum(1 - leverage, 1e-9)
    error = np.sqrt(((influence * residuals) ** 2).sum(axis=0))
    t: Floats = alpha / np.where(error > 1e-10, error, np.inf)
    return t


def alpha_p(t: Floats, days: int) -> Floats:
    """The one-sided p-value of that t."""
    from scipy.special import stdtr

    p: Floats = stdtr(max(days - 2, 1), -t)
    return p


def either(timing_p: Floats | float, selection_p: Floats | float) -> Floats:
    """The p-value for skill of either kind. It allows for having looked twice."""
    p: Floats = np.minimum(1, 2 * np.minimum(timing_p, selection_p))
    return p


def _selection(strategy: StrategyRuns) -> Record:
    """A portfolio's own measures. Nothing unless each window has positions in several assets."""
    if not strategy.has_positions or any(track.held.shape[1] == 1 for track in strategy.tracks):
        return {}
    panels, by_day = strategy.panels, strategy.by_day
    # Windows that share a day count it once, with their mean.
    counts = by_day([np.ones(len(panel.days)) for panel in panels])
    index = by_day([panel.moves.mean(axis=1) for panel in panels]) / counts
    plain = [hedged(panel.positions, panel.moves) for panel in panels]
    rest, factors = zip(*(without_factors(p.positions, p.moves) for p in panels), strict=True)
    t = np.minimum(*(alpha_t(by_day(own) / counts, index) for own in (plain, rest)))
    market, selection, *_ = strategy.mean(split_portfolio)
    test = {"alpha_t": float(t), "selection_p": float(alpha_p(t, len(index)))}
    return {"market": market, "selection": selection, **test, "factors": int(max(factors))}


class Judgement(SimpleNamespace):
    """What is found of one strategy, as in its row of a `summary`. What is unknown is None.

    Returns, their parts and drawdowns are in percent, as means over repeats and windows.

    Attributes:
        strategy, variant, model, protocol: Its labels.
        source: "recorded", "recomputed" or "supplied".
        windows: Their number, counting each asset's apart.
        repeats: The most runs that it has in one window.
        days: The number of different days on which it had to decide.
        total_return: What it earned.
        window_spread, repeat_spread: The standard deviations of the windows' returns, and of the
            repeats' within a window.
        buy_and_hold_return: What that earned with the same costs.
        benchmark_return: What the user's own benchmark earned, and without one the same again.
        sharpe, annual_sharpe: Of all its runs' days together, beyond any risk-free rate.
        max_drawdown: The deepest fall from a peak within a window.
        undecided: The share of its decisions that could not be read.
        exposure, timing, fees: As from `split_return`.
        market, selection: A portfolio's, as from `split_portfolio`.
        alpha_t, selection_p: The t of a portfolio's alpha before fees, and its one-sided p-value.
            It is against equal weights, or against the common factors too if that gives less.
        factors: The most common factors that a window has, besides equal weights.
        edge, upper, upper_after_fees: As from `bound`.
        timing_p, approximate: As from `timing_test`.
        trimmed: Whether timing had to pass without the ends of its windows too, because one
            starts or ends at its high or low.
        adjusted_p: For skill of either kind, allowing for `tried` strategies.
        tried: The number that were tested, or the `trials` given if more.
        verdict: A few words, such as "no evidence of skill". docs/statistics.md lists them.
    """

    market = selection = alpha_t = selection_p = factors = None

    @property
    def shows_skill(self) -> bool:
        """Whether its timing or its selection beats chance."""
        return self.verdict in (SKILL, SELECTS)


def _has_timing(track: Track) -> bool:
    """Whether positions change by much, and by trading: prices alone move them too."""
    if len(track.held) == 1:
        return True
    growth = 1 + (track.held * track.moves).sum(axis=1, keepdims=True)
    drifted = track.held * (1 + track.moves) / np.where(growth > 0, growth, np.inf)
    traded = np.abs(track.held[1:] - drifted[:-1]).max() > 1e-6
    return bool(traded and track.held.std(axis=0).sum() >= STEADY)


def _undecided(tracks: Sequence[Track]) -> float:
    return sum(track.undecided for track in tracks) / sum(len(track.days) - 1 for track in tracks)


def _picks(track: Track) -> bool:
    """Whether it holds some of its assets more than others."""
    return bool(np.ptp(track.held, axis=1).mean() >= STEADY / track.held.shape[1])


def untestable(strategy: StrategyRuns) -> str:
    """The verdict of a strategy that has no timing or selection to test, and otherwise nothing."""
    tracks = strategy.tracks
    if _undecided(tracks) == 1:
        return NEVER_DECIDED
    if any(track.ruined_on for track in tracks):
        return RUINED
    if not strategy.has_positions:
        return NO_POSITIONS
    is_active = any(_has_timing(track) or _picks(track) for track in tracks)
    return "" if is_active and strategy.labels.strategy != "buy_and_hold" else EXPOSURE_ONLY


def _verdict(strategy: StrategyRuns, found: Record) -> str:
    if found["adjusted_p"] is None:
        return untestable(strategy)
    if strategy.days < FEWEST_DAYS:
        return TOO_SHORT
    if found["adjusted_p"] > LEVEL:
        return NO_SKILL
    if "selection" not in found:
        return SKILL
    raw = found["timing_p"], found["selection_p"]
    adjustment = found["adjusted_p"] / max(min(raw), 1e-300)
    timed, selected = (p * adjustment <= LEVEL + 1e-12 for p in raw)
    # Timing earns alpha too, so where both pass, the larger part names the skill.
    if timed and not (selected and found["selection"] > found["timing"]):
        return SKILL
    is_narrow = min(track.held.shape[1] for track in strategy.tracks) < FEWEST_ASSETS
    return TILTS if is_narrow and not any(map(_has_timing, strategy.tracks)) else SELECTS


def _benchmark_return(track: Track) -> float:
    return metrics.total_return(track.yardstick.prices(track.days))


def _measures(strategy: StrategyRuns) -> Record:
    """All that takes no test."""
    windows, tracks, labels = strategy.windows, strategy.tracks, strategy.labels
    means = [own.totals.mean() for own in windows]
    variances = [own.totals.var(ddof=1) for own in windows if len(own.items) > 1]
    held = [metrics.total_return(own.benchmark) for own in windows if own.benchmark is not None]
    buy_and_hold = fmean(held) if len(held) == len(windows) else None
    sharpe = metrics.sharpe(np.concatenate([own.returns - daily_rate(own) for own in tracks]))
    has_own = all(track.yardstick.benchmark for track in tracks)
    split = strategy.mean(split_return) if strategy.has_positions else [None] * 3
    return {
        **{key: getattr(labels, key) for key in ("strategy", "variant", "model", "protocol")},
        "source": tracks[0].source,
        "windows": len(windows),
        "repeats": max(len(own.items) for own in windows),
        "days": strategy.days,
        "total_return": fmean(means),
        "window_spread": float(np.std(means, ddof=1)) if len(means) > 1 else None,
        "repeat_spread": math.sqrt(fmean(variances)) if variances else None,
        "buy_and_hold_return": buy_and_hold,
        "benchmark_return": strategy.mean(_benchmark_return) if has_own else buy_and_hold,
        "sharpe": sharpe,
        "annual_sharpe": sharpe * math.sqrt(fmean(track.periods_per_year for track in tracks)),
        "max_drawdown": strategy.mean(lambda track: metrics.max_drawdown(track.worth)),
        "undecided": _undecided(tracks),
        **dict(zip(Split._fields, split, strict=True)),
    }


def judge_each(
    strategies: Sequence[StrategyRuns],
    placebos: int | None = None,
    trials: int | None = None,
    seed: int = 0,
    rerun: bool = True,
) -> dict[StrategyRuns, Judgement]:
    """The judgement of each strategy that has a run. The arguments are those of `judgements`."""
    check_count(placebos, trials)
    strategies = with_runs(strategies)
    blank: Record = dict.fromkeys(_TESTED)
    found = {own: _measures(own) | _selection(own) | blank for own in strategies}
    testable = [own for own in strategies if not untestable(own)]
    tried, raw = max(trials or 0, len(testable)), {}
    for own, test in timing_records(testable, placebos or placebos_for(tried), seed, rerun).items():
        found[own] |= test
        p = test["timing_p"]
        raw[own] = float(either(p, found[own]["selection_p"])) if "selection" in found[own] else p
    for own, p in zip(raw, holm([*raw.values()], tried), strict=True):
        found[own]["adjusted_p"] = p
    return {
        own: Judgement(**record, verdict=_verdict(own, record), tried=tried)
        for own, record in found.items()
    }


def judgements(
    runs: Runs,
    *,
    placebos: int | None = None,
    trials: int | None = None,
    seed: int = 0,
    rerun: bool = True,
) -> list[Judgement]:
    """Judge each strategy over all its repeats, windows and assets. This gives only the numbers.

    Args:
        runs: Runs or tracks. Those that are not recorded are left out.
        placebos: For each timing test. The default is 1,999, or more with many strategies.
        trials: The number of strategies that were tried, if more than those given.
        seed: Of all the draws.
        rerun: As in `timing_test`.

    Returns:
        A `Judgement` for each strategy and model that has a run, in the order given.
    """
    return [*judge_each(by_strategy(runs), placebos, trials, seed, rerun).values()]
