"""Skill or luck: what is found of each strategy, over its repeats and windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from fsra.evidence import uncertainty
from fsra.evidence.entrants import Entrant, Judged, Repeats, entrants, with_runs
from fsra.evidence.placebos import Split, TimingTest, check_count, mean_split, pooled_timing
from fsra.evidence.portfolio import Selection, either, selection_of
from fsra.evidence.uncertainty import FEWEST_DAYS, LEVEL
from fsra.run import Labels, Track, metrics
from fsra.simulator.paths import benchmark_of

MOST_DAYS = 3650  # an edge that would take longer to show is as good as none
STEADY = 0.02  # a position whose standard deviation is below this hardly changes

RUINED = "ruined"
NEVER_DECIDED = "never decided"
NO_POSITIONS = "positions unknown"
EXPOSURE_ONLY = "exposure only"
TOO_SHORT = "too short to tell"
SKILL = "timing beats chance"
SELECTS = "selection beats chance"
NO_SKILL = "no evidence of skill"


@dataclass(frozen=True)
class Judgement:
    """What is found of one strategy. Returns are means over repeats, and then over windows.

    Args:
        labels: Those of its first run.
        verdict: A few words, such as "no evidence of skill". docs/statistics.md lists them.
        days: The number of different days on which it had to decide.
        windows: The number of windows, counting each asset's apart.
        repeats: The most runs that it has in one window.
        total_return: In percent.
        window_spread: The standard deviation of the windows' returns. None with one window.
        repeat_spread: That of repeats within a window. None without repeats.
        benchmark_return: What buying and holding earned with the same costs, if that is known.
        split: The points from exposure, timing and fees, if positions are known.
        test: The timing test. None if there is no timing to test.
        adjusted_p: Its p-value, allowing for `tried` strategies.
        tried: The number of strategies that were tested, or the `trials` given if more.
        days_needed: How many days would find an edge of this size four times in five. None if it
            does not cover its fees, or would take more than ten years.
        ruined: The number of its runs that lost everything.
        undecided: The share of its decisions that could not be read.
        selection: For a portfolio, its four parts and the test of its choice of assets.
            `adjusted_p` is then for skill of either kind.
    """

    labels: Labels
    verdict: str
    days: int
    windows: int
    repeats: int
    total_return: float
    window_spread: float | None
    repeat_spread: float | None
    benchmark_return: float | None
    split: Split | None
    test: TimingTest | None
    adjusted_p: float | None
    tried: int
    days_needed: int | None
    ruined: int
    undecided: float
    selection: Selection | None = None


def days_covered(windows: Sequence[Repeats]) -> int:
    return len({day for window in windows for day in window.first.days[:-1]})


def _has_timing(track: Track) -> bool:
    """Whether positions change by much, and by trading: prices alone move them too."""
    if len(track.held) == 1:
        return True
    growth = 1 + (track.held * track.moves).sum(axis=1, keepdims=True)
    drifted = track.held * (1 + track.moves) / np.where(growth > 0, growth, np.inf)
    traded = np.abs(track.held[1:] - drifted[:-1]).max() > 1e-6
    return bool(traded and track.held.std(axis=0).sum() >= STEADY)


def _undecided(tracks: Sequence[Track]) -> float:
    return sum(track.undecided for track in tracks) / sum(len(track.days) - 1 for track in tracks)


def _picks(track: Track) -> bool:
    """Whether it holds some of its assets more than others."""
    return bool(np.ptp(track.held, axis=1).mean() >= STEADY / track.held.shape[1])


def untestable(entrant: Entrant) -> str:
    """The verdict of a strategy that has no timing or selection to test, and otherwise nothing."""
    tracks = entrant.tracks
    if _undecided(tracks) == 1:
        return NEVER_DECIDED
    if any(track.ruined_on for track in tracks):
        return RUINED
    if not all(window.has_positions for window in entrant.windows):
        return NO_POSITIONS
    is_active = any(_has_timing(track) or _picks(track) for track in tracks)
    return "" if is_active and not entrant.is_benchmark else EXPOSURE_ONLY


def _days_needed(test: TimingTest, days: int) -> int | None:
    over_chance = (test.edge - test.placebos.mean()) / days
    needed = uncertainty.days_needed(over_chance, test.placebos.std() / math.sqrt(days))
    return needed if test.edge > 0 and needed and needed <= MOST_DAYS else None


def _verdict(adjusted_p: float, days: int, days_needed: int | None) -> str:
    if days < FEWEST_DAYS:
        return TOO_SHORT
    if adjusted_p <= LEVEL:
        return SKILL
    return TOO_SHORT if days_needed and days_needed > days else NO_SKILL


def _benchmark_return(windows: Sequence[Repeats]) -> float | None:
    known = [worth for own in windows if (worth := benchmark_of(own.first)) is not None]
    return fmean(map(metrics.total_return, known)) if len(known) == len(windows) else None


def _judged(
    entrant: Entrant,
    test: TimingTest | None,
    selection: Selection | None,
    p: float | None,
    tried: int,
) -> Judgement:
    windows, tracks = entrant.windows, entrant.tracks
    days = days_covered(windows)
    needed = _days_needed(test, days) if test else None
    means = [own.totals.mean() for own in windows]
    variances = [own.totals.var(ddof=1) for own in windows if len(own.items) > 1]
    verdict = untestable(entrant) if p is None else _verdict(p, days, needed)
    if verdict == SKILL and test and selection and selection.p_value < test.p_value:
        # Timing earns alpha too, so the selection test alone cannot name the skill.
        verdict = SELECTS if selection.split.selection > selection.split.timing else SKILL
    return Judgement(
        labels=entrant.labels,
        verdict=verdict,
        days=days,
        windows=len(windows),
        repeats=max(len(own.items) for own in windows),
        total_return=fmean(means),
        window_spread=float(np.std(means, ddof=1)) if len(means) > 1 else None,
        repeat_spread=math.sqrt(fmean(variances)) if variances else None,
        benchmark_return=_benchmark_return(windows),
        split=mean_split(windows) if all(own.has_positions for own in windows) else None,
        test=test,
        adjusted_p=p,
        tried=tried,
        days_needed=needed,
        ruined=sum(track.ruined_on is not None for track in tracks),
        undecided=_undecided(tracks),
        selection=selection,
    )


def judge_each(
    field: Sequence[Entrant],
    placebos: int | None,
    trials: int | None,
    seed: int,
    rerun: bool | None,
) -> list[Judgement]:
    check_count(placebos, trials)
    testable = [entrant for entrant in field if not untestable(entrant)]
    tried = max(trials or 0, len(testable))
    tests = {own: pooled_timing(own.windows, placebos, seed, rerun, tried) for own in testable}
    selections = {own: selection_of(own.windows) for own in field}
    raw = [_of_any_skill(tests[own], selections[own]) for own in testable]
    p_values = dict(zip(testable, uncertainty.holm(raw, tried), strict=True))
    return [
        _judged(own, tests.get(own), selections[own], p_values.get(own), tried) for own in field
    ]


def _of_any_skill(test: TimingTest, selection: Selection | None) -> float:
    return float(either(test.p_value, selection.p_value)) if selection else test.p_value


def judge(
    runs: Judged,
    *,
    placebos: int | None = None,
    trials: int | None = None,
    seed: int = 0,
    rerun: bool | None = None,
) -> list[Judgement]:
    """Judge each strategy over all its repeats, windows and assets. This gives only the numbers.

    Args:
        runs: Runs or tracks. Those that are not recorded are left out.
        placebos: For each timing test. The default is 1,999, or more with many strategies.
        trials: The number of strategies that were tried, if more than those given.
        seed: Of all the draws.
        rerun: As in `timing_test`.

    Returns:
        A `Judgement` for each strategy and model that has a run, in the order given.
    """
    return judge_each(with_runs(entrants(runs)), placebos, trials, seed, rerun)
