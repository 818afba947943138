"""Invented markets, and invented traders of every kind, on which calibration.py tries the tests."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fsra.baselines.rules import Rule, rule_actions
from fsra.market import Floats
from fsra.market.indicators import Arrays

WARM_UP = 30
VOLATILITY = 0.03
SECTORS = 3
CORRELATION = 0.85  # between the assets of one market, as between large coins


class Kind(NamedTuple):
    shocks: str = "normal"  # or "clustered", "heavy" or "skewed"
    drift: float = 0.0  # a day
    memory: float = 0.0  # the share of yesterday's move that repeats
    turns: bool = False  # whether the drift changes sign halfway
    hint: float = 0.0  # the correlation of the news with the next move
    chosen: str = ""  # how its window was picked, with hindsight


NO_SIGNAL = {
    "no signal": Kind(),
    "no signal, clustered volatility": Kind("clustered"),
    "no signal, heavy tails": Kind("heavy"),
    "no signal, skewed": Kind("skewed"),
    "no signal, rising": Kind(drift=0.01),
    "no signal, falling": Kind(drift=-0.01),
}
HINDSIGHT = {how: Kind(chosen=how) for how in ("high to low", "low to high", "from a high")}
PLANTED = {
    "planted trend": Kind(memory=0.6),
    "planted reversal": Kind(memory=-0.6),
    "planted news": Kind(hint=0.3),
    "planted news, low to high": Kind(hint=0.3, chosen="low to high"),
    "planted turn": Kind(drift=0.01, turns=True),
}
MARKETS = NO_SIGNAL | HINDSIGHT | PLANTED


class World(NamedTuple):
    """Many markets of one kind. Days are the first axis, markets the second and assets the last."""

    prices: Floats  # WARM_UP + N + 1 days
    news: Floats  # N days, standard normal
    foreseeable: Floats  # the part of each of the N moves that could be known beforehand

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


def _chosen(how: str, days: int, count: int, rng: np.random.Generator) -> Floats:
    """The shocks of windows that start at their high or low, and end at the other or well below."""
    kept = np.empty((0, days))
    while len(kept) < count:
        shocks = rng.standard_normal((20_000, days), dtype=np.float32)
        path = np.log1p(VOLATILITY * shocks).cumsum(axis=1) * (-1 if how == "low to high" else 1)
        ends = path[:, -1] < -0.16 if how == "from a high" else path.argmin(axis=1) == days - 1
        kept = np.concatenate([kept, shocks[ends & (path.max(axis=1) < 0)]])
    return kept[:count].T[..., None]


def world(market: str, days: int, count: int, rng: np.random.Generator, assets: int = 1) -> World:
    """With several assets, a window is chosen by their common move."""
    kind = MARKETS[market]
    shocks = _shocks(kind.shocks, (WARM_UP + days + 1, count, 1), rng)
    if kind.chosen:
        shocks[WARM_UP + 1 :] = _chosen(kind.chosen, days, count, rng)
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
    signal = kind.hint * news + kind.memory * shocks[WARM_UP:-1]
    return World(
        100 * np.cumprod(1 + moves, axis=0), news, drift[WARM_UP + 1 :] + VOLATILITY * signal
    )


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


def _like_a_small_model(w: World, rng: np.random.Generator) -> Floats:
    """It leans to buying, follows the week's move, and is noisy."""
    return np.clip(
        0.17 + 0.2 * np.sign(w.change(6)) + 0.22 * rng.standard_normal(w.news.shape), -1, 1
    )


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
    return np.sign(Arrays(WARM_UP).moving_average(w.prices, WARM_UP) - w.window)[:-1]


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
    "like a small model": Trader("agents", _like_a_small_model),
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


class Universe(NamedTuple):
    """Days are the first axis, markets the second and assets the last."""

    moves: Floats  # WARM_UP + N days
    betas: Floats
    edges: Floats  # each asset's planted alpha, a day
    news: Floats  # N days

    def past(self, days: int, power: int = 1) -> Floats:
        """The mean of the last `days` moves, or of their squares, as known at each decision."""
        return Arrays(WARM_UP - 1).moving_average(self.moves[:-1] ** power, days)


def universe(
    assets: int, days: int, count: int, rng: np.random.Generator, planted: str = ""
) -> Universe:
    """A heavy-tailed market that rises or falls, with betas from 0.3 to 1.7, and three sectors."""
    shape = (WARM_UP + days, count, assets)
    market = rng.choice([-0.003, 0.003], (count, 1)) + 0.015 * rng.standard_t(4, (*shape[:2], 1))
    betas = rng.uniform(0.3, 1.7, shape[1:])
    sectors = 0.01 * rng.standard_normal((*shape[:2], SECTORS))[..., np.arange(assets) % SECTORS]
    shocks = rng.standard_normal(shape)
    edges = np.zeros(shape[1:])
    if planted == "selection":
        edges[:, : assets // 3] = 0.005  # across the sectors
    hint = 0.2 if planted == "news" else 0.0
    news = hint * shocks + (1 - hint**2) ** 0.5 * rng.standard_normal(shape)
    moves = edges + betas * market + sectors + rng.uniform(0.01, 0.025, shape[1:]) * shocks
    return Universe(np.clip(moves, -0.9, 0.9), betas, edges, news[WARM_UP:])


def factor_moves(assets: int, days: int, count: int, rng: np.random.Generator) -> Floats:
    """Stocks whose loadings run from -1 to 1, on a factor with a Sharpe ratio of 1 a year."""
    market, factor = rng.standard_normal((2, days, count, 1))
    tilts = np.linspace(-1, 1, assets) * 0.01 * (factor + 252**-0.5)
    return 0.0004 + 0.012 * market + tilts + 0.015 * rng.standard_normal((days, count, assets))


def _scaled(weights: Floats) -> Floats:
    return weights / np.maximum(np.abs(weights).sum(axis=-1, keepdims=True), 1e-12)


def _best_third(values: Floats) -> Floats:
    return _scaled((values >= np.quantile(values, 2 / 3, axis=-1, keepdims=True)).astype(float))


def _always(weights: Floats, u: Universe) -> Floats:
    return np.broadcast_to(weights, u.news.shape).copy()


def _one_sector(u: Universe) -> Floats:
    return _always(_scaled((np.arange(u.betas.shape[-1]) % SECTORS == 0).astype(float)), u)


def _buys_market_dips(u: Universe) -> Floats:
    fell = u.past(5).mean(axis=-1, keepdims=True) < 0
    return _always(fell / u.betas.shape[-1], u)


MANAGERS: dict[str, Callable[[Universe], Floats]] = {
    "holds high betas": lambda u: _always(_best_third(u.betas), u),
    "holds one sector": _one_sector,
    "holds the first third": lambda u: _always(_best_third(-np.arange(u.betas.shape[-1])), u),
    "inverse volatility": lambda u: _scaled(u.past(20, power=2) ** -0.5),
    "buys winners": lambda u: _best_third(u.past(20)),
    "buys losers": lambda u: _best_third(-u.past(5)),
    "long losers, short winners": lambda u: _scaled(u.past(5).mean(-1, keepdims=True) - u.past(5)),
    "buys the market's dips": _buys_market_dips,
    "follows the news": lambda u: _best_third(u.news),
}
