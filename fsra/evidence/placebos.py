"""What a strategy that knows nothing would have earned, and whether a run's timing beats that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fsra.baselines.rules import Rule
from fsra.baselines.signals import rule_actions
from fsra.errors import InputError
from fsra.market import Market, Strategy, Window
from fsra.market.indicators import MACD_HISTORY
from fsra.protocol import Costs
from fsra.run import Run
from fsra.simulator import simulate, simulate_many
from fsra.simulator.paths import Floats, Paths, recorded, replay

CONSTANTS = np.arange(-10, 11) / 10
PLACEBOS = 1999
_AT_ONCE = 1_000_000  # numbers in one array


class Split(NamedTuple):
    """A total return in percentage points. The three parts add up to it."""

    exposure: float  # of the mean position, held throughout
    timing: float  # of the changes of position, before costs
    fees: float


def split_return(run: Run) -> Split:
    own = Paths.of(run)
    exposure, gross = float(own.exposure), float(own.before_fees)
    return Split(exposure, gross - exposure, float(own.total) - gross)


def constant_actions(run: Run) -> dict[float, float]:
    """The total return of giving one answer every day, in the run's window and with its costs."""
    prices = recorded(run).prices
    worth = simulate_many(prices, np.outer(CONSTANTS, np.ones(len(prices) - 1)), run.costs)
    return dict(
        zip(CONSTANTS.tolist(), (100 * (worth[:, -1] / worth[:, 0] - 1)).tolist(), strict=True)
    )


def constant_exposure(run: Run) -> float:
    """The total return of restoring the run's mean position every day, with its costs."""
    own = Paths.of(run)
    steady = np.full(len(own.positions), own.positions.mean())
    return float(replay(own.prices, steady, run.costs, targets=True).total)


def edge(paths: Paths) -> Floats:
    """The test's statistic: timing less fees."""
    return paths.total - paths.exposure


def p_value(observed: Floats, placebos: Floats) -> Floats:
    """The share of placebos, along the last axis, that do as well. The run counts as one."""
    as_good = placebos >= np.expand_dims(observed, -1) - 1e-9
    return (1 + as_good.sum(axis=-1)) / (1 + placebos.shape[-1])


def reordered(prices: Floats, first: int, count: int, rng: np.random.Generator) -> Floats:
    """On a new last axis, `count` copies of the prices with the moves after `first` reordered."""
    copies = np.repeat(prices[..., None], count, axis=-1)
    ratios = rng.permuted(copies[first + 1 :] / copies[first:-1], axis=0)
    copies[first + 1 :] = copies[first] * np.cumprod(ratios, axis=0)
    return copies


def rule_paths(rule: Rule, prices: Floats, first: int, costs: Costs) -> Paths:
    return replay(prices[first:], rule_actions(rule, prices[:-1], first), costs, rule.long_short)


def shuffled(own: Paths, costs: Costs, count: int, rng: np.random.Generator) -> Paths:
    """On a new last axis, the positions cut into blocks from a random day on, and reordered."""
    days, shape = len(own.positions), (*own.positions.shape[1:], count)
    size = max(1, round(days**0.5))
    blocks = rng.random((-(-days // size), *shape)).argsort(axis=0)
    steps = np.arange(size).reshape(1, size, *[1] * len(shape))
    order = (blocks[:, None] * size + steps).reshape(-1, *shape)
    # The last block is short, so its missing days are moved to the end and cut off.
    order = np.take_along_axis(order, (order >= days).argsort(axis=0, stable=True), 0)[:days]
    order = (order + rng.integers(days, size=shape)) % days
    positions = np.take_along_axis(own.positions[..., None], order, 0)
    return replay(own.prices[..., None], positions, costs, targets=True)


@dataclass(frozen=True)
class TimingTest:
    edge: float  # timing less fees, in percentage points
    p_value: float
    approximate: bool  # the positions were shuffled, since the strategy was not run again
    placebos: Floats = field(repr=False)  # each one's edge


def _rerun(run: Run, market: Market, strategy: Strategy) -> Callable[..., Floats]:
    window = Window(run.entries[0].day, run.entries[-1].day)
    start, end = map(market.index, window)
    if isinstance(strategy, Rule) and strategy.indicators_from is None:
        needed = MACD_HISTORY if strategy.name == "macd" else 0
        needed = max([needed, *strategy.parameters.values()])
        past = [price for price in market.prices[max(0, start - needed) : start] if price > 0]
        prices, first = np.array([*past, *run.prices]), len(past)
        return lambda count, rng: edge(
            rule_paths(strategy, reordered(prices, first, count, rng), first, run.costs)
        )

    def once(path: Floats) -> float:
        other = replace(market, prices=[*market.prices[:start], *path, *market.prices[end + 1 :]])
        ledger = simulate(other, strategy, window, run.costs)
        return float(edge(Paths.of(Run(run.labels, *ledger))))

    return lambda count, rng: np.array(
        [once(path) for path in reordered(np.array(run.prices), 0, count, rng).T]
    )


def timing_test(
    run: Run, placebos: int = PLACEBOS, *, seed: int = 0, rerun: bool = True
) -> TimingTest:
    """Whether the changes of position earn more, after costs, than chance would.

    A rule or a function is run again on reordered moves. A model's run, or any with
    `rerun=False`, has its positions shuffled in blocks instead, which is approximate.
    """
    if placebos < 1:
        raise InputError(f"The number of placebos is {placebos}. Give 1 or more.")
    own, rng = Paths.of(run), np.random.default_rng(seed)
    again = _rerun(run, run.market, run.strategy) if rerun and run.market and run.strategy else None
    draw = again or (lambda count, rng: edge(shuffled(own, run.costs, count, rng)))
    step = max(1, _AT_ONCE // (len(own.prices) + MACD_HISTORY))
    edges = np.concatenate([draw(min(step, placebos - n), rng) for n in range(0, placebos, step)])
    return TimingTest(float(edge(own)), float(p_value(edge(own), edges)), again is None, edges)
