"""How often each test rejects on invented markets. Many markets are tested at once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fsra.baselines.rules import Rule
from fsra.evidence.repeats import lead_test
from fsra.evidence.reruns import edge, reordered, rule_paths
from fsra.evidence.stand_in import Panel, Scores, p_value, scores, two_sided
from fsra.evidence.synthetic import MARKETS, RULES, TRADERS, WARM_UP, World, world
from fsra.evidence.uncertainty import LEVEL, holm, spa
from fsra.protocol import Costs
from fsra.simulator.paths import Floats, Paths, buy_and_hold, replay

PLACEBOS = 99  # with the run itself that makes 100, so a level of 5% can be met exactly
TWO_SIDED_PLACEBOS = 159  # the same for each tail of two tests
_AT_ONCE = 250  # series. Those of one batch share their draws of days.
Rng = np.random.Generator


def _played(name: str, markets: World, costs: Costs, rng: Rng) -> Paths:
    trader = TRADERS[name]
    return replay(markets.window, trader.acts(markets, rng), costs, trader.targets)


def _scores(positions: Floats, moves: Floats, placebos: int, rng: Rng) -> Scores:
    return scores([Panel(np.arange(len(moves)), positions, moves)], placebos, rng)


def _stand_in(name: str, repeats: int, markets: World, costs: Costs, rng: Rng) -> Floats:
    runs = [_played(name, markets, costs, rng) for _ in range(repeats)]
    positions = np.mean([run.positions for run in runs], axis=0)
    found = _scores(positions, runs[0].moves, PLACEBOS, rng)
    return p_value(found.z, found.placebos)


def _rerun(rule: Rule, markets: World, costs: Costs, rng: Rng) -> Floats:
    prices = markets.prices[..., 0]
    others = rule_paths(rule, reordered(prices, WARM_UP, PLACEBOS, rng), WARM_UP, costs)
    return p_value(edge(rule_paths(rule, prices, WARM_UP, costs)), edge(others))


def _compared(names: Sequence[str], repeats: int, markets: World, costs: Costs, rng: Rng) -> Floats:
    """The p-value of `compare`: of the timing alone, or with the lead if repeats should agree."""
    sides = [[_played(name, markets, costs, rng) for _ in range(repeats)] for name in names]
    ours, theirs = (np.mean([run.positions for run in side], axis=0) for side in sides)
    found = _scores(ours - theirs, sides[0][0].moves, TWO_SIDED_PLACEBOS, rng)
    timing = two_sided(found.z, found.placebos)
    if repeats == 1 or names[0] != names[1]:  # two different traders really do earn differently
        return timing
    a, b = (np.stack([run.total for run in side], axis=-1) for side in sides)
    leads = [
        lead_test([*zip(*market, strict=True)], TWO_SIDED_PLACEBOS, rng).p_value
        for market in zip(a, b, strict=True)
    ]
    return np.array([min(holm(both)) for both in zip(timing, leads, strict=True)])


class Case(NamedTuple):
    """A row of the calibration."""

    test: str
    family: str
    name: str
    p_values: Callable[[World, Costs, Rng], Floats]
    assets: int = 1


_NOISY = ("fades a week, with noise", "tosses a coin")
_POOLED = (*_NOISY, "follows the news", "buys below its first price")
_PAIRS = (("follows a week", "fades a week"), ("follows the news", "tosses a coin"))
CASES = [
    *(Case("Timing, rerun", "rules", name, partial(_rerun, rule)) for name, rule in RULES.items()),
    *(
        Case("Timing, stand-in", trader.family, name, partial(_stand_in, name, 1))
        for name, trader in TRADERS.items()
    ),
    *(
        Case("Timing, pooled", "3 assets, 3 repeats", n, partial(_stand_in, n, 3), 3)
        for n in _POOLED
    ),
    *(Case("A against A", "one run a side", n, partial(_compared, (n, n), 1)) for n in _NOISY),
    *(
        Case("A against A", "3 assets, 3 repeats", n, partial(_compared, (n, n), 3), 3)
        for n in _NOISY
    ),
    *(
        Case("A against B", "3 assets, 3 repeats", " / ".join(p), partial(_compared, p, 3), 3)
        for p in _PAIRS
    ),
]
WIDE = [
    Case("Timing, pooled", "100 assets", name, partial(_stand_in, name, 1), 100)
    for name in ("fades a week, with noise", "buys below its first price")
]


def _rate(p_values: Sequence[float] | Floats) -> float:
    return 100 * float(np.mean(np.asarray(p_values) <= LEVEL))


def rejections(case: Case, market: str, count: int, days: int, costs: Costs, seed: int) -> float:
    """The percentage of `count` markets of one kind in which the test rejects at the 5% level."""
    rng = np.random.default_rng([seed, [*MARKETS].index(market), *case.name.encode()])
    step = math.ceil(_AT_ONCE / case.assets / max(1, days / 60))
    sizes = [min(step, count - done) for done in range(0, count, step)]
    worlds = (world(market, days, size, rng, case.assets) for size in sizes)
    return _rate(np.concatenate([case.p_values(markets, costs, rng) for markets in worlds]))


def timing_rates(rule: Rule, prices: Floats, costs: Costs, rng: Rng) -> tuple[float, float]:
    """The percentage of these markets in which each timing test rejects: rerun, then stand-in."""
    rerun, stand_in = [], []
    for some in np.array_split(prices[..., None], math.ceil(prices.shape[1] / _AT_ONCE), axis=1):
        own = rule_paths(rule, some, WARM_UP, costs)
        found = _scores(own.positions, own.moves, PLACEBOS, rng)
        rerun += [*_rerun(rule, World(some, np.zeros_like(own.moves)), costs, rng)]
        stand_in += [*p_value(found.z, found.placebos)]
    return _rate(rerun), _rate(stand_in)


def table_rate(rules: tuple[Rule, ...], prices: Floats, costs: Costs, seed: int) -> float:
    """The same for SPA, with these rules and their long and short forms against buy and hold."""
    table = [*rules, *(replace(rule, long_short=True) for rule in rules)]
    returns = [rule_paths(rule, prices, WARM_UP, costs).returns for rule in table]
    held = buy_and_hold(prices[WARM_UP:], costs).returns
    return _rate(
        [
            spa(held[:, n], [own[:, n] for own in returns], resamples=PLACEBOS, seed=seed + n)
            for n in range(prices.shape[1])
        ]
    )
