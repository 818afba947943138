"""Placebos that are the strategy itself, run again on the window's moves in another order."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fsra.baselines.rules import DEFINITIONS, Rule
from fsra.baselines.signals import rule_actions
from fsra.errors import warn
from fsra.market import Market, Strategy, Window
from fsra.market.indicators import MACD_HISTORY
from fsra.protocol import Costs
from fsra.run import Run
from fsra.run.track import HasTrack
from fsra.simulator import simulate
from fsra.simulator.paths import Floats, Paths, replay

Rerun = Callable[[int, np.random.Generator], Floats]  # gives that many placebos' edges
_AT_ONCE = 1_000_000  # numbers in one array
_TRIES = 5  # other orders of the moves, in which a function must show that it reacts


def edge(paths: Paths) -> Floats:
    """The statistic of a rerun: timing less fees."""
    return paths.total - paths.exposure


def reordered(prices: Floats, first: int, count: int, rng: np.random.Generator) -> Floats:
    """On a new last axis, `count` copies of the prices with the moves after `first` reordered."""
    copies = np.repeat(prices[..., None], count, axis=-1)
    ratios = rng.permuted(copies[first + 1 :] / copies[first:-1], axis=0)
    copies[first + 1 :] = copies[first] * np.cumprod(ratios, axis=0)
    return copies


def rule_paths(rule: Rule, prices: Floats, first: int, costs: Costs) -> Paths:
    return replay(prices[first:], rule_actions(rule, prices[:-1], first), costs, rule.long_short)


def shuffled(own: Paths, costs: Costs, count: int, rng: np.random.Generator) -> Paths:
    """On a new last axis, the positions cut into blocks from a random day on, and reordered.

    No verdict uses these placebos: they ignore that positions react to earlier moves.
    """
    days, shape = len(own.positions), (*own.positions.shape[1:], count)
    size = max(1, round(days**0.5))
    blocks = rng.random((math.ceil(days / size), *shape)).argsort(axis=0)
    steps = np.arange(size).reshape(1, size, *[1] * len(shape))
    order = (blocks[:, None] * size + steps).reshape(-1, *shape)
    # The last block is short, so its missing days are moved to the end and cut off.
    order = np.take_along_axis(order, (order >= days).argsort(axis=0, stable=True), 0)[:days]
    order = (order + rng.integers(days, size=shape)) % days
    positions = np.take_along_axis(own.positions[..., None], order, 0)
    return replay(own.prices[..., None], positions, costs, targets=True)


def rerun_of(run: HasTrack, functions: bool) -> Rerun | None:
    """How to run it again, if that gives an exact test. A function is run only if asked for."""
    if not (isinstance(run, Run) and run.market and run.strategy):
        return None
    if isinstance(run.strategy, Rule):
        # Another asset's indicators would stay in their order while the moves change theirs.
        return None if run.strategy.indicators_from else _rule(run, run.market, run.strategy)
    return _function(run, run.market, run.strategy) if functions else None


def _rule(run: Run, market: Market, rule: Rule) -> Rerun:
    start = market.index(run.entries[0].day)
    read = DEFINITIONS[rule.name].days_read(rule.parameters) if rule.parameters else 0
    past = [price for price in market.prices[max(0, start - read) : start] if price > 0]
    prices = np.array([*past, *run.prices])
    step = max(1, _AT_ONCE // (len(run.prices) + MACD_HISTORY))

    def batch(count: int, rng: np.random.Generator) -> Floats:
        others = reordered(prices, len(past), count, rng)
        return edge(rule_paths(rule, others, len(past), run.costs))

    return lambda count, rng: np.concatenate(
        [batch(min(step, count - done), rng) for done in range(0, count, step)]
    )


def _function(run: Run, market: Market, function: Strategy) -> Rerun | None:
    window = Window(run.entries[0].day, run.entries[-1].day)
    start, end = map(market.index, window)
    real = np.array(run.prices)

    def on(path: Floats) -> Run:
        other = replace(market, prices=[*market.prices[:start], *path, *market.prices[end + 1 :]])
        return Run(run.labels, *simulate(other, function, window, run.costs))

    def edges(count: int, rng: np.random.Generator) -> Floats:
        return np.array([edge(Paths.of(on(path))) for path in reordered(real, 0, count, rng).T])

    others = reordered(real, 0, _TRIES, np.random.default_rng(0)).T
    repeats = on(real).actions == run.actions
    reacts = repeats and any(on(path).actions != run.actions for path in others)
    if reacts and on(real).actions == run.actions:  # other prices left no trace in it
        return edges
    fault = "decides otherwise when it is run again"
    if repeats and not reacts:
        fault = "does not react to prices"
    warn(f"{run.labels.spec} {fault}, so a rerun would mislead. It gets the stand-in test.")
    return None
