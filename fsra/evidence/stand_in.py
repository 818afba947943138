"""The stand-in test: learn how positions react to prices, and run that stand-in on other moves.

It is the usual bootstrap for a predictive regression, and assumes that days are independent. For
N days, let w be the position, and e the move that follows less the mean move.

1. Each day's gain is s = (w - mean w) x e, and z = sum(s) / sqrt(sum(s²)).
2. Least squares fits w to a constant, yesterday's w, and the sums of the last 1, 5, 20 and all
   earlier e. That equation is the stand-in.
3. A placebo draws moves and residuals with replacement, runs the equation from the real first
   position, and computes z again.
4. The p-value is the share of placebos whose z is at least sqrt((N - 2) / N) times the real one.

With several assets or windows, each series gets its own equation, all draw the same days, and a
calendar day's gains are added before squaring. So three coins that move together are not three
tests. Two cases need a second hurdle: see `hurdles_p`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fsra.evidence.intervals import LEVEL
from fsra.market import Floats

PLACEBOS = 1999
SPANS = (1, 5, 20)  # a position may react to the sum of this many moves, and to all so far
WIDEST = 3  # the most assets for which the stand-in test is used alone
_FEWEST_ERRORS = 1.3  # from edge to bound, as a stand-in can mistake real skill for a reaction
_DRAWN_AT_ONCE = 400_000  # moves; another number would give other placebos for the same seed
_RUN_AT_ONCE = 2_000_000  # positions
_BLOCK, _RUN_A_DAY = 16, 4_000  # days, and positions on each, that fit a processor's cache

Days = NDArray[np.intp]
Tail = Callable[[Floats, Floats], Floats]  # `p_value` or `two_sided`


class Panel(NamedTuple):
    """Series that cover the same N days. Axes between the first and the last are tested apart.

    Where such an axis has length 1 in `moves`, all its strategies met the same moves.
    """

    days: Days  # any numbers that name calendar days, in order
    positions: Floats  # (N, ..., series)
    moves: Floats  # (N, ..., series): the return that each position then met


class Scores(NamedTuple):
    """What the test measures, for the real positions and for the placebos."""

    z: Floats  # the gain from timing, over its standard error
    error: Floats  # that standard error, as a share of net worth summed over the series
    placebos: Floats  # each one's z, on a last axis

    @property
    def p_value(self) -> Floats:
        """One-sided, before any second hurdle."""
        return p_value(self.z, self.placebos)


def _centred(values: Floats) -> Floats:
    return values - values.mean(axis=0)


def _gains(positions: Floats, moves: Floats) -> Floats:
    """Each day's product of centred positions and moves, summed over the series."""
    gains: Floats = np.einsum("...s,...s->...", positions, moves)
    return gains


def _lagged(days: int) -> Days:
    """For each day, its own number and those of SPANS days before it, from 0 on."""
    return np.maximum(np.arange(days)[:, None] - [0, *SPANS], 0)


