"""Evidence of timing that may be looked at every day: the wealth of a bettor against chance.

Without skill, no way of betting on a position's next move is expected to gain. So by Ville's
inequality, the bettor's wealth ever reaches 20 in at most one test in 20. That holds if
the clipped moves have one conditional mean, whatever it is.
"""

import numpy as np

from fsra.errors import InputError
from fsra.evidence.strategy_runs import Runs, only_strategy
from fsra.market import Floats, Market
from fsra.run.track import Track

ENOUGH = 20  # an e-value that shows skill at the 5% level
_CLIP = 3  # moves count for at most this many volatilities
_DRIFTS = np.linspace(-1, 1, 81)  # what the mean move may be, in volatilities a day
_TIMING_STAKES = np.array([[0.06], [0.12], [0.25]])  # correlations that are worth betting on
_DRIFT_STAKES = np.array([[-0.24], [-0.08], [0.08], [0.24]])
_FEWEST_MOVES, _MOST_MOVES = 10, 60  # that measure the volatility
_RICHEST = 1e30


def _leanings(positions: Floats) -> Floats:
    """How far each position is from the usual one, in its own spread, as known on its day.

    They are steered to add up to about zero, so that a drift in the price earns nothing.
    """
    found = np.zeros_like(positions)
    total, net, squares = positions[0], np.zeros_like(positions[0]), 0.05
    for day in range(1, len(positions)):
        gap = positions[day] - total / day - net / 20
        total, net, squares = total + positions[day], net + gap, squares + gap**2
        found[day] = gap / np.sqrt(squares / (day + 1))
    return found


def e_values(positions: Floats, moves: Floats, volatility: Floats | float) -> Floats:
    """The e-value after each day. Days are the first axis, and each series stands alone.

    Each day the bettor stakes on the move, in proportion to the position's distance from its past
    mean. The price's drift is unknown, so the bets are made for every drift, and the poorest
    counts. A tenth of the money bets against the drift itself, which makes the wrong ones rich.
    """
    cap = 0.99 / (_CLIP + np.abs(_DRIFTS))  # no bet can lose everything
    on_timing = on_drift = np.ones(())
    found = np.empty_like(positions)
    scaled = np.clip(moves / volatility, -_CLIP, _CLIP)
    for day, leaning in enumerate(_leanings(positions)):
        surprise = scaled[day][..., None, None] - _DRIFTS
        stakes = np.clip(leaning[..., None, None] * _TIMING_STAKES, -cap, cap)
        on_timing = np.minimum(on_timing * (1 + stakes * surprise), _RICHEST)
        on_drift = np.minimum(on_drift * (1 + _DRIFT_STAKES * surprise), _RICHEST)
        found[day] = (0.9 * on_timing.mean(axis=-2) + 0.1 * on_drift.mean(axis=-2)).min(axis=-1)
    return found


def _earlier_moves(track: Track, market: Market | None) -> Floats:
    """Each asset's last moves before the first decision."""
    if market is None:
        return track.moves[:0]
    prices = market.table[: market.index(track.days[0]) + 1][-_MOST_MOVES - 1 :]
    prices = prices[(prices > 0).all(axis=1)]
    return prices[1:] / prices[:-1] - 1


def e_value(run: Runs, *, market: Market | None = None) -> float:
    """Give the evidence of timing so far. It stays valid however often you look.

    The bets need a volatility that is fixed beforehand. It is that of up to 60 days before the
    first decision. Where fewer than ten are known, the first ten days measure it and make no bet.

    Args:
        run: A run, a track with positions, or the repeats of one strategy in one window.
        market: For a track, the data whose earlier days measure the volatility. A run has its own.

    Returns:
        The e-value, which starts at 1. From 20 on, timing beats chance at the 5% level, before
        fees. With k strategies, ask for 20 k. A portfolio gets the mean over its assets.
    """
    window, *others = only_strategy(run).windows
    if others:
        raise InputError("These runs cover several windows. An e-value is of one: select it.")
    _, positions, moves = window.panel
    earlier = _earlier_moves(window.first, market or getattr(window.items[0], "market", None))
    if len(earlier) < _FEWEST_MOVES:
        earlier, moves = np.split(moves, [_FEWEST_MOVES])
        positions = positions[_FEWEST_MOVES:]
    if not len(moves):
        return 1.0
    volatility = np.maximum(np.sqrt((earlier**2).mean(axis=0)), 1e-4)
    return float(e_values(positions, moves, volatility)[-1].mean())
