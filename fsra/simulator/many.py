"""The ledger in arrays, for statistics that need thousands of runs. Tests hold it to `Account`.

`simulate_many` runs many series of actions on one path of prices, and is the fastest. `replay` also
takes many paths, targets and fees. `refilled` fills any run's decisions again at other costs.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fsra.errors import InputError
from fsra.market import Floats
from fsra.protocol import DESCRIBED, Costs
from fsra.run import Run
from fsra.run.identity import SLEEVES
from fsra.run.track import HasTrack, Track
from fsra.simulator.account import CAPITAL

_TILE = 50_000  # numbers that fit a CPU's cache
_NEWTON_STEPS = 8  # each finds more of the assets that are bought, and two are usually enough


def simulate_many(prices: ArrayLike, actions: ArrayLike, costs: Costs = DESCRIBED.costs) -> Floats:
    """Run many series of actions on one path of prices, all at once.

    Args:
        prices: N + 1 prices. The last one only values the portfolio.
        actions: Of shape (series, N). Above 0 is the share of cash to spend, and below 0 the
            share of holdings to sell.
        costs: What each trade is charged, and the share that starts invested.

    Returns:
        Net worth of shape (series, N + 1). Each series starts at 1,000,000.
    """
    prices, actions = np.asarray(prices, dtype=float), np.asarray(actions, dtype=float)
    if prices.ndim != 1 or actions.shape[1:] != (len(prices) - 1,) or not actions.size:
        raise InputError(
            f"Prices have shape {prices.shape} and actions {actions.shape}. Give N + 1 prices and "
            "a row of N actions for each series."
        )
    if not (np.isfinite(prices) & (prices > 0)).all():
        raise InputError("A price is missing or not above zero. Correct it.")
    # Each day's row holds its actions until it is overwritten with the net worth that they lead to.
    worth = np.empty((len(prices), len(actions)))
    worth[0] = CAPITAL
    _copy_by_day(actions, worth[1:])
    _fill_all(prices, worth[1:], costs)
    return worth.T


def _copy_by_day(actions: Floats, days: Floats) -> None:
    """Check and transpose a tile at a time, so that each is read from memory only once."""
    size = len(actions) if actions.flags.f_contiguous else max(16, _TILE // len(days))
    for first in range(0, len(actions), size):
        tile = actions[first : first + size]
        if not (tile.min() >= -1 and tile.max() <= 1):
            raise InputError("An action is missing or outside -1 to 1. Use 0 for no trade.")
        days[:, first : first + size] = tile.T


def _steps(prices: Floats, costs: Costs) -> Floats:
    """For each day, the matrix that takes these rows to the next day's cash and holdings.

    They are cash, holdings, cash spent, units sold (negative), and 1 for a purchase and a sale.
    """
    p, keep, gas = prices[:-1], 1 - costs.fee, costs.gas
    cash: list[Any]
    units: list[Any]
    if costs.overdraft:
        cash, units = [1, 0, -1 - costs.fee, -keep * p, -gas * p, -gas * p], [0, 1, 1 / p, 1, 0, 0]
    else:
        cash, units = [1, 0, -1, -keep * p, 0, -gas * p], [0, 1, keep / p, 1, -gas, 0]
    entries = np.stack(np.broadcast_arrays(*cash, *units), axis=1).reshape(len(p), 2, 6)
    return np.ascontiguousarray(entries[:, :, : 6 if gas else 4])


def _fill_all(prices: Floats, days: Floats, costs: Costs) -> None:
    steps, zero = _steps(prices, costs), np.zeros(days.shape[1])
    rows, following = np.zeros((2, steps.shape[2], len(zero)))
    share = costs.starting_share
    rows[:2] = [[CAPITAL * (1 - share)], [CAPITAL * share / prices[0]]]
    for day, (step, action) in enumerate(zip(steps, days, strict=True)):
        cash, holdings, spent, sold = rows[:4]
        np.maximum(action, zero, out=spent)
        action -= spent
        np.multiply(action, holdings, out=sold)
        spent *= np.maximum(cash, zero) if costs.overdraft else cash
        if costs.gas:
            value = rows[2:4] * [[1], [-prices[day]]]
            covered = costs.overdraft or value * (1 - costs.fee) >= costs.gas * prices[day]
            rows[4:] = (value > 0) & covered
            rows[2:4] *= rows[4:]
        np.matmul(step, rows, out=following[:2])
        np.multiply(following[1], prices[day + 1], out=action)
        action += following[0]
        rows, following = following, rows


class Paths(NamedTuple):
    """One asset's prices, with the net worth and the positions of runs on them. Days come first."""

    prices: Floats  # N + 1 days
    worth: Floats  # N + 1 days
    positions: Floats  # N days

    @property
    def moves(self) -> Floats:
        """The asset's daily returns, as fractions."""
        return self.prices[1:] / self.prices[:-1] - 1

    @property
    def returns(self) -> Floats:
        """The runs' daily returns, as fractions. They are 0 after ruin."""
        return _share(self.worth[1:], self.worth[:-1], after_ruin=1.0) - 1

    @property
    def total(self) -> Floats:
        """The total return. It is in percent, like the next two."""
        return 100 * (self.worth[-1] / self.worth[0] - 1)

    @property
    def exposure(self) -> Floats:
        """What the mean position earns if it is held throughout, free of charge."""
        return compounded(self.positions.mean(axis=0) * self.moves)

    @property
    def before_fees(self) -> Floats:
        """What the positions earn free of charge."""
        return compounded(self.positions * self.moves)


