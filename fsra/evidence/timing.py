"""What timing earned, whether that beats chance, and how large an edge it rules out.

Chance is measured by placebos. For one run of a built-in rule, a placebo is the rule itself on the
window's moves in another order, which is exact if any order is as likely. All else gets the
stand-in test.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from fsra.baselines.rules import DEFINITIONS, Rule, rule_actions
from fsra.errors import InputError
from fsra.evidence import stand_in
from fsra.evidence.intervals import FEWEST_DAYS
from fsra.evidence.stand_in import PLACEBOS, Panel, p_value
from fsra.evidence.strategy_runs import Record, Repeats, Runs, StrategyRuns, only_strategy
from fsra.market import Floats
from fsra.protocol import Costs
from fsra.run.track import HasTrack, Track
from fsra.simulator.many import Paths, compounded, price_path, replay, simulate_many

CONSTANTS = np.arange(-10, 11) / 10
FEWEST_PLACEBOS = 19  # for a bound: with fewer, none marks the lowest 5%
MOST_PLACEBOS = 19_999
_RERUN_AT_ONCE, _RERUN_A_DAY = 2_000_000, 2_000  # prices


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
    moves = track.moves
    exposure = float(compounded(moves @ track.held.mean(axis=0)))
    gross = float(compounded((track.held * moves).sum(axis=1)))
    return Split(exposure, gross - exposure, track.total_return - gross)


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


def placebos_for(tests: int) -> int:
    """Enough placebos for a p-value to stay small once it is adjusted for this many tests."""
    return min(max(PLACEBOS, 100 * tests - 1), MOST_PLACEBOS)


def check_count(placebos: int | None, trials: int | None = None) -> None:
    """Refuse a number of placebos or of trials that is below 1."""
    for name, count in (("placebos", placebos), ("trials", trials)):
        if count is not None and count < 1:
            raise InputError(f"The number of {name} is {count}. Give 1 or more.")


def reordered(prices: Floats, first: int, count: int, rng: np.random.Generator) -> Floats:
    """On a new last axis, `count` copies of the prices with the moves after `first` reordered."""
    copies = np.repeat(prices[..., None], count, axis=-1)
    ratios = copies[first + 1 :]
    ratios[:] = (prices[first + 1 :] / prices[first:-1])[..., None]
    rng.permuted(ratios, axis=0, out=ratios)
    for day in range(first + 1, len(copies)):  # twice as fast as cumprod
        copies[day] *= copies[day - 1]
    return copies


def rule_paths(rule: Rule, prices: Floats, first: int, costs: Costs) -> Paths:
    """A rule's ledger on many paths of prices, trading from their day number `first`."""
    return replay(prices[first:], rule_actions(rule, prices[:-1], first), costs, rule.long_short)


def edge(paths: Paths) -> Floats:
    """The statistic of a rerun: each path's points from timing, before fees."""
    return paths.before_fees - paths.exposure


def _can_rerun(strategy: StrategyRuns) -> bool:
    """Another asset's indicators would stay in their order while the moves change theirs."""
    rule = getattr(strategy.windows[0].items[0], "strategy", None)
    return len(strategy.tracks) == 1 and isinstance(rule, Rule) and not rule.indicators_from


