"""The lead of one strategy over another: its parts, its intervals and its two tests.

Timing gets the stand-in test on A's position less B's. The lead in total return is tested by
permuting repeats between A and B within each window, since the exposure of two runs of one agent
differs by chance; that speaks of these days only. Both tests are two-sided.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from statistics import fmean
from typing import NamedTuple

import numpy as np

from fsra.evidence.intervals import FEWEST_DAYS, LEVEL, LogLead, holm, lead_of
from fsra.evidence.judgement import NEVER_DECIDED, NO_POSITIONS, RUINED, TOO_SHORT, untestable
from fsra.evidence.stand_in import hurdles_p, scores, two_sided
from fsra.evidence.strategy_runs import Record, Repeats, StrategyRuns
from fsra.evidence.timing import Split, check_count, placebos_for, split_return
from fsra.market import Floats
from fsra.report import printed
from fsra.run import Labels

SAME = "the same positions"
BETTER, WORSE = "better timing", "worse timing"  # the timing test rejects
# Only the lead's test rejects, and the verdict names the lead's largest part.
EXPOSURE, FEES = "differs in exposure", "differs in fees"
AHEAD, BEHIND = "ahead on these days", "behind on these days"
WITHIN_CHANCE = "within chance"
TIMING_WITHIN_CHANCE = "timing within chance"  # and no repeats to test the lead with

_COLUMNS = (
    *("days", "repeats", "their_repeats", "lead", "lead_low", "lead_high"),
    *("log_lead", "log_lead_low", "log_lead_high", "printed_lead", "printed_ruled_out"),
    *(*Split._fields, "timing_low", "timing_high", "timing_p", "adjusted_timing_p"),
    *("lead_p", "adjusted_lead_p", "verdict"),
)

Pairing = tuple[Repeats, Repeats]  # ours and theirs, in one window


class Match(NamedTuple):
    """Two strategies that are compared."""

    ours: StrategyRuns
    theirs: StrategyRuns

    @property
    def pairs(self) -> list[Pairing]:
        """The windows in which both have a run."""
        both = product(self.ours.windows, self.theirs.windows)
        return [(own, other) for own, other in both if own.first.shares_window_with(other.first)]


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
) -> Record:
    """Permute the repeats' total returns between two sides, within each window.

    A side with one return is taken to have no randomness. Gives `lead_p`, and with enough repeats
    `lead_low` and `lead_high`, which enclose every mean lead that the test would not reject.
    """
    lead = np.mean([ours.mean() - theirs.mean() for ours, theirs in windows])
    others, kept = np.mean([_reassigned(*window, placebos, rng) for window in windows], axis=0)
    changed = kept < 1 - 1e-9
    ties_at = np.sort((lead - others[changed]) / (1 - kept[changed]))
    beyond = math.floor(LEVEL / 2 * (placebos + 1)) - 1 - int((~changed).sum())
    ends = {"lead_low": ties_at[beyond], "lead_high": ties_at[-1 - beyond]} if beyond >= 0 else {}
    return {"lead_p": float(two_sided(np.array(lead), others)), **ends}


def _over_repeats(pairs: Sequence[Pairing], placebos: int, seed: int) -> Record:
    """Each side needs repeats of its own in every window, unless it is a rule."""
    random = [side for pair in pairs for side in pair if not side.is_rule]
    reused = len({side.first for side in random}) < len(random)
    if not random or reused or any(len(side.items) < 2 for side in random):
        return {}
    totals = [(ours.totals, theirs.totals) for ours, theirs in pairs]
    return lead_test(totals, placebos, np.random.default_rng(seed))


def _timing(pairs: Sequence[Pairing], gain: float, placebos: int, seed: int) -> Record:
    panels = [a.panel._replace(positions=a.panel.positions - b.panel.positions) for a, b in pairs]
    if max(panel.positions.std(axis=0).max() for panel in panels) < 1e-9:
        return {}
    rng = np.random.default_rng(seed)
    found = scores(panels, placebos, rng)
    # The test adds up daily gains. A total return compounds them with all that was earned.
    growth = 1 + fmean(side.totals.mean() for pair in pairs for side in pair) / 100
    points = 100 * growth * float(found.error) / len(pairs)
    high, low = gain - points * np.quantile(found.placebos, [LEVEL / 2, 1 - LEVEL / 2])
    p = np.maximum(two_sided(found.z, found.placebos), hurdles_p(panels, placebos, rng, two_sided))
    return {"timing_low": float(low), "timing_high": float(high), "timing_p": float(p)}


def _log_lead(ours: StrategyRuns, pairs: Sequence[Pairing]) -> LogLead | None:
    """Gaps of one calendar day are added up first, since assets move together."""
    if any(track.ruined_on for pair in pairs for side in pair for track in side.tracks):
        return None
    gaps = [np.log1p(a.returns).mean(axis=1) - np.log1p(b.returns).mean(axis=1) for a, b in pairs]
    moves = [np.log1p(_market_moves(pair)) for pair in pairs]
    return lead_of(*(100 * ours.by_day(logs) / len(pairs) for logs in (gaps, moves)))


def _market_moves(pair: Pairing) -> Floats:
    """The assets' mean move. Bare equity curves give their own mean instead."""
    priced = [side.first.moves for side in pair if side.first.prices is not None]
    return np.hstack(priced or [side.returns for side in pair]).mean(axis=1)


