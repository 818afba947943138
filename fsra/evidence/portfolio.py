"""Where a portfolio's return came from, and whether its choice of assets beats chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fsra.evidence.entrants import Repeats
from fsra.evidence.placebos import split_return
from fsra.run.track import Floats, HasTrack, Track
from fsra.simulator.paths import compounded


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


def hedged(positions: Floats, moves: Floats) -> Floats:
    """Each day's return, less what that day's beta earned. So timing the market is no selection."""
    index = moves.mean(axis=-1, keepdims=True)
    returns: Floats = (positions * (moves - _beta(moves, index) * index)).sum(axis=-1)
    return returns


def alpha_t(returns: Floats, index: Floats) -> tuple[Floats, Floats]:
    """The intercept of daily returns on the index's, and its t. Days are the first axis.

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
    return alpha, alpha / np.where(error > 1e-10, error, np.inf)


def alpha_p(t: Floats, days: int) -> Floats:
    from scipy.special import stdtr

    p: Floats = stdtr(max(days - 2, 1), -t)
    return p


@dataclass(frozen=True)
class Selection:
    """Whether a portfolio earned more than its share of its own assets' common move.

    Args:
        split: The mean over its repeats and windows.
        alpha: In percent a day, before fees, against all its assets at equal weights.
        t: That alpha over its standard error.
        p_value: One-sided.
    """

    split: PortfolioSplit
    alpha: float
    t: float
    p_value: float


def selection_of(windows: Sequence[Repeats]) -> Selection | None:
    """None unless every window has the positions of several assets."""
    if not all(own.has_positions and own.first.held.shape[1] > 1 for own in windows):
        return None
    panels = [own.panel for own in windows]
    # Windows that share a day count it once, with their mean.
    _, places = np.unique(np.concatenate([panel.days for panel in panels]), return_inverse=True)

    def by_day(values: Sequence[Floats]) -> Floats:
        return np.bincount(places, np.concatenate(values)) / np.bincount(places)

    returns = by_day([hedged(panel.positions, panel.moves) for panel in panels])
    alpha, t = alpha_t(returns, by_day([panel.moves.mean(axis=1) for panel in panels]))
    splits = [np.mean([split_portfolio(track) for track in own.tracks], axis=0) for own in windows]
    split = PortfolioSplit(*np.mean(splits, axis=0).tolist())
    return Selection(split, 100 * float(alpha), float(t), float(alpha_p(t, len(returns))))


def either(timing_p: Floats | float, selection_p: Floats | float) -> Floats:
    """The p-value for skill of either kind. It allows for having looked twice."""
    p: Floats = np.minimum(1, 2 * np.minimum(timing_p, selection_p))
    return p