def _rerun_p(strategy: StrategyRuns, placebos: int, rng: np.random.Generator) -> Floats:
    (run,) = strategy.runs
    market, rule = run.market, run.strategy
    assert isinstance(rule, Rule)
    start = market.index(run.entries[0].day)
    read = DEFINITIONS[rule.name].days_read(rule.parameters) if rule.parameters else 0
    past = [price for price in market.prices[max(0, start - read) : start] if price > 0]
    prices = np.array([*past, *run.prices])
    step, edges = min(_RERUN_A_DAY, 1 + _RERUN_AT_ONCE // len(prices)), []
    for done in range(0, placebos, step):
        others = reordered(prices, len(past), min(step, placebos - done), rng)
        edges.append(edge(rule_paths(rule, others, len(past), run.costs)))
    return p_value(np.array(split_return(run).timing), np.concatenate(edges))


class TimingTest(NamedTuple):
    """Whether changes of position earned more than chance would."""

    edge: float  # the timing of `split_return`, as a mean over repeats and windows
    p_value: float  # the share of placebos that did as well, or the largest of several tests
    approximate: bool  # whether the placebos are a stand-in's, and not the strategy's own


def timing_test(
    run: Runs, placebos: int = PLACEBOS, *, seed: int = 0, rerun: bool = True
) -> TimingTest:
    """Test whether a strategy's changes of position earn more than chance would, before fees.

    One run of a built-in rule is run again on reordered moves. All else gets the stand-in test,
    which calls neither the strategy nor a model. `help(evidence.stand_in)` has its steps.

    Args:
        run: A run, or a track with positions. Several of one strategy, from any repeats, windows
            and assets, are pooled into one test.
        placebos: How many to draw. The smallest possible p-value is 1 / (placebos + 1).
        seed: Of the draws.
        rerun: False gives even a rule the stand-in test.

    Returns:
        The `p_value`, the `edge` in percentage points, and whether the test is the `approximate`
        one of a stand-in.
    """
    check_count(placebos)
    strategy, rng = only_strategy(run), np.random.default_rng(seed)
    if rerun := rerun and _can_rerun(strategy):
        for _ in stand_in.draws(strategy.panels, placebos, rng):
            pass  # a verdict spends these on its bound, and both must give one p-value
        p = _rerun_p(strategy, placebos, rng)
    else:
        p = stand_in.scores(strategy.panels, placebos, rng).p_value
    p = np.maximum(p, stand_in.hurdles_p(strategy.panels, placebos, rng))
    return TimingTest(Split(*strategy.mean(split_return)).timing, float(p), not rerun)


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


def _in_points_a_year(strategy: StrategyRuns, gain: float, highest: float) -> Bound:
    windows = strategy.windows
    years = sum(len(own.returns) / own.first.periods_per_year for own in windows)
    gross = sum((own.panel.positions * own.panel.moves).sum() for own in windows)
    fees = gross - sum(own.returns.mean(axis=1).sum() for own in windows)
    return Bound(*(float(100 * own / years) for own in (gain, highest, highest - fees)))


def bound(runs: Runs, *, seed: int = 0) -> Bound:
    """Say how large an edge from timing is ruled out.

    With position w and the move r that follows, the edge is the mean of (w - mean w) x (r - mean r)
    within each window. The bound inverts the stand-in test: it is the edge, less its standard error
    times the 5% quantile of the placebos' z. It lies at least 1.3 errors above the edge, and never
    below zero in a window that looks chosen with hindsight. Another seed moves it by a few percent.

    Args:
        runs: A run, or a track with positions, of any number of assets. Several of one strategy,
            from any repeats, windows and assets, are pooled, as if each window had equal capital.
        seed: Of the draws.

    Returns:
        The `edge` before fees, and its one-sided 95% bounds `upper` and `upper_after_fees`. All are
        in percentage points a year.
    """
    strategy = only_strategy(runs)
    if any(track.ruined_on for track in strategy.tracks):
        raise InputError(f"{strategy.labels.spec} was ruined, so it has no edge to bound.")
    if (days := strategy.days) < FEWEST_DAYS:
        raise InputError(f"A bound needs {FEWEST_DAYS} days, and there are {days}. Give more.")
    found = stand_in.scores(strategy.panels, PLACEBOS, np.random.default_rng(seed))
    highest = stand_in.highest_gain(strategy.panels, found)
    return _in_points_a_year(strategy, float(found.z * found.error), float(highest))


def _side_by_side(windows: Sequence[Repeats]) -> Panel:
    days, _, moves = windows[0].panel
    return Panel(days, np.stack([own.panel.positions for own in windows], axis=1), moves[:, None])


def _tested_together(
    strategies: Sequence[StrategyRuns], placebos: int, seed: int, rerun: bool
) -> dict[StrategyRuns, Record]:
    """For strategies that met the same moves, or for one rule that is rerun."""
    panels = [*map(_side_by_side, zip(*(own.windows for own in strategies), strict=True))]
    rng = np.random.default_rng(seed)
    found = stand_in.scores(panels, placebos, rng)
    p = _rerun_p(strategies[0], placebos, rng)[None] if rerun else found.p_value
    p = np.maximum(p, stand_in.hurdles_p(panels, placebos, rng))
    shared = {"approximate": not rerun, "trimmed": bool(stand_in.looks_chosen(panels).any())}
    records = [{"timing_p": own, **shared} for own in p.tolist()]
    if strategies[0].days >= FEWEST_DAYS and placebos >= FEWEST_PLACEBOS:
        sums = found.z * found.error, stand_in.highest_gain(panels, found)
        for record, own in zip(records, map(_in_points_a_year, strategies, *sums), strict=True):
            record |= own._asdict()
    return dict(zip(strategies, records, strict=True))


def timing_records(
    strategies: Sequence[StrategyRuns], placebos: int, seed: int, rerun: bool
) -> dict[StrategyRuns, Record]:
    """What `timing_test` and `bound` would give each strategy, under the names of a `Judgement`.

    With one seed, all that met the same moves draw the same days, so those are drawn only once.
    """
    found: dict[StrategyRuns, Record] = {}
    groups: dict[Hashable, list[StrategyRuns]] = {}
    for strategy in strategies:
        if rerun and _can_rerun(strategy):
            found |= _tested_together([strategy], placebos, seed, rerun=True)
        else:
            met = ((own.first.days, own.panel.moves.tobytes()) for own in strategy.windows)
            groups.setdefault(tuple(met), []).append(strategy)
    for group in groups.values():
        found |= _tested_together(group, placebos, seed, rerun=False)
    return found
