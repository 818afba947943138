"""How large an edge from timing a result rules out."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fsra.errors import InputError
from fsra.evidence.intervals import FEWEST_DAYS, LEVEL
from fsra.evidence.stand_in import (
    PLACEBOS,
    Panel,
    Scores,
    forward_gain,
    is_wide,
    looks_chosen,
    scores,
)
from fsra.evidence.strategy_runs import Judged, Repeats, days_covered, only_entrant
from fsra.run.track import Floats

FEWEST_PLACEBOS = 19  # with fewer, none marks the lowest 5%
_FEWEST_ERRORS = 1.3  # from edge to bound, as a stand-in can mistake real skill for a reaction


class Bound(NamedTuple):
    """What timing earned and may be worth, in percentage points a year, not compounded.

    Args:
        edge: What it earned before fees.
        upper: An edge above this is ruled out, with 95% confidence.
        upper_after_fees: The same, less the fees that were paid.
    """

    edge: float
    upper: float
    upper_after_fees: float

    def __str__(self) -> str:
        return (
            f"An edge above {self.upper:z,.0f} points a year is ruled out, or above "
            f"{self.upper_after_fees:z,.0f} after fees, with 95% confidence."
        )


def highest_gain(panels: Sequence[Panel], found: Scores) -> Floats:
    """The largest total gain from timing that the stand-in test would not reject as too large.

    Its placebos carry the bias of positions that react to prices, which a normal bound misses.
    """
    lowest = np.sort(found.placebos)[..., int(LEVEL * (found.placebos.shape[-1] + 1)) - 1]
    highest = found.error * (found.z - np.minimum(lowest, -_FEWEST_ERRORS))
    # Hindsight alone can make timing seem to lose, so such a window never rules out no edge.
    highest = np.where(looks_chosen(panels), np.maximum(highest, 0), highest)
    if is_wide(panels):
        gain, error = forward_gain(panels)
        highest = np.maximum(highest, gain + NormalDist().inv_cdf(1 - LEVEL) * error)
    return highest


def bound_of(windows: Sequence[Repeats], found: Scores) -> Bound | None:
    """From the scores of these windows. None if there are too few days or placebos."""
    if days_covered(windows) < FEWEST_DAYS or len(found.placebos) < FEWEST_PLACEBOS:
        return None
    panels = [window.panel for window in windows]
    years = sum(len(own.returns) / own.first.periods_per_year for own in windows)
    gross = sum((panel.positions * panel.moves).sum() for panel in panels)
    fees = gross - sum(own.returns.mean(axis=1).sum() for own in windows)
    highest = highest_gain(panels, found)
    gains = found.z * found.error, highest, highest - fees
    return Bound(*(float(100 * gain / years) for gain in gains))


def bound(runs: Judged, *, seed: int = 0) -> Bound:
    """Say how large an edge from timing is ruled out.

    The edge is what changes of position earn beyond the mean position of their window.

    Args:
        runs: A run, or a track with positions. Several of one strategy, from any repeats, windows
            and assets, are pooled, as if each window had the same capital.
        seed: Of the draws.

    Returns:
        The `edge` before fees, and its one-sided 95% bounds `upper` and `upper_after_fees`. All are
        in percentage points a year.
    """
    entrant = only_entrant(runs)
    if any(track.ruined_on for track in entrant.tracks):
        raise InputError(f"{entrant.labels.spec} was ruined, so it has no edge to bound.")
    panels = [window.panel for window in entrant.windows]
    found = bound_of(entrant.windows, scores(panels, PLACEBOS, np.random.default_rng(seed)))
    if found is None:
        days = days_covered(entrant.windows)
        raise InputError(f"A bound needs {FEWEST_DAYS} days, and there are {days}. Give more.")
    return found