def _share(part: Floats, whole: Floats, after_ruin: float) -> Floats:
    return np.divide(part, whole, out=np.full_like(whole, after_ruin), where=whole > 0)


def compounded(returns: Floats) -> Floats:
    """The total return in percent of daily fractions, along the first axis. Ruin is final."""
    return 100 * (np.prod(np.maximum(1 + returns, 0), axis=0) - 1)


def price_path(track: Track) -> Floats:
    """The prices of a track of one asset. Any other track is refused."""
    if track.prices is None or track.prices.shape[1] != 1:
        raise InputError(f"This needs the prices of just one asset, which {track!r} lacks.")
    return track.prices[:, 0]


def orders(run: HasTrack) -> tuple[Floats, list[bool]]:
    """A run's actions, and for each whether it is a target. A track's are its positions."""
    if not isinstance(run, Run):
        positions = Track.of(run).held[:, 0]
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
    worth, positions = np.full((len(prices), *shape), CAPITAL), np.empty((len(actions), *shape))
    cash, held = CAPITAL * (1 - costs.starting_share), CAPITAL * costs.starting_share
    with np.errstate(all="ignore"):  # what follows ruin means nothing, and is overwritten
        for day, is_target in enumerate(np.broadcast_to(targets, len(actions))):
            trade = _rebalance if is_target else _fill
            gas = costs.gas * prices[day] if costs.gas else None
            cash, held = trade(actions[day], cash, held, fee, gas, costs.overdraft)
            positions[day] = held / (cash + held)
            held = held * (prices[day + 1] / prices[day])
            worth[day + 1] = cash + held
    return _until_ruin(Paths(prices, worth, positions))


def _until_ruin(paths: Paths) -> Paths:
    _, worth, positions = paths
    if not worth.min() > 0:
        is_ruined = ~np.logical_and.accumulate(worth > 0)
        worth[is_ruined] = positions[is_ruined[:-1] | ~np.isfinite(positions)] = 0
    return paths


def _fill(action: Any, cash: Any, held: Any, fee: Any, gas: Any, overdraft: bool) -> list[Any]:
    """The cash and the value held after a trade."""
    spent = np.fmax(action, 0) * np.maximum(cash, 0)
    sold = np.fmax(-action, 0) * np.maximum(held, 0)
    for_buying, for_selling = fee * spent, fee * sold
    if gas is not None:
        if not overdraft:  # a trade must cover its own costs
            spent, sold = spent * (for_buying + gas <= spent), sold * (for_selling + gas <= sold)
        for_buying, for_selling = (spent > 0) * (for_buying + gas), (sold > 0) * (for_selling + gas)
    bought = spent - sold
    if overdraft:
        return [cash - bought - for_buying - for_selling, held + bought]
    return [cash - bought - for_selling, held + bought - for_buying]


def _rebalance(target: Any, cash: Any, held: Any, fee: Any, gas: Any, _: bool) -> list[Any]:
    worth = cash + held
    is_off = np.abs(target * worth - held) > 1e-9 * np.abs(worth)
    left = worth if gas is None else worth - gas
    target = np.where(left <= fee * np.abs(held), 0.0, target)
    gap = target * left - held
    after = left - fee * np.abs(gap) / (1 + np.copysign(fee, gap) * target)
    trades = is_off & (gap != 0)
    return [np.where(trades, (1 - target) * after, cash), np.where(trades, target * after, held)]