class StandIn(NamedTuple):
    """An equation for each series: today's position from yesterday's and from earlier moves."""

    first: Floats  # the position on the first day
    inertia: Floats  # the weight of yesterday's position, from -1 to 1
    reactions: Floats  # the weights of the moves' running sum: today's, and that SPANS days ago
    rest: Floats  # each day's residual, with the constant
    moves: Floats  # less their mean

    @classmethod
    def fitted(cls, panel: Panel) -> "StandIn":
        """The least-squares equations of a panel's series."""
        positions, moves = panel.positions, _centred(panel.moves)
        so_far = np.cumsum(moves, axis=0) - moves
        days = np.arange(1, len(moves))
        recent = [so_far[1:] - so_far[np.maximum(days - span, 0)] for span in SPANS]
        causes = np.stack(np.broadcast_arrays(1.0, positions[:-1], *recent, so_far[1:]), axis=-1)
        effects = np.moveaxis(positions[1:], 0, -1)[..., None]
        weights = (np.linalg.pinv(np.moveaxis(causes, 0, -2), 1e-10) @ effects)[..., 0]
        constant, inertia, *of_recent, of_all = np.moveaxis(weights, -1, 0)
        residuals = np.zeros_like(positions)
        residuals[1:] = positions[1:] - (causes * weights).sum(axis=-1)
        reactions = np.array([of_all + sum(of_recent), *np.negative(of_recent)])
        return cls(positions[0], np.clip(inertia, -1, 1), reactions, constant + residuals, moves)

    def gains(self, move_days: Days, residual_days: Days) -> Floats:
        """The daily gains from timing when it is run on drawn days, of shape (N, placebos)."""
        # One block of memory is reused by the next call, where two would be given back each time.
        moves, so_far = np.empty((2, *move_days.shape, *self.moves.shape[1:]))
        self.moves.take(move_days, 0, moves, mode="clip")
        positions, lagged = self.rest.take(residual_days, 0), _lagged(len(moves))
        so_far[0], positions[0] = 0, self.first
        inertia = np.broadcast_to(self.inertia, positions[0].shape).copy()  # faster at full size
        # A day at a time, so that all that a step needs is still in the processor's cache.
        for day, today in enumerate(positions[1:], 1):
            np.add(so_far[day - 1], moves[day - 1], out=so_far[day])
            today += np.einsum("lp...,l...->p...", so_far.take(lagged[day], 0), self.reactions)
            today += inertia * positions[day - 1]
        positions -= positions.mean(axis=0)
        moves -= moves.mean(axis=0)
        return _gains(positions, moves)

    def pooled(self, move_days: Days, residual_days: Days) -> tuple[Floats, Floats]:
        """The sum of those gains and its error, for strategies that all met one asset's moves.

        It is three times as fast for a leaderboard: with positions w and centred moves e, both
        follow from the sums of w, we, we² and w²e², which are matrix products.
        """
        moves = self.moves.ravel().take(move_days)
        earlier = (moves.cumsum(axis=0) - moves)[_lagged(len(moves))].mT
        powers = np.stack([_centred(moves).T ** n for n in range(3)], axis=1)
        # Positions are measured from the first, so that their squares lose few digits.
        rest = (self.rest + (self.inertia - 1) * self.first)[..., 0]
        inertia = np.tile(self.inertia.T, (moves.shape[1], 1))
        carried, sums = np.zeros_like(inertia), np.zeros((4, *inertia.shape))
        for days in (slice(day, day + _BLOCK) for day in range(1, len(moves), _BLOCK)):
            positions = rest.take(residual_days[days], 0)
            positions += np.tensordot(earlier[days], self.reactions[..., 0], 1)
            for today in positions:
                today += carried
                np.multiply(inertia, today, out=carried)
            by_placebo = positions.swapaxes(0, 1)
            sums[:3] += (powers[..., days] @ by_placebo).swapaxes(0, 1)
            positions *= positions
            sums[3] += (powers[:, 2:, days] @ by_placebo)[:, 0]
        mean, spread = sums[0] / len(moves), powers[:, 2].sum(axis=1, keepdims=True)
        return sums[1], np.sqrt(np.maximum(sums[3] - 2 * mean * sums[2] + mean**2 * spread, 0))


