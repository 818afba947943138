"""The lead of one strategy over another: its parts, its intervals and its two tests.

Timing gets the stand-in test on A's position less B's. The lead in total return is tested by
permuting repeats between A and B within each window, since the exposure of two runs of one agent
differs by chance; that speaks of these days only. Both tests are two-sided.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean
from typing import NamedTuple

import numpy as np

from fsra.evidence.intervals import FEWEST_DAYS, LEVEL, Interval, holm
from fsra.evidence.judgement import NEVER_DECIDED, NO_POSITIONS, RUINED, TOO_SHORT, untestable
from fsra.evidence.stand_in import hurdles_p, scores, two_sided
from fsra.evidence.strategy_runs import Repeats, StrategyRuns, by_day
from fsra.evidence.timing import Split, check_count, mean_split, placebos_for
from fsra.market import Floats
from fsra.run import Labels

SAME = "the same positions"
BETTER, WORSE = "better timing", "worse timing"  # the timing test rejects
# Only the lead's test rejects, and the verdict names the lead's largest part.
EXPOSURE, FEES = "differs in exposure", "differs in fees"
AHEAD, BEHIND = "ahead on these days", "behind on these days"
WITHIN_CHANCE = "within chance"
TIMING_WITHIN_CHANCE = "timing within chance"  # and no repeats to test the lead with

Pairing = tuple[Repeats, Repeats]  # ours and theirs, in one window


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
    market's `moves` counts twice, since how much more one side held is itself partly chance:
    without that, an end covered as little as 86% against buy and hold.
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


def log_lead(pairs: Sequence[Pairing]) -> LogLead | None:
    """The mean lead of each pair's first side over its second. A pair shares its window.

    Gaps of one calendar day are added up first, since assets move together. None if there are
    under 20 days, or a run was ruined.
    """
    if any(track.ruined_on for pair in pairs for side in pair for track in side.tracks):
        return None
    gaps = [np.log1p(a.returns).mean(axis=1) - np.log1p(b.returns).mean(axis=1) for a, b in pairs]
    moves = [np.log1p(_market_moves(pair)) for pair in pairs]
    windows = [ours for ours, _ in pairs]
    return lead_of(*(100 * by_day(windows, logs) / len(pairs) for logs in (gaps, moves)))


def _market_moves(pair: Pairing) -> Floats:
    """The assets' mean move. Bare equity curves give their own mean instead."""
    priced = [side.first.moves for side in pair if side.first.prices is not None]
    return np.hstack(priced or [side.returns for side in pair]).mean(axis=1)


@dataclass(frozen=True)
class Contrast:
    """The lead of one strategy over another, in points of total return, as a mean over windows.

    Args:
        ours: The labels of the first run of the strategy whose lead this is.
        theirs: Those of the other.
        windows: How many windows it covers.
        days: How many different days those have.
        repeats: The fewest runs that each side has in a window.
        lead: The difference of the mean total returns.
        log_lead: The lead in log points, with its interval. None under 20 days, or after ruin.
        split: Its parts: exposure, timing and fees. None if positions are unknown.
        timing: The timing part with its 95% interval. None if there is none to test.
        timing_p: The two-sided stand-in test of the difference in positions.
        over_repeats: The lead's interval and p-value on these very days. None without repeats.
        is_own: Whether either side is a user's own strategy, of which no paper speaks.
        obstacle: The verdict, if it is one that no test can change.
        adjusted_timing_p: `timing_p`, allowing for the other tests of its table.
        adjusted_lead_p: The same for the lead.
    """

    ours: Labels
    theirs: Labels
    windows: int
    days: int
    repeats: tuple[int, int]
    lead: float
    log_lead: LogLead | None
    split: Split | None
    timing: Interval | None
    timing_p: float | None
    over_repeats: Lead | None
    is_own: bool
    obstacle: str
    adjusted_timing_p: float | None = None
    adjusted_lead_p: float | None = None

    @property
    def verdict(self) -> str:
        """A few words, such as "better timing" or "within chance". Only timing is skill."""
        if self.obstacle:
            return self.obstacle
        if self.timing and (self.adjusted_timing_p or 1) <= LEVEL:
            return BETTER if self.timing.low + self.timing.high > 0 else WORSE
        if self.adjusted_lead_p is None:
            return TIMING_WITHIN_CHANCE
        if self.adjusted_lead_p > LEVEL:
            return WITHIN_CHANCE
        word = AHEAD if self.lead > 0 else BEHIND
        if self.split is None:
            return word
        towards_lead = np.sign(self.lead) * np.array(self.split)
        return (EXPOSURE, word, FEES)[towards_lead.argmax()]


class Match(NamedTuple):
    """Two strategies that are compared."""

    ours: StrategyRuns
    theirs: StrategyRuns

    @property
    def pairings(self) -> list[Pairing]:
        """The windows in which both have a run."""
        both = product(self.ours.windows, self.theirs.windows)
        return [(own, other) for own, other in both if own.first.shares_window_with(other.first)]


class Outcome(NamedTuple):
    """A match over the windows that both sides have a run in. There may be none."""

    match: Match
    pooled: Contrast | None
    by_window: Sequence[Contrast]


