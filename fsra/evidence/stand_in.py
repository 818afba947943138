"""The stand-in test: learn how positions react to prices, and run that stand-in on other moves.

It is the usual bootstrap for a predictive regression. docs/statistics.md has the steps.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fsra.baselines.rules import DEFINITIONS, Rule
from fsra.baselines.signals import rule_actions
from fsra.market.indicators import MACD_HISTORY
from fsra.protocol import Costs
from fsra.run import Run
from fsra.run.track import Floats, HasTrack
from fsra.simulator.many import Paths, replay

Days = NDArray[np.intp]
SPANS = (1, 5, 20)  # a position may react to the sum of this many moves, and to all so far
PLACEBOS = 1999
_AT_ONCE = 400_000  # numbers in one array


class Panel(NamedTuple):
    """Series that cover the same N days. Axes between the first and the last are tested apart."""

    days: Days  # any numbers that name calendar days, in order
    positions: Floats  # (N, ..., series)
    moves: Floats  # the same shape: the return that each position then met


class Scores(NamedTuple):
    z: Floats  # the gain from timing, over its standard error
    error: Floats  # that standard error, as a share of net worth summed over the series
    placebos: Floats  # each one's z, on a last axis


def _centred(values: Floats) -> Floats:
    return values - values.mean(axis=0)


def _earlier_sums(moves: Floats) -> list[Floats]:
    """For each day, the sums of the moves before it: over each of SPANS, and over them all."""
    so_far = np.zeros_like(moves)
    np.cumsum(moves[:-1], axis=0, out=so_far[1:])
    sums = []
    for span in SPANS:
        recent = so_far.copy()
        recent[span:] -= so_far[:-span]
        sums.append(recent)
    return [*sums, so_far]


class StandIn(NamedTuple):
    """An equation for each series: today's position from yesterday's and from earlier moves."""

    first: Floats  # the position on the first day
    inertia: Floats  # the weight of yesterday's position
    reactions: Floats  # the weight of each of the earlier sums
    rest: Floats  # each day's residual, with the constant
    moves: Floats  # less their mean

    @classmethod
    def fitted(cls, panel: Panel) -> "StandIn":
        positions, moves = panel.positions, _centred(panel.moves)
        earlier = [sums[1:] for sums in _earlier_sums(moves)]
        causes = np.stack([np.ones_like(positions[1:]), positions[:-1], *earlier], axis=-1)
        by_series = np.moveaxis(causes, 0, -2)
        effects = np.moveaxis(positions[1:], 0, -1)[..., None]
        weights = (np.linalg.pinv(by_series, 1e-10) @ effects)[..., 0]
        constant, inertia, *reactions = np.moveaxis(weights, -1, 0)
        residuals = np.zeros_like(positions)
        residuals[1:] = positions[1:] - (causes * weights).sum(axis=-1)
        return cls(
            first=positions[0],
            inertia=np.clip(inertia, -1, 1),
            reactions=np.array(reactions),
            rest=constant + residuals,
            moves=moves,
        )

    def gains(self, move_days: Days, residual_days: Days) -> Floats:
        """The daily gains from timing when it is run on drawn days, of shape (N, placebos)."""
        moves, positions = self.moves[move_days], self.rest[residual_days]
        for reaction, sums in zip(self.reactions, _earlier_sums(moves), strict=True):
            positions += reaction * sums
        positions[0] = self.first
        for day in range(1, len(positions)):
            positions[day] += self.inertia * positions[day - 1]
        return _gains(positions, moves)


def _gains(positions: Floats, moves: Floats) -> Floats:
    gains: Floats = (_centred(positions) * _centred(moves)).sum(axis=-1)
    return gains


def _pooled(gains: Sequence[Floats], places: Sequence[Days], days: int) -> tuple[Floats, Floats]:
    """z and its error. A day's gains are added before squaring, as assets move together."""
    daily = np.zeros((days, *gains[0].shape[1:]))
    for own, place in zip(gains, places, strict=True):
        daily[place] += own
    error = np.sqrt((daily**2).sum(axis=0))
    return daily.sum(axis=0) / np.where(error > 1e-12, error, np.inf), error


def _stretches(places: Sequence[Days], days: int) -> list[Days]:
    """The calendar's days, in sets on which the same panels are active."""
    active = np.zeros((days, len(places)), dtype=bool)
    for column, place in enumerate(places):
        active[place, column] = True
    kinds = np.unique(active, axis=0, return_inverse=True)[1].ravel()
    return [np.flatnonzero(kinds == kind) for kind in range(kinds.max() + 1)]