class _Calendar:
    """All the days of some panels."""

    def __init__(self, panels: Sequence[Panel]) -> None:
        days = np.unique(np.concatenate([panel.days for panel in panels]))
        self.size = len(days)
        self.places = [np.searchsorted(days, panel.days) for panel in panels]
        self.rows = np.full((len(panels), self.size), -1)  # of each day, in each panel that has it
        for row, place in zip(self.rows, self.places, strict=True):
            row[place] = np.arange(len(place))
        self.stretches: dict[tuple[bool, ...], list[int]] = {}  # the days that share their panels
        for day, active in enumerate((self.rows.T >= 0).tolist()):
            self.stretches.setdefault(tuple(active), []).append(day)

    def pooled(self, gains: Sequence[Floats]) -> tuple[Floats, Floats]:
        """The sum of the panels' daily gains, and its standard error."""
        daily = gains[0]
        if len(gains) > 1:
            daily = np.zeros((self.size, *daily.shape[1:]))
            for own, place in zip(gains, self.places, strict=True):
                daily[place] += own
        return daily.sum(axis=0), np.sqrt(np.einsum("d...,d...->...", daily, daily))

    def drawn(self, count: int, rng: np.random.Generator, barred: Sequence[int] = ()) -> list[Days]:
        """For each panel, `count` of its rows in place of each one. Barred days are a last resort.

        A day is replaced by one on which the same panels are active, and alike in all of them.
        """
        if len(self.places) == 1:  # the same draws, faster
            return [rng.integers(min(len(barred), self.size - 1), self.size, (self.size, count))]
        days = np.empty((self.size, count), dtype=np.intp)
        for _, stretch in sorted(self.stretches.items()):
            allowed = [day for day in stretch if day not in barred] or stretch
            days[stretch] = np.take(allowed, rng.integers(len(allowed), size=(len(stretch), count)))
        return [row.take(days[place]) for row, place in zip(self.rows, self.places, strict=True)]


def _ratio(gain: Floats, error: Floats) -> Floats:
    return gain / np.where(error > 1e-12, error, np.inf)