def _timing(
    pairs: Sequence[Pairing], gain: float, placebos: int, seed: int
) -> tuple[Interval, float] | tuple[None, None]:
    panels = [a.panel._replace(positions=a.panel.positions - b.panel.positions) for a, b in pairs]
    if max(panel.positions.std(axis=0).max() for panel in panels) < 1e-9:
        return None, None
    rng = np.random.default_rng(seed)
    found = scores(panels, placebos, rng)
    # The test adds up daily gains. A total return compounds them with all that was earned.
    growth = 1 + fmean(side.totals.mean() for pair in pairs for side in pair) / 100
    points = 100 * growth * float(found.error) / len(pairs)
    high, low = gain - points * np.quantile(found.placebos, [LEVEL / 2, 1 - LEVEL / 2])
    p = np.maximum(two_sided(found.z, found.placebos), hurdles_p(panels, placebos, rng, two_sided))
    return Interval(gain, float(low), float(high)), float(p)


def _over_repeats(pairs: Sequence[Pairing], placebos: int, seed: int) -> Lead | None:
    """Each side needs repeats of its own in every window, unless it is a rule."""
    random = [side for pair in pairs for side in pair if not side.is_rule]
    reused = len({side.first for side in random}) < len(random)
    if not random or reused or any(len(side.items) < 2 for side in random):
        return None
    totals = [(ours.totals, theirs.totals) for ours, theirs in pairs]
    return lead_test(totals, placebos, np.random.default_rng(seed))


def _obstacle(match: Match, pairs: Sequence[Pairing]) -> str:
    for side, prefix in zip(match, ("", "the other: "), strict=True):
        if (found := untestable(side)) in (NEVER_DECIDED, RUINED):
            return f"{prefix}{found}"
    known = all(side.has_positions for pair in pairs for side in pair)
    if known and all(np.allclose(a.panel.positions, b.panel.positions, 0, 1e-9) for a, b in pairs):
        return SAME
    return TOO_SHORT if match.ours.days < FEWEST_DAYS else ""


def _contrast(pairs: Sequence[Pairing], placebos: int, seed: int) -> Contrast:
    ours, theirs = zip(*pairs, strict=True)
    match = Match(*(StrategyRuns(side[0].first.labels, side) for side in (ours, theirs)))
    obstacle = _obstacle(match, pairs)
    split = timing = timing_p = None
    if all(side.has_positions for side in (*ours, *theirs)):
        split = Split(*np.subtract(mean_split(ours), mean_split(theirs)).tolist())
    if split and not obstacle:
        timing, timing_p = _timing(pairs, split.timing, placebos, seed)
    over_repeats = None if obstacle else _over_repeats(pairs, placebos, seed)
    if not (split or over_repeats or obstacle):
        obstacle = NO_POSITIONS
    return Contrast(
        ours=match.ours.labels,
        theirs=match.theirs.labels,
        windows=len(pairs),
        days=match.ours.days,
        repeats=(min(len(own.items) for own in ours), min(len(own.items) for own in theirs)),
        lead=fmean(a.totals.mean() - b.totals.mean() for a, b in pairs),
        log_lead=log_lead(pairs),
        split=split,
        timing=timing,
        timing_p=timing_p,
        over_repeats=over_repeats,
        is_own=any(run.is_own for side in match for run in side.runs),
        obstacle=obstacle,
    )


def _adjusted(table: Sequence[Contrast], trials: int | None) -> list[Contrast]:
    """With Holm's adjustment over all their tests, as if there were `trials` rows or more."""
    tests = [(row.timing_p, row.over_repeats and row.over_repeats.p_value) for row in table]
    known = [p for both in tests for p in both if p is not None]
    unseen = max(0, (trials or 0) - len(table))
    tests_a_row = 2 if len(known) > len(table) else 1
    raised = iter(holm(known, len(known) + unseen * tests_a_row))
    return [
        replace(
            row,
            adjusted_timing_p=None if timing_p is None else next(raised),
            adjusted_lead_p=None if lead_p is None else next(raised),
        )
        for row, (timing_p, lead_p) in zip(table, tests, strict=True)
    ]


def outcomes(
    matches: Sequence[Match], placebos: int | None, trials: int | None, seed: int
) -> list[Outcome]:
    """Test each match, with the arguments of `compare`.

    Pooled contrasts are adjusted for each other, and a window's for every row of the table.
    """
    check_count(placebos, trials)
    shared = [match.pairings for match in matches]
    apart = [pairs if len(pairs) > 1 else [] for pairs in shared]
    rows = sum(map(bool, shared)) + sum(map(len, apart))
    count = placebos or placebos_for(2 * max(rows, trials or 0))
    pooled = [_contrast(pairs, count, seed) for pairs in shared if pairs]
    single = [_contrast([pair], count, seed) for pairs in apart for pair in pairs]
    unseen = max(0, (trials or 0) - len(pooled))
    each_pooled = iter(_adjusted(pooled, trials))
    each_single = iter(_adjusted([*single, *pooled], rows + unseen))
    return [
        Outcome(match, next(each_pooled) if pairs else None, [next(each_single) for _ in windows])
        for match, pairs, windows in zip(matches, shared, apart, strict=True)
    ]
