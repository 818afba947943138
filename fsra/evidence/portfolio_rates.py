"""How often a portfolio's verdict finds skill, on invented assets that move together."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fsra.baselines.arrays import moving_average
from fsra.evidence.portfolio import alpha_p, alpha_t, either, hedged
from fsra.evidence.stand_in import Panel, p_value, scores
from fsra.evidence.uncertainty import LEVEL
from fsra.evidence.wide import forward_p
from fsra.run.track import Floats

WARM_UP = 20
SECTORS = 3


class Universe(NamedTuple):
    """Days are the first axis, markets the second and assets the last."""

    moves: Floats  # WARM_UP + N days
    betas: Floats
    edges: Floats  # each asset's planted alpha, a day
    news: Floats  # N days

    def past(self, days: int, power: int = 1) -> Floats:
        """The mean of the last `days` moves, or of their squares, as known at each decision."""
        return moving_average(self.moves**power, days)[WARM_UP - 1 : -1]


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
        edges[:, ::SECTORS] = 0.005
    hint = 0.2 if planted == "timing" else 0.0
    news = hint * shocks + (1 - hint**2) ** 0.5 * rng.standard_normal(shape)
    moves = edges + betas * market + sectors + rng.uniform(0.01, 0.025, shape[1:]) * shocks
    return Universe(np.clip(moves, -0.9, 0.9), betas, edges, news[WARM_UP:])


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
    "inverse volatility": lambda u: _scaled(u.past(WARM_UP, power=2) ** -0.5),
    "buys winners": lambda u: _best_third(u.past(WARM_UP)),
    "buys losers": lambda u: _best_third(-u.past(5)),
    "long losers, short winners": lambda u: _scaled(u.past(5).mean(-1, keepdims=True) - u.past(5)),
    "buys the market's dips": _buys_market_dips,
    "follows the news": lambda u: _best_third(u.news),
}


class Rates(NamedTuple):
    """The share of markets, in percent, in which each test finds skill at the 5% level."""

    selection: float
    timing: float
    either: float


def rates(u: Universe, manager: str, rng: np.random.Generator, placebos: int = 79) -> Rates:
    weights, moves = MANAGERS[manager](u), u.moves[WARM_UP:]
    _, t = alpha_t(hedged(weights, moves), moves.mean(axis=-1))
    selection = alpha_p(t, len(moves))
    panels = [Panel(np.arange(len(moves)), weights, moves)]
    found = scores(panels, placebos, rng)
    timing = np.maximum(p_value(found.z, found.placebos), forward_p(panels))
    return Rates(
        *(100 * float(np.mean(p <= LEVEL)) for p in (selection, timing, either(timing, selection)))
    )