def _printed_lead(ours: Labels, theirs: Labels) -> float | None:
    """The paper's lead of one agent or rule over another in a window, in log points.

    Each side has its own model where the paper prints it, and else the paper's best.
    """
    window = {"asset": ours.asset, "regime": ours.regime}
    spans = printed.where(printed.splits(), asset=ours.asset, split=ours.regime)
    is_papers = any((str(s["start"]), str(s["end"])) == (ours.start, ours.end) for s in spans)
    if not is_papers or ours.spec == theirs.spec or not (ours.model or theirs.model):
        return None

    def returns(rows: Sequence[printed.Row], side: Labels) -> list[float]:
        own = printed.where(rows, strategy=side.strategy, variant=side.variant)
        return [row["total_return"] for row in printed.where(own, model=side.model) or own]

    for kind in (kind for kind in printed.KINDS.values() if kind.study == ours.study):
        number = kind.numbers.get(ours.asset)
        rows = printed.where(printed.published(), paper=kind.paper, table=number, **window)
        if (a := returns(rows, ours)) and (b := returns(rows, theirs)):
            return 100 * math.log((100 + max(a)) / (100 + max(b)))
    return None


def _obstacle(match: Match, pairs: Sequence[Pairing]) -> str:
    for side, prefix in zip(match, ("", "the other: "), strict=True):
        if (found := untestable(side)) in (NEVER_DECIDED, RUINED):
            return f"{prefix}{found}"
    known = all(side.has_positions for side in match)
    if known and all(np.allclose(a.panel.positions, b.panel.positions, 0, 1e-9) for a, b in pairs):
        return SAME
    return TOO_SHORT if match.ours.days < FEWEST_DAYS else ""


def _contrast(pairs: Sequence[Pairing], placebos: int, seed: int) -> Record:
    """The mean over these windows. Its verdict is still blank, unless no test can change it."""
    sides = (StrategyRuns(side[0].first.labels, side) for side in zip(*pairs, strict=True))
    ours, theirs = match = Match(*sides)
    found: Record = dict.fromkeys(_COLUMNS) | {
        "days": ours.days,
        "repeats": min(len(own.items) for own in ours.windows),
        "their_repeats": min(len(own.items) for own in theirs.windows),
        "lead": fmean(a.totals.mean() - b.totals.mean() for a, b in pairs),
        "verdict": _obstacle(match, pairs),
    }
    claims = [_printed_lead(a.first.labels, b.first.labels) for a, b in pairs]
    if None not in claims and not any(run.is_own for side in match for run in side.runs):
        found["printed_lead"] = fmean(claim or 0 for claim in claims)
    if logs := _log_lead(ours, pairs):
        found |= {"log_lead": logs.value, "log_lead_low": logs.low, "log_lead_high": logs.high}
        if found["printed_lead"] is not None:
            found["printed_ruled_out"] = logs.excludes(found["printed_lead"])
    if has_positions := ours.has_positions and theirs.has_positions:
        parts = np.subtract(ours.mean(split_return), theirs.mean(split_return)).tolist()
        found |= zip(Split._fields, parts, strict=True)
    if not found["verdict"]:
        found |= _over_repeats(pairs, placebos, seed)
        if has_positions:
            found |= _timing(pairs, found["timing"], placebos, seed)
        elif found["lead_p"] is None:
            found["verdict"] = NO_POSITIONS
    return found


def _adjust(rows: Sequence[Record], unseen: int) -> None:
    """Make Holm's adjustment over all their tests, and those of so many more rows like them."""
    tests = [(row, key) for row in rows for key in ("timing_p", "lead_p") if row[key] is not None]
    count = len(tests) + unseen * (2 if len(tests) > len(rows) else 1)
    for (row, key), p in zip(tests, holm([row[key] for row, key in tests], count), strict=True):
        row[f"adjusted_{key}"] = p


def _verdict(row: Record) -> str:
    if (row["adjusted_timing_p"] or 1) <= LEVEL:
        return BETTER if row["timing_low"] + row["timing_high"] > 0 else WORSE
    if row["adjusted_lead_p"] is None:
        return TIMING_WITHIN_CHANCE
    if row["adjusted_lead_p"] > LEVEL:
        return WITHIN_CHANCE
    word = AHEAD if row["lead"] > 0 else BEHIND
    if row["timing"] is None:
        return word
    towards_lead = [np.sign(row["lead"]) * row[part] for part in Split._fields]
    return (EXPOSURE, word, FEES)[np.argmax(towards_lead)]


def contrasts(
    matches: Sequence[Match], placebos: int | None, trials: int | None, seed: int
) -> list[list[Record]]:
    """Test each match, with the arguments of `compare`.

    Each gets a row for each of its `pairs`, and if there are several a last one that pools them.
    Last rows are adjusted for each other, and the rest for every row of the table.
    """
    check_count(placebos, trials)
    shared = [match.pairs for match in matches]
    spans = [[[pair] for pair in own] + ([own] if len(own) > 1 else []) for own in shared]
    count = placebos or placebos_for(2 * max(sum(map(len, spans)), trials or 0))
    found = [[_contrast(pairs, count, seed) for pairs in own] for own in spans]
    rows, last = [row for own in found for row in own], [own[-1] for own in found if own]
    for table in (rows, last):
        _adjust(table, unseen=max(0, (trials or 0) - len(last)))
    for row in rows:
        row["verdict"] = row["verdict"] or _verdict(row)
    return found
