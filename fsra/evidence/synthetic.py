"""Invented markets, and invented traders of every kind, on which the tests are calibrated."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fsra.baselines.arrays import moving_average
from fsra.baselines.rules import Rule
from fsra.baselines.signals import rule_actions
from fsra.errors import unknown
from fsra.run.track import Floats

WARM_UP = 30
VOLATILITY = 0.03
CORRELATION = 0.85  # between the assets of one market, as between large coins


class Kind(NamedTuple):
    shocks: str = "normal"  # or "clustered", "heavy" or "skewed"
    drift: float = 0.0  # a day
    memory: float = 0.0  # the share of yesterday's move that repeats
    turns: bool = False  # whether the drift changes sign halfway
    hint: float = 0.0  # the correlation of the news with the next move


NO_SIGNAL = {
    "no signal": Kind(),
    "no signal, clustered volatility": Kind("clustered"),
    "no signal, heavy tails": Kind("heavy"),
    "no signal, skewed": Kind("skewed"),
    "no signal, rising": Kind(drift=0.01),
    "no signal, falling": Kind(drift=-0.01),
}
MARKETS = {
    **NO_SIGNAL,
    "planted trend": Kind(memory=0.6),
    "planted reversal": Kind(memory=-0.6),
    "planted news": Kind(hint=0.3),
    "planted turn": Kind(drift=0.01, turns=True),
}


class World(NamedTuple):
    """Many markets of one kind. Days are the first axis, markets the second and assets the last."""

    prices: Floats  # WARM_UP + N + 1 days
    news: Floats  # N days, standard normal

    @property
    def window(self) -> Floats:
        return self.prices[WARM_UP:]

    def change(self, days: int) -> Floats:
        """The return over the last `days`, as it is known at each decision."""
        return self.prices[WARM_UP:-1] / self.prices[WARM_UP - days : -1 - days] - 1


def _shocks(name: str, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """With a mean of 0 and a variance of 1."""
    if name == "heavy":
        return rng.standard_t(3, shape) / 3**0.5
    if name == "skewed":
        return 1 - rng.exponential(1, shape)
    shocks = rng.standard_normal(shape)
    if name == "clustered":  # GARCH(1, 1)
        variance = np.ones(shape[1:])
        for day in range(1, len(shocks)):
            variance = 0.05 + 0.15 * shocks[day - 1] ** 2 + 0.8 * variance
            shocks[day] *= np.sqrt(variance)
    return shocks


def world(market: str, days: int, count: int, rng: np.random.Generator, assets: int = 1) -> World:
    if market not in MARKETS:
        raise unknown("market", market, MARKETS)
    kind = MARKETS[market]
    shocks = _shocks(kind.shocks, (WARM_UP + days + 1, count, 1), rng)
    if assets > 1:
        own = _shocks(kind.shocks, (len(shocks), count, assets), rng)
        shocks = CORRELATION**0.5 * shocks + (1 - CORRELATION) ** 0.5 * own
    coming = shocks[WARM_UP + 1 :]
    news = kind.hint * coming + (1 - kind.hint**2) ** 0.5 * rng.standard_normal(coming.shape)
    for day in range(1, len(shocks)):
        shocks[day] = kind.memory * shocks[day - 1] + (1 - kind.memory**2) ** 0.5 * shocks[day]
    drift = np.full((len(shocks), 1, 1), kind.drift)
    if kind.turns:
        drift[WARM_UP + 1 + days // 2 :] *= -1
    moves = np.clip(drift + VOLATILITY * shocks, -0.9, 0.9)
    return World(100 * np.cumprod(1 + moves, axis=0), news)


def synthetic_prices(market: str, days: int, count: int, rng: np.random.Generator) -> Floats:
    """Of shape (WARM_UP + days + 1, count)."""
    return world(market, days, count, rng).prices[..., 0]


class Trader(NamedTuple):
    family: str
    acts: Callable[[World, np.random.Generator], Floats]
    targets: bool = False  # whether its answers are positions, and not shares to trade


def _rule(rule: Rule) -> Trader:
    return Trader("rules", lambda w, _: rule_actions(rule, w.prices[:-1], WARM_UP))


def _reacting(days: int, sign: int, noise: float = 0.0) -> Trader:
    def acts(w: World, rng: np.random.Generator) -> Floats:
        felt = sign * w.change(days) / (VOLATILITY * days**0.5)
        return 0.5 * np.sign(felt + noise * rng.standard_normal(felt.shape))

    return Trader("agents", acts)


def _long_then_short(w: World, _: np.random.Generator) -> Floats:
    positions = np.ones_like(w.news)
    positions[len(positions) // 2 :] = -1
    return positions


def _slow_coin(w: World, rng: np.random.Generator) -> Floats:
    switches = rng.random(w.news.shape) < 0.1
    return np.where(np.cumsum(switches, axis=0) % 2, -1.0, 1.0)


def _below_its_start(w: World, _: np.random.Generator) -> Floats:
    return 0.5 * np.sign(w.window[0] - w.window[:-1])


def _trailing_stop(w: World, _: np.random.Generator) -> Floats:
    known = w.window[:-1]
    return np.where(known > 0.95 * np.maximum.accumulate(known, axis=0), 1.0, 0.0)


def _below_its_mean(w: World, _: np.random.Generator) -> Floats:
    known = w.window[:-1]
    seen = np.arange(1, len(known) + 1).reshape(-1, 1, 1)
    return np.where(known < np.cumsum(known, axis=0) / seen, 1.0, 0.0)


def _below_a_month(w: World, _: np.random.Generator) -> Floats:
    return np.sign(moving_average(w.prices, WARM_UP) - w.prices)[WARM_UP:-1]


RULES = {
    "SMA 3": Rule("sma", {"window": 3}),
    "SMA 15": Rule("sma"),
    "MACD": Rule("macd"),
    "Bollinger 3": Rule("bollinger", {"window": 3, "k": 0.5}),
    "Bollinger 20": Rule("bollinger"),
}
TRADERS = {
    **{name: _rule(rule) for name, rule in RULES.items()},
    "follows a day": _reacting(1, 1),
    "follows a week": _reacting(7, 1),
    "fades a day": _reacting(1, -1),
    "fades a week": _reacting(7, -1),
    "fades a week, with noise": _reacting(7, -1, noise=1),
    "follows the news": Trader("agents", lambda w, _: np.sign(w.news), targets=True),
    "tosses a coin": Trader("agents", lambda w, rng: rng.uniform(-1, 1, w.news.shape)),
    "always buys 0.3": Trader("agents", lambda w, _: np.full_like(w.news, 0.3)),
    "long, then short": Trader("logs", _long_then_short, targets=True),
    "switches every ten days or so": Trader("logs", _slow_coin, targets=True),
    "long below a month's mean": Trader("logs", _below_a_month, targets=True),
    "buys below its first price": Trader("stateful", _below_its_start),
    "holds below its running mean": Trader("stateful", _below_its_mean, targets=True),
    "trailing stop": Trader("stateful", _trailing_stop, targets=True),
}
