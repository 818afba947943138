"""Weights from prices alone: the usual long-only baselines, and InvestorBench's optimiser."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fsra.baselines.rules import completed
from fsra.market import BasketView, Floats

SHRINKAGE = 0.1  # of a covariance matrix, towards its mean variance, so that it can be inverted
FIRST_PRICES = 7  # the history of `optimal_weights` begins so many days before a window


def returns_of(prices: Floats) -> Floats:
    """Daily returns as fractions, from prices of shape (days, assets)."""
    return prices[1:] / prices[:-1] - 1


def shrunk_covariance(returns: Floats) -> Floats:
    """The assets' covariance matrix, moved by `SHRINKAGE` towards their mean variance."""
    covariance = np.atleast_2d(np.cov(returns, rowvar=False))
    mean_variance = np.trace(covariance) / len(covariance)
    return (1 - SHRINKAGE) * covariance + SHRINKAGE * mean_variance * np.eye(len(covariance))


# Each gives numbers that the weights are proportional to, from prices of shape (days, assets).
def _equal(prices: Floats) -> Floats:
    return np.ones(prices.shape[1])


def _inverse_volatility(prices: Floats) -> Floats:
    volatility = returns_of(prices).std(axis=0)
    return 1 / np.maximum(volatility, 1e-12)


def _momentum(prices: Floats) -> Floats:
    """The best third by return. Those that tie with the last of them are held too."""
    gains = prices[-1] / prices[0]
    winners = max(1, round(len(gains) / 3))
    return (gains >= np.sort(gains)[-winners]).astype(float)


def _minimum_variance(prices: Floats) -> Floats:
    """Minimising w'Cw - 2 sum(w) over w >= 0 gives a multiple of the long-only optimum."""
    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import nnls

    returns = returns_of(prices)
    centred = returns - returns.mean(axis=0)
    if not centred.any():
        return _equal(prices)
    if len(centred) < centred.shape[1]:
        return _minimum_variance_by_day(centred)
    covariance = shrunk_covariance(returns)
    root = cholesky(covariance / covariance.max())
    return nnls(root, solve_triangular(root, _equal(prices), trans="T"))[0]


def _minimum_variance_by_day(centred: Floats) -> Floats:
    """The same with an unknown for each day, which is far less work if there are more assets.

    C is a multiple of I + X'X, where X is the scaled returns. The optimum is w = max(1 - X'y, 0)
    for the y that minimises |y|² + |w|². That is quadratic once it is known which assets are held,
    so Newton's steps end exactly.
    """
    x = centred * np.sqrt((1 - SHRINKAGE) / SHRINKAGE / (centred**2).sum(axis=0).mean())

    def loss(y: Floats) -> float:
        return float(y @ y + np.sum(np.maximum(1 - y @ x, 0) ** 2))

    y = np.zeros(len(x))
    while True:
        held = y @ x < 1
        goal = np.linalg.solve(np.eye(len(x)) + x[:, held] @ x[:, held].T, x[:, held].sum(axis=1))
        steps = (y + (goal - y) / 2**halvings for halvings in range(40))
        better = next((step for step in steps if loss(step) < loss(y)), None)
        if better is None or np.array_equal(goal @ x < 1, held):
            return np.maximum(1 - goal @ x, 0)
        y = better


def optimal_weights(prices: Floats, directions: Sequence[float]) -> Floats:
    """InvestorBench's optimiser: maximise mean - variance, and scale the absolute weights to 1.

    Args:
        prices: Of shape (days, assets).
        directions: 1 bounds an asset's weight to [0, 1], -1 to [-1, 0], and 0 to zero.
    """
    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import lsq_linear

    sides = np.array(directions)
    free = sides != 0
    weights = np.zeros(len(sides))
    if len(prices) < FIRST_PRICES or not free.any() or not np.ptp(prices, axis=0).any():
        return weights
    returns = returns_of(prices)
    means = (1 - SHRINKAGE) * returns.mean(axis=0) + SHRINKAGE * returns.mean()
    # With C = R'R, maximising m'w - w'Cw is minimising |Rw - b| for R'b = m / 2.
    root = cholesky(shrunk_covariance(returns)[np.ix_(free, free)])
    goal = solve_triangular(root, means[free] / 2, trans="T")
    bounds = np.minimum(sides[free], 0), np.maximum(sides[free], 0)
    weights[free] = lsq_linear(root, goal, bounds, method="bvls", tol=1e-14).x.round(4)
    return weights / np.abs(weights).sum() if weights.any() else weights


class Definition(NamedTuple):
    """A portfolio's baseline: its title in tables, its parameters and how it weighs the assets."""

    title: str
    defaults: dict[str, int]  # `window`: the days of returns it reads; `every`: days between trades
    proportions: Callable[[Floats], Floats]


_WEEKLY = {"window": 30, "every": 7}
ALLOCATIONS = {
    "buy_and_hold": Definition("Buy and hold", {}, _equal),
    "equal_weight": Definition("Equal weight", {"every": 1}, _equal),
    "inverse_volatility": Definition("Inverse volatility", _WEEKLY, _inverse_volatility),
    "cross_momentum": Definition("Cross-sectional momentum", _WEEKLY, _momentum),
    "minimum_variance": Definition("Minimum variance", _WEEKLY, _minimum_variance),
}


@dataclass(frozen=True)
class Allocator:
    """A baseline with your own parameters, as in `Allocator("equal_weight", {"every": 7})`.

    Args:
        name: "buy_and_hold", "equal_weight", "inverse_volatility", "cross_momentum" or
            "minimum_variance".
        parameters: `window`, the days of returns that it reads (30), and `every`, the days between
            its trades (7, or 1 for equal weights). Until there are `window` days it holds equal
            weights.
    """

    name: str
    parameters: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        defaults = {name: own.defaults for name, own in ALLOCATIONS.items()}
        object.__setattr__(self, "parameters", completed("portfolio baseline", self, defaults))

    def __call__(self, view: BasketView) -> dict[str, float] | None:
        """The target weights on a day of rebalancing, and otherwise None."""
        every = self.parameters.get("every")
        if view.elapsed % every if every else view.elapsed:
            return None
        days = self.parameters.get("window", 0) + 1
        prices = view.history(days)
        proportions = ALLOCATIONS[self.name].proportions if len(prices) == days else _equal
        weights = proportions(prices)
        return dict(zip(view, (weights / weights.sum()).tolist(), strict=True))