def draws(
    panels: Sequence[Panel], placebos: int, rng: np.random.Generator
) -> Iterator[tuple[list[Days], list[Days]]]:
    """For each batch of placebos: each panel's days of the moves, and those of the residuals."""
    calendar = _Calendar(panels)
    without_residual = [int(place[0]) for place in calendar.places]
    batch = max(1, _DRAWN_AT_ONCE // max(panel.moves.size for panel in panels))
    for done in range(0, placebos, batch):
        count = min(batch, placebos - done)
        yield calendar.drawn(count, rng), calendar.drawn(count, rng, without_residual)


def scores(panels: Sequence[Panel], placebos: int, rng: np.random.Generator) -> Scores:
    """The timing of all the panels' series together, beside that of so many placebos."""
    calendar, stand_ins = _Calendar(panels), [StandIn.fitted(panel) for panel in panels]
    days, *apart, series = max((panel.positions.shape for panel in panels), key=math.prod)
    a_day = math.prod(apart) * series
    is_leaderboard = len(panels) == 1 and a_day > 1 and panels[0].moves.shape[1:] == (1, 1)
    at_once = _RUN_A_DAY if is_leaderboard else min(_RUN_A_DAY // 2, _RUN_AT_ONCE // days)
    step = max(1, at_once // a_day)
    others = []
    for drawn in draws(panels, placebos, rng):
        for first in range(0, drawn[0][0].shape[1], step):
            moves, residuals = ([rows[:, first : first + step] for rows in own] for own in drawn)
            if is_leaderboard:
                found = stand_ins[0].pooled(moves[0], residuals[0])
            else:
                found = calendar.pooled([*map(StandIn.gains, stand_ins, moves, residuals)])
            others.append(_ratio(*found))
    gain, error = calendar.pooled([_gains(*map(_centred, panel[1:])) for panel in panels])
    # Two degrees of freedom are held back. Without that, 20 days give up to 8% of false findings.
    caution = math.sqrt(calendar.size / max(calendar.size - 2, 1))
    z = _ratio(gain, error) / caution
    return Scores(z, error * caution, np.moveaxis(np.concatenate(others), 0, -1))


def p_value(observed: Floats, placebos: Floats) -> Floats:
    """The share of placebos, along the last axis, that do as well. The run counts as one."""
    as_good = placebos >= np.expand_dims(observed, -1) - 1e-9
    return (1 + as_good.sum(axis=-1)) / (1 + placebos.shape[-1])


def two_sided(observed: Floats, placebos: Floats) -> Floats:
    """Twice the smaller tail, since the placebos need not centre on zero."""
    return np.minimum(1, 2 * np.minimum(p_value(observed, placebos), p_value(-observed, -placebos)))


def _is_wide(panels: Sequence[Panel]) -> bool:
    return any(panel.positions.shape[-1] > WIDEST for panel in panels)


def _forward_gains(panel: Panel) -> Floats:
    """Positions less their past mean, times moves less the mean of those still to come."""
    _, positions, moves = panel
    counts = np.arange(1, len(moves) + 1).reshape(-1, *[1] * (moves.ndim - 1))
    past = np.cumsum(positions, axis=0) / counts
    coming = (np.cumsum(moves[::-1], axis=0) / counts)[::-1]
    gains = np.zeros(positions.shape[:-1])
    gains[1:-1] = _gains(positions[1:-1] - past[:-2], moves[1:-1] - coming[2:])
    return gains


def _forward_gain(panels: Sequence[Panel]) -> tuple[Floats, Floats]:
    return _Calendar(panels).pooled([*map(_forward_gains, panels)])


def looks_chosen(panels: Sequence[Panel]) -> NDArray[np.bool_]:
    """Whether any window starts or ends at its high or low, and crosses over half of its range.

    "At" means within a twentieth of its days. A portfolio goes by its assets at equal weights.
    This goes by the prices alone, so it also meets many windows that nobody chose.
    """
    chosen = np.zeros((), dtype=bool)
    for panel in panels:
        days = len(panel.days)
        path = np.zeros((days + 1, *panel.moves.shape[1:-1]))
        np.cumsum(np.log1p(panel.moves.mean(axis=-1)), axis=0, out=path[1:])
        extremes = np.array([path.argmin(axis=0), path.argmax(axis=0)])
        is_at_an_end = np.minimum(extremes, days - extremes).min(axis=0) <= round(days / 20)
        chosen = chosen | (is_at_an_end & (np.abs(path[-1]) > np.ptp(path, axis=0) / 2))
    return chosen


def _trimmed(panel: Panel) -> Panel:
    cut = round(len(panel.days) / 10)
    inner = slice(cut, len(panel.days) - cut)
    return Panel(panel.days[inner], panel.positions[inner], panel.moves[inner])


def hurdles_p(
    panels: Sequence[Panel], placebos: int, rng: np.random.Generator, tail: Tail = p_value
) -> Floats:
    """The largest p-value of the second tests that apply, or 0. The first test's is raised to it.

    **Wide portfolios.** A stand-in reacts only to its own asset's moves. Its small error for a
    strategy that ranks assets is the same for each of them, so it outgrows the noise, and gives up
    to 17% of false findings. The forward test needs no model of the strategy. It is blind to slow
    timing, which is why narrow portfolios do without it.

    **Windows chosen with hindsight.** One that starts at a high must begin with a fall, so even a
    strategy that only buys slowly seems to time it. The stand-in test is made again without the
    first and the last tenth of every window.
    """
    p = np.zeros(())
    if _is_wide(panels):
        z = _ratio(*_forward_gain(panels))
        below = np.vectorize(NormalDist().cdf)
        p = below(-z) if tail is p_value else 2 * below(-np.abs(z))
    if (chosen := looks_chosen(panels)).any():
        inner = scores([*map(_trimmed, panels)], placebos, rng)
        p = np.maximum(p, chosen * tail(inner.z, inner.placebos))
    return p


def highest_gain(panels: Sequence[Panel], found: Scores) -> Floats:
    """The largest total gain from timing that the test would not reject as too large.

    It is the gain, less its standard error times the 5% quantile of the placebos' z. They carry
    the bias of positions that react to prices, which a normal bound misses. A wide portfolio gets
    the forward test's bound where that is larger.
    """
    lowest = np.sort(found.placebos)[..., int(LEVEL * (found.placebos.shape[-1] + 1)) - 1]
    highest = found.error * (found.z - np.minimum(lowest, -_FEWEST_ERRORS))
    # Hindsight alone can make timing seem to lose, so such a window never rules out no edge.
    highest = np.where(looks_chosen(panels), np.maximum(highest, 0), highest)
    if _is_wide(panels):
        gain, error = _forward_gain(panels)
        highest = np.maximum(highest, gain + NormalDist().inv_cdf(1 - LEVEL) * error)
    return highest