def _drawn(
    stretches: Sequence[Days], barred: Sequence[int], count: int, rng: np.random.Generator
) -> Days:
    """For each day, `count` days of its stretch. Barred ones are a last resort."""
    drawn = np.empty((sum(map(len, stretches)), count), dtype=np.intp)
    for stretch in stretches:
        allowed = np.setdiff1d(stretch, barred)
        drawn[stretch] = rng.choice(allowed if allowed.size else stretch, (len(stretch), count))
    return drawn


def scores(panels: Sequence[Panel], placebos: int, rng: np.random.Generator) -> Scores:
    """The timing of all the series together, beside that of their stand-ins.

    Every series draws the same days, so placebos move together as the real ones do.
    """
    calendar = np.unique(np.concatenate([panel.days for panel in panels]))
    places = [np.searchsorted(calendar, panel.days) for panel in panels]
    stretches = _stretches(places, len(calendar))
    without_residual = [place[0] for place in places]
    stand_ins = [StandIn.fitted(panel) for panel in panels]

    def batch(count: int) -> Floats:
        move_days = _drawn(stretches, [], count, rng)
        residual_days = _drawn(stretches, without_residual, count, rng)
        gains = []
        for stand_in, place in zip(stand_ins, places, strict=True):
            row = np.zeros(len(calendar), dtype=np.intp)
            row[place] = np.arange(len(place))
            gains.append(stand_in.gains(row[move_days[place]], row[residual_days[place]]))
        return _pooled(gains, places, len(calendar))[0]

    step = max(1, _AT_ONCE // max(panel.positions.size for panel in panels))
    others = np.concatenate([batch(min(step, placebos - n)) for n in range(0, placebos, step)])
    real = [_gains(panel.positions, panel.moves) for panel in panels]
    z, error = _pooled(real, places, len(calendar))
    # Two degrees of freedom are held back. Without that, 20 days give up to 8% of false findings.
    caution = math.sqrt(len(calendar) / max(len(calendar) - 2, 1))
    return Scores(z / caution, error * caution, np.moveaxis(others, 0, -1))


def p_value(observed: Floats, placebos: Floats) -> Floats:
    """The share of placebos, along the last axis, that do as well. The run counts as one."""
    as_good = placebos >= np.expand_dims(observed, -1) - 1e-9
    return (1 + as_good.sum(axis=-1)) / (1 + placebos.shape[-1])


def two_sided(observed: Floats, placebos: Floats) -> Floats:
    """Twice the smaller tail, since the placebos need not centre on zero."""
    return np.minimum(1, 2 * np.minimum(p_value(observed, placebos), p_value(-observed, -placebos)))


_PATHS_AT_ONCE = 1_000_000  # numbers in one array


def edge(paths: Paths) -> Floats:
    """The statistic of a rerun: the points from timing, before fees."""
    return paths.before_fees - paths.exposure


def reordered(prices: Floats, first: int, count: int, rng: np.random.Generator) -> Floats:
    """On a new last axis, `count` copies of the prices with the moves after `first` reordered."""
    copies = np.repeat(prices[..., None], count, axis=-1)
    ratios = rng.permuted(copies[first + 1 :] / copies[first:-1], axis=0)
    copies[first + 1 :] = copies[first] * np.cumprod(ratios, axis=0)
    return copies


def rule_paths(rule: Rule, prices: Floats, first: int, costs: Costs) -> Paths:
    return replay(prices[first:], rule_actions(rule, prices[:-1], first), costs, rule.long_short)


def rerun_edges(run: HasTrack, count: int, rng: np.random.Generator) -> Floats | None:
    """The edges of `count` reruns. None unless it is a rule, for which the test is exact."""
    if not (isinstance(run, Run) and run.market and isinstance(run.strategy, Rule)):
        return None
    market, rule = run.market, run.strategy
    if rule.indicators_from:  # they would stay in their order while the moves change theirs
        return None
    start = market.index(run.entries[0].day)
    read = DEFINITIONS[rule.name].days_read(rule.parameters) if rule.parameters else 0
    past = [price for price in market.prices[max(0, start - read) : start] if price > 0]
    prices = np.array([*past, *run.prices])
    step = max(1, _PATHS_AT_ONCE // (len(run.prices) + MACD_HISTORY))

    def batch(size: int) -> Floats:
        others = reordered(prices, len(past), size, rng)
        return edge(rule_paths(rule, others, len(past), run.costs))

    return np.concatenate([batch(min(step, count - done)) for done in range(0, count, step)])


# Second hurdles for timing, in two cases where the first test alone is too generous.
#
# **Wide portfolios.** A stand-in reacts only to its own asset's moves. Its small error for a
# strategy that ranks assets is the same for each of them, so it outgrows the noise. The forward
# test needs no model of the strategy. It is blind to slow timing, which is why narrow portfolios do
# without it.
#
# **Windows chosen with hindsight.** One that starts at a high must begin with a fall, and one that
# ends at a low must end with one. Even a strategy that only buys slowly then seems to time it.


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
