"""Placebos that are a rule itself, run again on the window's moves in another order."""

import numpy as np

from fsra.baselines.rules import DEFINITIONS, Rule
from fsra.baselines.signals import rule_actions
from fsra.market.indicators import MACD_HISTORY
from fsra.protocol import Costs
from fsra.run import Run
from fsra.run.track import HasTrack
from fsra.simulator.paths import Floats, Paths, replay

_AT_ONCE = 1_000_000  # numbers in one array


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
    step = max(1, _AT_ONCE // (len(run.prices) + MACD_HISTORY))

    def batch(size: int) -> Floats:
        others = reordered(prices, len(past), size, rng)
        return edge(rule_paths(rule, others, len(past), run.costs))

    return np.concatenate([batch(min(step, count - done)) for done in range(0, count, step)])
