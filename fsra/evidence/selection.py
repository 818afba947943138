"""Where a portfolio's return came from, and whether its choice of assets beats chance.

Selection is tested as alpha against equal weights. A tilt to a sector or a style can earn a premium
with no skill, so it must pass again with the assets' common factors taken out. A rank among random
portfolios would find skill far too often, since real ones hold assets that move together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fsra.evidence.strategy_runs import Repeats, by_day
from fsra.evidence.timing import split_return
from fsra.market import Floats
from fsra.run.track import HasTrack, Track
from fsra.simulator.many import compounded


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
    """The one-sided p-value of that t."""
    from scipy.special import stdtr

    p: Floats = stdtr(max(days - 2, 1), -t)
    return p


@dataclass(frozen=True)
class Selection:
    """Whether a portfolio earned more than its share of its own assets' common moves.

    Args:
        split: The mean over its repeats and windows.
        alpha: In percent a day, before fees, against all its assets at equal weights. If its t
            is smaller with their common factors taken out too, it is that alpha.
        t: That alpha over its standard error.
        p_value: One-sided.
        factors: The most common factors that a window has, besides equal weights.
    """

    split: PortfolioSplit
    alpha: float
    t: float
    p_value: float
    factors: int


def selection_of(windows: Sequence[Repeats]) -> Selection | None:
    """The test over all these windows. None unless each has the positions of several assets."""
    if not all(own.has_positions and own.first.held.shape[1] > 1 for own in windows):
        return None
    panels = [own.panel for own in windows]
    counts = by_day(windows, [np.ones(len(panel.days)) for panel in panels])
    # Windows that share a day count it once, with their mean.
    index = by_day(windows, [panel.moves.mean(axis=1) for panel in panels]) / counts
    plain = [hedged(panel.positions, panel.moves) for panel in panels]
    rest, factors = zip(*(without_factors(p.positions, p.moves) for p in panels), strict=True)
    fits = [alpha_t(by_day(windows, own) / counts, index) for own in (plain, rest)]
    alpha, t = min(fits, key=lambda fit: float(fit[1]))
    splits = [np.mean([split_portfolio(track) for track in own.tracks], axis=0) for own in windows]
    split = PortfolioSplit(*np.mean(splits, axis=0).tolist())
    return Selection(
        split, 100 * float(alpha), float(t), float(alpha_p(t, len(index))), int(max(factors))
    )


def either(timing_p: Floats | float, selection_p: Floats | float) -> Floats:
    """The p-value for skill of either kind. It allows for having looked twice."""
    p: Floats = np.minimum(1, 2 * np.minimum(timing_p, selection_p))
    return p
