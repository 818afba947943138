"""Whether a lead on given days is more than the randomness of the strategies themselves."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fsra.evidence.stand_in import two_sided
from fsra.evidence.uncertainty import LEVEL
from fsra.run.track import Floats


class Lead(NamedTuple):
    """A mean lead in points, with its 95% interval. Too few repeats leave that unbounded."""

    value: float
    low: float
    high: float
    p_value: float


def _reassigned(
    ours: Floats, theirs: Floats, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """One window's lead under `count` reassignments, and how much of a true lead each keeps."""
    if min(len(ours), len(theirs)) == 1:  # a rule has no repeats, so the gaps change sign instead
        gaps = ours - theirs
        signs = rng.choice([-1.0, 1.0], (count, len(gaps)))
        return signs @ gaps / len(gaps), signs.mean(axis=1)
    weights = np.repeat([1 / len(ours), -1 / len(theirs)], [len(ours), len(theirs)])
    dealt = rng.permuted(np.tile(weights, (count, 1)), axis=1)
    return dealt @ np.concatenate([ours, theirs]), dealt[:, : len(ours)].sum(axis=1)


def lead_test(
    windows: Sequence[tuple[Floats, Floats]], placebos: int, rng: np.random.Generator
) -> Lead:
    """Permute the repeats' total returns between two sides, within each window.

    A side with one return is taken to have no randomness. The interval holds every lead that the
    same test would not reject.
    """
    lead = np.mean([ours.mean() - theirs.mean() for ours, theirs in windows])
    others, kept = np.mean([_reassigned(*window, placebos, rng) for window in windows], axis=0)
    changed = kept < 1 - 1e-9
    ties_at = np.sort((lead - others[changed]) / (1 - kept[changed]))
    beyond = math.floor(LEVEL / 2 * (placebos + 1)) - 1 - int((~changed).sum())
    low, high = (ties_at[beyond], ties_at[-1 - beyond]) if beyond >= 0 else (-math.inf, math.inf)
    return Lead(float(lead), float(low), float(high), float(two_sided(np.array(lead), others)))
