"""The same decisions filled again: under other fees, with slippage, and late."""

import math
from typing import Any

import numpy as np

from fsra.errors import InputError
from fsra.run.portfolio import PortfolioRun
from fsra.run.track import HasTrack, Track
from fsra.simulator.paths import Floats, Paths, buy_and_hold, orders, replay
from fsra.simulator.portfolio_paths import held_equally, refilled

HIGHEST_FEE = 0.1


def _is_portfolio(run: HasTrack) -> bool:
    return isinstance(run, PortfolioRun) or run.track.held.shape[1] > 1


def rerun_with(run: HasTrack, fee: Any = None, slippage: float = 0, delay: int = 0) -> Floats:
    """Fill the same decisions under other costs. No strategy is asked again.

    Args:
        run: A run, or a track, whose positions are then taken as targets.
        fee: A share of each trade, or an array of them. The default is the run's own.
        slippage: The share of the price by which each fill moves against the trade.
        delay: The days by which each decision is filled late.

    Returns:
        The total return in percent, in the shape of `fee`. At the run's own fee it is the run's.
    """
    track = Track.of(run)
    fee = np.asarray(track.costs.fee if fee is None else fee) + slippage
    if delay < 0 or slippage < 0 or not ((fee >= 0) & (fee < 1)).all():
        raise InputError(
            "Give a delay of 0 days or more, and costs from 0 to below 1: 0.004 is 0.4%."
        )
    # What a refill cannot know, such as the costs inside a log's own cash, stays as it was.
    own = 100 + _refilled(run, np.asarray(track.costs.fee), 0)
    unknown = (100 + track.total_return) / own if own > 0 else 1.0
    return (100 + _refilled(run, fee, delay)) * unknown - 100


def _refilled(run: HasTrack, fee: Floats, delay: int) -> Floats:
    track = run.track
    if _is_portfolio(run):
        is_sleeves = "sleeves" in track.labels.variant.split("+")
        return refilled(track, fee, delay, track.costs.starting_share if is_sleeves else 0.0)
    prices, costs = Paths.of(run).prices, track.costs
    actions, targets = orders(run)
    late = np.concatenate([np.full(delay, np.nan), actions])[: len(actions)]
    return replay(prices, late, costs, ([False] * delay + targets)[: len(actions)], fee).total


def break_even_fee(run: HasTrack, against: str = "buy_and_hold") -> float | None:
    """Find the fee at which a run's lead is gone.

    Args:
        run: A run, or a track with positions.
        against: "buy_and_hold", which pays the same fee, or "zero".

    Returns:
        A share of each trade. None if it has no lead even for free, and infinity if it still has
        one at 10%.
    """
    if against not in ("buy_and_hold", "zero"):
        raise InputError(f"against is {against!r}. Give 'buy_and_hold' or 'zero'.")
    fees = np.linspace(0, HIGHEST_FEE, 1001)
    lead = rerun_with(run, fees)
    if against == "buy_and_hold" and _is_portfolio(run):
        lead = lead - held_equally(run.track, fees)
    elif against == "buy_and_hold":
        lead = lead - buy_and_hold(Paths.of(run).prices, run.track.costs, fees).total
    if lead[0] <= 1e-9:
        return None
    if lead.min() > 0:
        return math.inf
    n = int(np.argmax(lead <= 0))
    return float(np.interp(0, [lead[n], lead[n - 1]], [fees[n], fees[n - 1]]))
