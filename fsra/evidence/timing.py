"""What a strategy that knows nothing would have earned, and whether a run's timing beats that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fsra.errors import InputError
from fsra.evidence.bounds import Bound, bound_of
from fsra.evidence.stand_in import PLACEBOS, hurdles_p, looks_chosen, p_value, rerun_edges, scores
from fsra.evidence.strategy_runs import Judged, Repeats, only_entrant
from fsra.run.track import Floats, HasTrack, Track
from fsra.simulator import simulate_many
from fsra.simulator.many import compounded, price_path

CONSTANTS = np.arange(-10, 11) / 10
MOST_PLACEBOS = 19_999


class Split(NamedTuple):
    """A total return in percentage points. The three parts add up to it."""

    exposure: float  # of the mean position, held throughout
    timing: float  # of the changes of position, before costs
    fees: float  # and whatever else the positions do not explain


def split_return(run: HasTrack) -> Split:
    """Say where a return came from.

    Args:
        run: A run, or a track with positions, of any number of assets.

    Returns:
        `exposure`, `timing` and `fees`, in percentage points that add up to the total return.
    """
    track = Track.of(run)
    exposure = float(compounded(track.moves @ track.held.mean(axis=0)))
    gross = float(compounded((track.held * track.moves).sum(axis=1)))
    return Split(exposure, gross - exposure, track.total_return - gross)


def mean_split(windows: Sequence[Repeats]) -> Split:
    """Over the repeats of each window, and then over the windows."""
    each = [np.mean([split_return(track) for track in own.tracks], axis=0) for own in windows]
    return Split(*np.mean(each, axis=0).tolist())


def constant_actions(run: HasTrack) -> dict[float, float]:
    """What giving one answer every day would have earned, in the run's window and with its costs.

    Args:
        run: A run, or a track with the prices of one asset.

    Returns:
        The total return in percent, for each action from -1 to 1 in tenths.
    """
    track = Track.of(run)
    prices = price_path(track)
    worth = simulate_many(prices, np.outer(CONSTANTS, np.ones(len(prices) - 1)), track.costs)
    totals = 100 * (worth[:, -1] / worth[:, 0] - 1)
    return dict(zip(CONSTANTS.tolist(), totals.tolist(), strict=True))


@dataclass(frozen=True)
class TimingTest:
    """Whether changes of position earned more than chance would.

    Args:
        edge: The points from timing before fees, as in `split_return`. Over several windows, it
            is their mean.
        p_value: The share of placebos that did as well, or the largest where there are more tests.
        approximate: Whether the placebos are a stand-in's, and not the strategy's own.
        placebos: Each one's edge. A stand-in's z is scaled to points.
        bound: The edge in points a year, and how large it may be. None under 20 days.
        trimmed: Whether it had to pass without the ends of its windows too, because one starts or
            ends at its high or low.
    """

    edge: float
    p_value: float
    approximate: bool
    placebos: Floats = field(repr=False)
    bound: Bound | None
    trimmed: bool

    @property
    def method(self) -> str:
        """Either "stand-in" or "rerun"."""
        return "stand-in" if self.approximate else "rerun"


def placebos_for(tests: int) -> int:
    """Enough placebos for a p-value to stay small once it is adjusted for this many tests."""
    return min(max(PLACEBOS, 100 * tests - 1), MOST_PLACEBOS)


def check_count(placebos: int | None, trials: int | None = None) -> None:
    for name, count in (("placebos", placebos), ("trials", trials)):
        if count is not None and count < 1:
            raise InputError(f"The number of {name} is {count}. Give 1 or more.")


def pooled_timing(
    windows: Sequence[Repeats], placebos: int, seed: int, rerun: bool = True
) -> TimingTest:
    """The timing test of one strategy."""
    gain = mean_split(windows).timing
    panels = [window.panel for window in windows]
    rng = np.random.default_rng(seed)
    found = scores(panels, placebos, rng)
    only, *more = (item for window in windows for item in window.items)
    reruns = rerun_edges(only, placebos, rng) if rerun and not more else None
    if reruns is None:
        edges = gain + (found.placebos - found.z) * 100 * found.error / len(windows)
        p = p_value(found.z, found.placebos)
    else:
        edges, p = reruns, p_value(np.array(gain), reruns)
    return TimingTest(
        edge=gain,
        p_value=float(np.maximum(p, hurdles_p(panels, placebos, rng))),
        approximate=reruns is None,
        placebos=edges,
        bound=bound_of(windows, found),
        trimmed=bool(looks_chosen(panels)),
    )


def timing_test(
    run: Judged, placebos: int = PLACEBOS, *, seed: int = 0, rerun: bool = True
) -> TimingTest:
    """Test whether a strategy's changes of position earn more than chance would, before fees.

    One run of a built-in rule is run again on reordered moves. All else gets the stand-in test,
    which calls neither the strategy nor a model.

    Args:
        run: A run, or a track with positions. Several of one strategy, from any repeats, windows
            and assets, are pooled into one test.
        placebos: How many to draw. The smallest possible p-value is 1 / (placebos + 1).
        seed: Of the draws.
        rerun: False gives even a rule the stand-in test.

    Returns:
        The `p_value`, the `edge` in percentage points, its `bound`, and the `method` that was used.
    """
    check_count(placebos)
    return pooled_timing(only_entrant(run).windows, placebos, seed, rerun)
