"""Is A better than B? The lead in one or more windows, its parts, and their tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from fsra.evidence import judgement
from fsra.evidence.entrants import Entrant, Repeats, days_covered
from fsra.evidence.hurdles import hurdles_p
from fsra.evidence.leads import LogLead, log_lead
from fsra.evidence.placebos import Split, mean_split
from fsra.evidence.repeats import Lead, lead_test
from fsra.evidence.stand_in import scores, two_sided
from fsra.evidence.uncertainty import FEWEST_DAYS, LEVEL, Interval, holm
from fsra.run import Labels

SAME = "the same positions"
WITHIN_CHANCE = "within chance"
TIMING_WITHIN_CHANCE = "timing within chance"  # and no repeats to test the lead with
BETTER, WORSE = "better timing", "worse timing"
AHEAD, BEHIND = "ahead on these days", "behind on these days"
EXPOSURE, FEES = "differs in exposure", "differs in fees"
Pairing = tuple[Repeats, Repeats]  # ours and theirs, in one window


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
        adjusted_timing_p: `timing_p`, allowing for the other tests of its table.
        adjusted_lead_p: The same for the lead.
        obstacle: The verdict, if it is one that no test can change.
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
    adjusted_timing_p: float | None
    adjusted_lead_p: float | None
    obstacle: str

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


def pairings(ours: Entrant, theirs: Entrant) -> list[Pairing]:
    """The windows in which both have a run."""
    return [
        (own, other)
        for own in ours.windows
        for other in theirs.windows
        if own.first.shares_window_with(other.first)
    ]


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


def _obstacle(pairs: Sequence[Pairing], days: int) -> str:
    for side, prefix in zip(zip(*pairs, strict=True), ("", "the other: "), strict=True):
        found = judgement.untestable(Entrant(side[0].first.labels, side))
        if found in (judgement.NEVER_DECIDED, judgement.RUINED):
            return f"{prefix}{found}"
    known = all(side.has_positions for pair in pairs for side in pair)
    if known and all(np.allclose(a.panel.positions, b.panel.positions, 0, 1e-9) for a, b in pairs):
        return SAME
    return judgement.TOO_SHORT if days < FEWEST_DAYS else ""


def contrast(pairs: Sequence[Pairing], placebos: int, seed: int) -> Contrast:
    """The pooled lead, with its p-values adjusted only for each other."""
    ours, theirs = zip(*pairs, strict=True)
    days = days_covered(ours)
    obstacle = _obstacle(pairs, days)
    split = timing = timing_p = None
    if all(side.has_positions for side in (*ours, *theirs)):
        split = Split(*np.subtract(mean_split(ours), mean_split(theirs)).tolist())
    if split and not obstacle:
        timing, timing_p = _timing(pairs, split.timing, placebos, seed)
    over_repeats = None if obstacle else _over_repeats(pairs, placebos, seed)
    if not (split or over_repeats or obstacle):
        obstacle = judgement.NO_POSITIONS
    found = Contrast(
        ours=ours[0].first.labels,
        theirs=theirs[0].first.labels,
        windows=len(pairs),
        days=days,
        repeats=(min(len(own.items) for own in ours), min(len(own.items) for own in theirs)),
        lead=fmean(a.totals.mean() - b.totals.mean() for a, b in pairs),
        log_lead=log_lead(pairs),
        split=split,
        timing=timing,
        timing_p=timing_p,
        over_repeats=over_repeats,
        adjusted_timing_p=None,
        adjusted_lead_p=None,
        obstacle=obstacle,
    )
    return adjusted([found])[0]


def adjusted(table: Sequence[Contrast], trials: int | None = None) -> list[Contrast]:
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