def buy_and_hold(prices: Floats, costs: Costs, fee: Any = None) -> Paths:
    """Like `replay`, for spending all the cash on the first day and never trading again."""
    fee = costs.fee if fee is None else fee
    start = CAPITAL * (1 - costs.starting_share), CAPITAL * costs.starting_share
    cash, bought = _fill(1.0, *start, fee, costs.gas * prices[0], costs.overdraft)
    held = bought * np.expand_dims(prices / prices[0], [*range(prices.ndim, 1 + np.ndim(fee))])
    worth = cash + held
    positions = _share(held[:-1], worth[:-1], after_ruin=0.0)
    worth[0] = CAPITAL
    return _until_ruin(Paths(prices, worth, positions))


def benchmark_of(track: Track) -> Floats | None:
    """The net worth that a track is measured against, after the track's own costs."""
    if track.benchmark is not None or track.prices is None:
        return track.benchmark
    if track.prices.shape[1] == 1:
        return buy_and_hold(track.prices[:, 0], track.costs).worth
    growth = (track.prices[1:] / track.prices[0]).mean(axis=1)
    return np.array([1, *(growth / (1 + track.costs.fee))])  # a portfolio starts in cash


def refilled(run: HasTrack, fee: Floats, delay: int = 0) -> Floats:
    """Fill the same decisions again, on one asset or many. No strategy is asked.

    Args:
        run: A run, or a track, whose positions are then taken as targets.
        fee: Shares of each trade, of any shape.
        delay: The days by which each decision is filled late.

    Returns:
        The total return in percent for each fee.
    """
    track = Track.of(run)
    if _has_weights(run):
        is_sleeves = SLEEVES in track.labels.variant.split("+")
        start = track.costs.starting_share if is_sleeves else 0.0
        return _returns(track, [*[None] * delay, *_trades(track, start)], fee, start)
    actions, targets = orders(run)
    late = np.concatenate([np.full(delay, np.nan), actions])[: len(actions)]
    targets = ([False] * delay + targets)[: len(actions)]
    return replay(price_path(track), late, track.costs, targets, fee).total


def held(run: HasTrack, fee: Floats) -> Floats:
    """Like `refilled`, for buying equal amounts of the run's assets on the first day."""
    track = Track.of(run)
    if not _has_weights(run):
        return buy_and_hold(price_path(track), track.costs, fee).total
    days, assets = track.moves.shape
    return _returns(track, [np.full(assets, 1 / assets), *[None] * days], fee)


def _has_weights(run: HasTrack) -> bool:
    """Whether it decided on weights by symbol, as on a basket, and not on one number."""
    return run.market.is_basket if isinstance(run, Run) else run.track.held.shape[1] > 1


def _trades(track: Track, start: float) -> list[Floats | None]:
    """Each day's weights, or None on a day when they only moved with the prices."""
    held, moves = track.held, track.moves
    growth = np.maximum(1 + (held * moves).sum(axis=1, keepdims=True), 1e-300)
    drifted = np.vstack(
        [np.full(held.shape[1], start / held.shape[1]), (held * (1 + moves) / growth)[:-1]]
    )
    traded = np.abs(held - drifted).max(axis=1) > 1e-9
    return [weights if did else None for weights, did in zip(held, traded, strict=True)]


def _returns(track: Track, trades: list[Floats | None], fee: Floats, start: float = 0.0) -> Floats:
    """`reweigh` for each fee. The share `start` of the capital begins equally in the assets."""
    assert track.prices is not None
    capital, assets = float(track.worth[0]), track.prices.shape[1]
    cash = np.full(fee.shape, capital * (1 - start))
    held = np.full((*fee.shape, assets), capital * start / assets)
    for targets, prices, moves in zip(trades, track.prices, track.moves, strict=False):
        if targets is not None:
            gas = track.costs.gas * (((targets != 0) | (held != 0)) @ prices)
            after_gas = left = np.maximum(cash + held.sum(axis=-1) - gas, 0)
            for _ in range(_NEWTON_STEPS):
                sides = np.sign(targets * left[..., None] - held)
                left = (after_gas + fee * (sides * held).sum(axis=-1)) / (
                    1 + fee * (sides @ targets)
                )
            held = targets * np.maximum(left, 0)[..., None]
            cash = np.maximum(left, 0) - held.sum(axis=-1)
        held = held * (1 + moves)
        solvent = cash + held.sum(axis=-1) > 0
        cash, held = cash * solvent, held * solvent[..., None]
    return 100 * ((cash + held.sum(axis=-1)) / capital - 1)
