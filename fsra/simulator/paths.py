"""The ledger on many price paths at once, with the positions held. Days are the first axis."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fsra.errors import InputError
from fsra.protocol import Costs
from fsra.run import Run
from fsra.run.track import HasTrack, Track
from fsra.simulator.account import CAPITAL

Floats = NDArray[np.float64]


class Paths(NamedTuple):
    prices: Floats  # N + 1 days
    worth: Floats  # N + 1 days
    positions: Floats  # N days

    @classmethod
    def of(cls, run: HasTrack) -> "Paths":
        """The path of a run, or of a track that has the positions of one asset."""
        track = Track.of(run)
        return cls(price_path(track), track.worth, track.held[:, 0])

    @property
    def moves(self) -> Floats:
        return self.prices[1:] / self.prices[:-1] - 1

    @property
    def returns(self) -> Floats:
        return _share(self.worth[1:], self.worth[:-1], after_ruin=1.0) - 1

    @property
    def total(self) -> Floats:
        """In percent, like the next two."""
        return 100 * (self.worth[-1] / self.worth[0] - 1)

    @property
    def exposure(self) -> Floats:
        """What the mean position earns if it is held throughout, free of charge."""
        return compounded(self.positions.mean(axis=0) * self.moves)

    @property
    def before_fees(self) -> Floats:
        return compounded(self.positions * self.moves)


def _share(part: Floats, whole: Floats, after_ruin: float) -> Floats:
    return np.divide(part, whole, out=np.full_like(whole, after_ruin), where=whole > 0)


def compounded(returns: Floats) -> Floats:
    return 100 * (np.prod(np.maximum(1 + returns, 0), axis=0) - 1)


def price_path(track: Track) -> Floats:
    if track.prices is None or track.prices.shape[1] != 1:
        raise InputError(f"This needs the prices of just one asset, which {track!r} lacks.")
    return track.prices[:, 0]


def orders(run: HasTrack) -> tuple[Floats, list[bool]]:
    """A run's actions, and for each whether it is a target. A track's are its positions."""
    if not isinstance(run, Run):
        positions = Paths.of(run).positions
        return positions, [True] * len(positions)
    return np.array([e.action for e in run.entries[:-1]]), [d.target for d in run.decisions]


def replay(
    prices: Floats, actions: Floats, costs: Costs, targets: ArrayLike = False, fee: Any = None
) -> Paths:
    """`simulator.fill` and `rebalance` for arrays. A NaN action is no trade.

    Prices and actions broadcast after their first axis, and so does `fee`, which overrides.
    """
    fee = costs.fee if fee is None else fee
    shape = np.broadcast_shapes(prices.shape[1:], actions.shape[1:], np.shape(fee))
    worth = np.full((len(prices), *shape), CAPITAL)
    positions = np.empty((len(actions), *shape))
    cash, held = worth[0] * (1 - costs.starting_share), worth[0] * costs.starting_share
    for day, target in enumerate(np.broadcast_to(targets, len(actions))):
        trade = _rebalance if target else _fill
        done, *after = trade(
            actions[day], cash, held, fee, costs.gas * prices[day], costs.overdraft
        )
        cash, held = np.where(done, after[0], cash), np.where(done, after[1], held)
        positions[day] = _share(held, cash + held, after_ruin=0.0)
        held = held * (prices[day + 1] / prices[day])
        solvent = (cash + held > 0) & (worth[day] > 0)
        cash, held = np.where(solvent, cash, 0.0), np.where(solvent, held, 0.0)
        worth[day + 1] = cash + held
    return Paths(prices, worth, positions)


def _fill(action: Any, cash: Any, held: Any, fee: Any, gas: Any, overdraft: bool) -> list[Any]:
    """Whether there is a trade, then the cash and the value held after it."""
    buys = action > 0
    value = action * np.where(buys, cash, -held)
    cost = fee * value + gas
    change = np.where(buys, value, -value)
    from_cash = cost if overdraft else np.where(buys, 0.0, cost)
    done = (value > 0) & (overdraft | (cost <= value))
    return [done, cash - change - from_cash, held + change - (cost - from_cash)]


def _rebalance(target: Any, cash: Any, held: Any, fee: Any, gas: Any, _: bool) -> list[Any]:
    worth = cash + held
    done = np.abs(target * worth - held) > 1e-9 * np.abs(worth)
    left = worth - gas
    target = np.where(left <= fee * np.abs(held), 0.0, target)
    gap = target * left - held
    after = left - fee * np.abs(gap) / (1 + np.copysign(fee, gap) * target)
    return [done & (gap != 0), (1 - target) * after, target * after]


def buy_and_hold(prices: Floats, costs: Costs, fee: Any = None) -> Paths:
    actions = np.zeros(len(prices) - 1)
    actions[0] = 1
    return replay(prices, actions, costs, fee=fee)


def benchmark_of(track: Track) -> Floats | None:
    """The net worth that a track is measured against, after the track's own costs."""
    if track.benchmark is not None or track.prices is None:
        return track.benchmark
    if track.prices.shape[1] == 1:
        return buy_and_hold(track.prices[:, 0], track.costs).worth
    growth = (track.prices[1:] / track.prices[0]).mean(axis=1)
    return np.array([1, *(growth / (1 + track.costs.fee))])  # a portfolio starts in cash
