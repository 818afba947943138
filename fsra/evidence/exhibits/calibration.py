"""How often the tests reject on synthetic markets, with no signal and with a planted one."""

from dataclasses import replace
from typing import Any

import numpy as np

from fsra.baselines.rules import Rule
from fsra.errors import InputError, unknown
from fsra.evidence.placebos import edge, p_value, reordered, rule_paths, shuffled
from fsra.evidence.uncertainty import LEVEL, spa
from fsra.protocol import Costs
from fsra.report.names import strategy_name
from fsra.report.table import Table
from fsra.simulator.paths import Floats, buy_and_hold

WARM_UP = 30
VOLATILITY = 0.03
PLACEBOS = 99  # with the run itself that makes 100, so a level of 5% can be met exactly
# Each market's share of yesterday's move that repeats, and whether its volatility is GARCH.
MARKETS = {
    "no signal": (0.0, False),
    "no signal, clustered volatility": (0.0, True),
    "planted trend": (0.6, False),
    "planted reversal": (-0.6, False),
}
STAND_INS = {
    "trend-following": (Rule("sma", {"window": 3}), Rule("sma"), Rule("macd")),
    "contrarian": (Rule("bollinger", {"window": 3, "k": 0.5}), Rule("bollinger")),
}
_Row = tuple[str, str, str]


def synthetic_prices(market: str, days: int, count: int, rng: np.random.Generator) -> Floats:
    """Of shape (WARM_UP + days + 1, count). With no signal, each day's expected return is zero."""
    if market not in MARKETS:
        raise unknown("market", market, MARKETS)
    memory, clustered = MARKETS[market]
    moves, variance = rng.standard_normal((WARM_UP + days + 1, count)), np.ones(count)
    for day in range(1, len(moves)):
        if clustered:
            variance = 0.05 + 0.15 * moves[day - 1] ** 2 + 0.8 * variance
        moves[day] = memory * moves[day - 1] + np.sqrt(variance * (1 - memory**2)) * moves[day]
    return 100 * np.cumprod(1 + np.clip(VOLATILITY * moves, -0.9, 0.9), axis=0)


def _rate(p_values: Any) -> float:
    return 100 * float(np.mean(np.asarray(p_values) <= LEVEL))


def timing_rates(
    rule: Rule, prices: Floats, costs: Costs, rng: np.random.Generator
) -> tuple[float, float]:
    """The percentage of markets in which each timing test rejects: rerun, then shuffled."""
    rerun, shuffle = [], []
    for some in np.array_split(prices, -(-prices.shape[1] // 50), axis=1):
        own = rule_paths(rule, some, WARM_UP, costs)
        others = rule_paths(rule, reordered(some, WARM_UP, PLACEBOS, rng), WARM_UP, costs)
        rerun += [*p_value(edge(own), edge(others))]
        shuffle += [*p_value(edge(own), edge(shuffled(own, costs, PLACEBOS, rng)))]
    return _rate(rerun), _rate(shuffle)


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


def _rates(market: str, count: int, days: int, costs: Costs, seed: int) -> dict[_Row, float]:
    rng, rates = np.random.default_rng([seed, [*MARKETS].index(market)]), {}
    prices = synthetic_prices(market, days, count, rng)
    for family, rules in STAND_INS.items():
        for rule in rules:
            name = f"{strategy_name(rule.name)} {rule.parameters.get('window', '')}".strip()
            rerun, shuffle = timing_rates(rule, prices, costs, rng)
            rates["Timing, rerun", family, name] = rerun
            rates["Timing, shuffled", family, name] = shuffle
        rates["SPA", family, "all, also long and short"] = table_rate(rules, prices, costs, seed)
    return rates


def calibration_table(
    markets: int = 200, days: int = 60, fee: float = 0.004, seed: int = 0
) -> Table:
    """Size and power at the 5% level, each over `markets` seeded markets of `days` days."""
    if markets < 1 or days < 3:
        raise InputError(f"{markets} markets of {days} days are too few. Give at least 1 and 3.")
    rates = {market: _rates(market, markets, days, Costs(fee), seed) for market in MARKETS}
    records = [
        {"data": "synthetic", **dict(zip(("test", "family", "rule"), row, strict=True))}
        | {market: own[row] for market, own in rates.items()}
        for row in sorted(rates["no signal"], key=lambda row: row[0])
    ]
    error = 200 * (LEVEL * (1 - LEVEL) / markets) ** 0.5
    note = (
        f"With no signal a test should reject in 5% of markets, give or take {error:.1f}. In the "
        "shuffled test, the rules stand in for agents that react to prices. A planted signal "
        "repeats or reverses 60% of each move, which is far more than a real market offers. "
        f"The fee is {100 * fee:g}%."
    )
    title = f"Rejections in percent, of {markets} markets of {days} days (synthetic data)"
    return Table.plain("calibration", title, records, [note])
