"""A second hurdle for the timing of wide portfolios, on which the stand-in test is too generous.

A stand-in reacts only to its own asset's moves. Its small error for a strategy that ranks assets
is the same for each of them, so it outgrows the noise. This test needs no model of the strategy.
It is blind to slow timing, which is why narrow portfolios do without it.
"""

from collections.abc import Sequence

import numpy as np

from fsra.evidence.stand_in import Panel
from fsra.run.track import Floats

WIDEST = 3  # the most assets for which the stand-in test is used alone


def _gains(panel: Panel) -> Floats:
    """Positions less their past mean, times moves less the mean of those still to come."""
    positions, moves = panel.positions, panel.moves
    counts = np.arange(1, len(moves) + 1).reshape(-1, *[1] * (moves.ndim - 1))
    past = np.cumsum(positions, axis=0) / counts
    coming = (np.cumsum(moves[::-1], axis=0) / counts)[::-1]
    gains = np.zeros(moves.shape[:-1])
    gains[1:-1] = ((positions[1:-1] - past[:-2]) * (moves[1:-1] - coming[2:])).sum(axis=-1)
    return gains


def forward_p(panels: Sequence[Panel], two_sided: bool = False) -> Floats:
    """The p-value of that test. It is 0 if no panel is wide, so take the larger of the two."""
    from scipy.special import ndtr

    if all(panel.positions.shape[-1] <= WIDEST for panel in panels):
        return np.zeros(())
    calendar = np.unique(np.concatenate([panel.days for panel in panels]))
    daily = np.zeros((len(calendar), *panels[0].moves.shape[1:-1]))
    for panel in panels:
        daily[np.searchsorted(calendar, panel.days)] += _gains(panel)
    error = np.sqrt((daily**2).sum(axis=0))
    z = daily.sum(axis=0) / np.where(error > 1e-12, error, np.inf)
    p: Floats = 2 * ndtr(-np.abs(z)) if two_sided else ndtr(-z)
    return p
