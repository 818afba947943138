"""What a strategy that knows nothing would have earned, and whether a run's timing beats that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fsra.errors import InputError
from fsra.evidence.entrants import Judged, Repeats, entrants, with_runs
from fsra.evidence.reruns import edge, reordered, rerun_of, rule_paths, shuffled
from fsra.evidence.stand_in import p_value, scores
from fsra.evidence.wide import forward_p
from fsra.run.track import Floats, HasTrack, Track
from fsra.simulator import simulate_many
from fsra.simulator.paths import Paths, compounded, price_path, replay

__all__ = ["edge", "p_value", "reordered", "rule_paths", "shuffled"]  # released from here

CONSTANTS = np.arange(-10, 11) / 10
PLACEBOS = 1999
FEWER_PLACEBOS = 399  # for a function that is rerun, since it runs a day at a time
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


def constant_exposure(run: HasTrack) -> float:
    """What restoring the run's mean position every day would have earned, with its costs.

    Args:
        run: A run, or a track with the positions of one asset.

    Returns:
        The total return in percent.
    """
    own = Paths.of(run)
    steady = np.full(len(own.positions), own.positions.mean())
    return float(replay(own.prices, steady, run.track.costs, targets=True).total)


@dataclass(frozen=True)
class TimingTest:
    """Whether changes of position earned more than chance would.

    Args:
        edge: Timing less fees, in percentage points. Over several windows, it is their mean.
        p_value: The share of placebos that did as well.
        approximate: Whether the placebos are a stand-in's, and not the strategy's own.
        placebos: Each one's edge. A stand-in pays the run's fees, and its z is scaled to points.
    """

    edge: float
    p_value: float
    approximate: bool
    placebos: Floats = field(repr=False)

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
    windows: Sequence[Repeats], placebos: int | None, seed: int, rerun: bool | None, tests: int = 1
) -> TimingTest:
    """The timing test of one strategy. `tests` sets the default number of placebos."""
    rng = np.random.default_rng(seed)
    split = mean_split(windows)
    gain = split.timing + split.fees
    only, *more = (item for window in windows for item in window.items)
    again = None if more or rerun is False else rerun_of(only, functions=bool(rerun))
    count = placebos or placebos_for(tests)
    if again:
        if placebos is None and not windows[0].is_rule:
            count = max(FEWER_PLACEBOS, count // 5)
        edges = again(count, rng)
        return TimingTest(gain, float(p_value(np.array(gain), edges)), False, edges)
    panels = [window.panel for window in windows]
    found = scores(panels, count, rng)
    edges = gain + (found.placebos - found.z) * 100 * found.error / len(windows)
    p = np.maximum(p_value(found.z, found.placebos), forward_p(panels))
    return TimingTest(gain, float(p), True, edges)


def timing_test(
    run: Judged, placebos: int = PLACEBOS, *, seed: int = 0, rerun: bool | None = None
) -> TimingTest:
    """Test whether a strategy's changes of position earn more than chance would.

    One run of a built-in rule is run again on reordered moves, which is exact. All else gets the
    stand-in test, which calls neither the strategy nor a model.

    Args:
        run: A run, or a track with positions. Several of one strategy, from any repeats, windows
            and assets, are pooled into one test.
        placebos: How many to draw. The smallest possible p-value is 1 / (placebos + 1).
        seed: Of the draws.
        rerun: True also reruns a function of your own, if it decides the same twice and reacts
            to prices. False gives even a rule the stand-in test.

    Returns:
        The `p_value`, the `edge` in percentage points, and the `method` that was used.
    """
    check_count(placebos)
    entrant, *others = with_runs(entrants(run))
    if others:
        raise InputError("These runs are of several strategies. Use `judge`, or select one.")
    return pooled_timing(entrant.windows, placebos, seed, rerun)
