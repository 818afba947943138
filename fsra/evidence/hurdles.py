"""Second hurdles for timing, in two cases where the first test alone is too generous.

**Wide portfolios.** A stand-in reacts only to its own asset's moves. Its small error for a strategy
that ranks assets is the same for each of them, so it outgrows the noise. The forward test needs no
model of the strategy. It is blind to slow timing, which is why narrow portfolios do without it.

**Windows chosen with hindsight.** One that starts at a high must begin with a fall, and one that
ends at a low must end with one. Even a strategy that only buys slowly then seems to time it.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from fsra.evidence.stand_in import Panel, p_value, scores
from fsra.run.track import Floats

WIDEST = 3  # the most assets for which the stand-in test is used alone
Tail = Callable[[Floats, Floats], Floats]  # `p_value` or `two_sided`


def is_wide(panels: Sequence[Panel]) -> bool:
    return any(panel.positions.shape[-1] > WIDEST for panel in panels)


def _forward_gains(panel: Panel) -> Floats:
    """Positions less their past mean, times moves less the mean of those still to come."""
    positions, moves = panel.positions, panel.moves
    counts = np.arange(1, len(moves) + 1).reshape(-1, *[1] * (moves.ndim - 1))
    past = np.cumsum(positions, axis=0) / counts
    coming = (np.cumsum(moves[::-1], axis=0) / counts)[::-1]
    gains = np.zeros(moves.shape[:-1])
    gains[1:-1] = ((positions[1:-1] - past[:-2]) * (moves[1:-1] - coming[2:])).sum(axis=-1)
    return gains


def forward_gain(panels: Sequence[Panel]) -> tuple[Floats, Floats]:
    """The gain from timing that the forward test sees, and its standard error."""
    calendar = np.unique(np.concatenate([panel.days for panel in panels]))
    daily = np.zeros((len(calendar), *panels[0].moves.shape[1:-1]))
    for panel in panels:
        daily[np.searchsorted(calendar, panel.days)] += _forward_gains(panel)
    return daily.sum(axis=0), np.sqrt((daily**2).sum(axis=0))


def _forward_p(panels: Sequence[Panel], tail: Tail) -> Floats:
    from scipy.special import ndtr

    gain, error = forward_gain(panels)
    z = gain / np.where(error > 1e-12, error, np.inf)
    p: Floats = ndtr(-z) if tail is p_value else 2 * ndtr(-np.abs(z))
    return p


def _looks_chosen(panel: Panel) -> NDArray[np.bool_]:
    growth = np.log1p(panel.moves.mean(axis=-1))
    path = np.concatenate([np.zeros_like(growth[:1]), np.cumsum(growth, axis=0)])
    extremes = np.stack([path.argmin(axis=0), path.argmax(axis=0)])
    from_an_end = np.minimum(extremes, len(growth) - extremes).min(axis=0)
    trends = np.abs(path[-1]) > np.ptp(path, axis=0) / 2
    chosen: NDArray[np.bool_] = trends & (from_an_end <= round(len(growth) / 20))
    return chosen


def looks_chosen(panels: Sequence[Panel]) -> NDArray[np.bool_]:
    """Whether any window starts or ends at its high or low, and crosses over half of its range.

    "At" means within a twentieth of its days. A portfolio goes by its assets at equal weights.
    """
    return np.any([_looks_chosen(panel) for panel in panels], axis=0)


def _trimmed(panel: Panel) -> Panel:
    """Without the first and the last tenth of its days."""
    cut = round(len(panel.days) / 10)
    inner = slice(cut, len(panel.days) - cut)
    return Panel(panel.days[inner], panel.positions[inner], panel.moves[inner])


def hurdles_p(
    panels: Sequence[Panel], placebos: int, rng: np.random.Generator, tail: Tail = p_value
) -> Floats:
    """The largest p-value of the hurdles that apply, or 0. The first test's is raised to it."""
    p = _forward_p(panels, tail) if is_wide(panels) else np.zeros(())
    if (chosen := looks_chosen(panels)).any():
        inner = scores([*map(_trimmed, panels)], placebos, rng)
        p = np.maximum(p, chosen * tail(inner.z, inner.placebos))
    return p
