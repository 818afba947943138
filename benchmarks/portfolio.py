"""How a portfolio's baseline grows with assets and days, beside vectorbt if that is installed."""

import time
import tracemalloc
from datetime import date, timedelta
from importlib.util import find_spec

import numpy as np

import fsra
from fsra.baselines.allocations import ALLOCATIONS

FEE = 0.004


def markets(assets: int, days: int) -> dict[str, fsra.Market]:
    """Random walks, each with a price on so many days and one more."""
    moves = np.random.default_rng(0).normal(0, 0.02, (assets, days + 1))
    dates = [date(2010, 1, 1) + timedelta(days=n) for n in range(days + 1)]
    prices = 100 * np.exp(moves.cumsum(axis=1))
    return {f"A{n}": fsra.Market(f"A{n}", dates, own.tolist()) for n, own in enumerate(prices)}


def timed(given: dict[str, fsra.Market], baseline: str) -> tuple[float, fsra.Run]:
    """Processor seconds to align the markets and run the baseline."""
    start = time.process_time()
    run = fsra.backtest(fsra.Basket(given), baseline, costs=fsra.Costs(fee=FEE))
    return time.process_time() - start, run


def vectorbt_timed(prices: np.ndarray) -> tuple[float, float]:
    """Its seconds once compiled, and its total return, for equal weights every day."""
    import vectorbt

    targets = np.full(prices.shape, 1 / prices.shape[1])
    targets[-1] = np.nan
    for _ in range(2):
        start = time.process_time()
        worth = vectorbt.Portfolio.from_orders(
            prices,
            targets,
            size_type="targetpercent",
            group_by=True,
            cash_sharing=True,
            call_seq="auto",
            fees=FEE,
            init_cash=1e6,
        ).value()
    return time.process_time() - start, 100 * (worth.iloc[-1] / 1e6 - 1)


if __name__ == "__main__":
    timed(markets(3, 40), "minimum_variance")  # imports are no part of a run's speed
    for assets, days in ((50, 2500), (500, 250), (500, 2500)):
        given = markets(assets, days)
        seconds, run = timed(given, "equal_weight")
        print(f"{assets} assets, {days} days: {seconds:.2f} s")
    tracemalloc.start()
    timed(markets(500, 2500), "equal_weight")
    print(f"peak memory, with the markets: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
    tracemalloc.stop()
    others = {name: timed(given, name)[0] for name in ALLOCATIONS}
    for name, seconds in others.items():
        print(f"{name}: {seconds:.2f} s")
    optimiser = others.pop("minimum_variance")
    print(f"minimum_variance over the fastest other: {optimiser / min(others.values()):.1f} times")
    if find_spec("vectorbt"):
        seconds, total = vectorbt_timed(fsra.Basket(given).table.copy())
        print(f"vectorbt: {seconds:.2f} s, {total:.4f}% against {run.metrics['total_return']:.4f}%")
