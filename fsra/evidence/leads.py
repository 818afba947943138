"""How large the lead of one strategy over another may be, on days like these."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fsra.evidence.entrants import Repeats
from fsra.evidence.uncertainty import FEWEST_DAYS, LEVEL
from fsra.run.track import Floats


class LogLead(NamedTuple):
    """A lead in log points a window. Each end is a one-sided 95% bound, so together they hold 90%.

    Log points are 100 times the log of the ratio of two final net worths. They add up over days.
    """

    value: float
    low: float
    high: float
    error: float
    degrees: int  # of freedom of that standard error

    def excludes(self, effect: float) -> bool:
        """Whether a lead of this size, such as a paper's, lies outside the interval."""
        return not self.low - 1e-9 <= effect <= self.high + 1e-9

    def p_value(self, effect: float = 0) -> float:
        """One-sided, for a true lead of this size: it is under 0.05 where that is excluded."""
        from scipy.special import stdtr

        return float(stdtr(self.degrees, -abs(effect - self.value) / max(self.error, 1e-9)))


def log_points(ours: float, theirs: float) -> float:
    """The lead of one total return over another, both in percent."""
    return 100 * float(np.log((100 + ours) / (100 + theirs)))


def sum_with_error(daily: Floats, moves: Floats) -> tuple[Floats, Floats, int]:
    """The sum of gaps over the first axis, its standard error, and that error's degrees of freedom.

    The variance is the mean square of the slowest cosine waves in the series, which allows for
    gaps that last (Lazarus, Lewis, Stock and Watson, 2018). The part of the gaps that follows the
    market's `moves` counts twice, since how much more one side held is itself partly chance.
    """
    days = len(daily)
    waves = max(2, int(0.4 * days ** (2 / 3)))
    angles = np.pi * np.outer(np.arange(1, waves + 1), np.arange(days) + 0.5) / days
    variance = ((np.sqrt(2) * np.cos(angles) @ daily) ** 2).mean(axis=0)
    variance += (daily * moves).sum(axis=0) ** 2 / np.maximum((moves**2).sum(axis=0), 1e-300)
    return daily.sum(axis=0), np.sqrt(variance), waves


def margin(error: Floats, degrees: int) -> Floats:
    """From an estimate to either one-sided 95% bound."""
    from scipy.special import stdtrit

    width: Floats = stdtrit(degrees, 1 - LEVEL) * error
    return width


def lead_of(daily: Floats, moves: Floats) -> LogLead | None:
    """The sum of gaps in log points, one for each calendar day. None if there are under 20.

    `moves` are the market's own, on the same days.
    """
    if len(daily) < FEWEST_DAYS:
        return None
    value, error, degrees = sum_with_error(daily, moves)
    half = margin(error, degrees)
    return LogLead(float(value), float(value - half), float(value + half), float(error), degrees)


def log_lead(pairs: Sequence[tuple[Repeats, Repeats]]) -> LogLead | None:
    """The mean lead of each pair's first side over its second. A pair shares its window.

    Gaps of one calendar day are added up first, since assets move together. None if there are
    under 20 days, or a run was ruined.
    """
    if any(track.ruined_on for pair in pairs for side in pair for track in side.tracks):
        return None
    days = [day.toordinal() for ours, _ in pairs for day in ours.first.days[:-1]]
    _, places = np.unique(days, return_inverse=True)

    def by_day(logs: Sequence[Floats]) -> Floats:
        return 100 * np.bincount(places, np.concatenate(logs)) / len(pairs)

    gaps = [np.log1p(a.returns).mean(axis=1) - np.log1p(b.returns).mean(axis=1) for a, b in pairs]
    moves = [np.log1p(_market_moves(pair)) for pair in pairs]
    return lead_of(by_day(gaps), by_day(moves))


def _market_moves(pair: tuple[Repeats, Repeats]) -> Floats:
    """The assets' mean move. Bare equity curves give their own mean instead."""
    priced = [side.first.moves for side in pair if side.first.prices is not None]
    return np.hstack(priced or [side.returns for side in pair]).mean(axis=1)
