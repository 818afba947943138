"""A portfolio's trades filled again, at many fees at once. A test holds this to `reweigh`."""

import numpy as np

from fsra.run.track import Floats, Track

_NEWTON_STEPS = 8  # each finds more of the assets that are bought, and two are usually enough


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


def refilled(track: Track, fee: Floats, delay: int = 0, start: float = 0.0) -> Floats:
    """The total return in percent for each fee, with each trade `delay` days late.

    The share `start` of the capital begins in equal amounts of the assets, and the rest in cash.
    """
    return _returns(track, [*[None] * delay, *_trades(track, start)], fee, start)


def held_equally(track: Track, fee: Floats) -> Floats:
    """The same for buying equal amounts of the track's assets on the first day."""
    days, assets = track.moves.shape
    trades = [np.full(assets, 1 / assets), *[None] * days]
    return _returns(track, trades, fee)
