"""The speed of verdicts."""

import time
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from typing import Any

import numpy as np
from invented import synthetic_prices

import fsra
from fsra import evidence


def seconds(work: Callable[[], Any]) -> float:
    """Processor time, which other programs disturb less than the clock."""
    start = time.process_time()
    work()
    return time.process_time() - start


def momentum(view: fsra.View) -> float:
    return 0.5 if view.price > view.prices.tail(20).mean() else -0.5


def speed() -> None:
    prices = synthetic_prices("no signal", 3000, 1, np.random.default_rng(0))[-3001:, 0]
    days = [date(2015, 1, 1) + timedelta(days=n) for n in range(len(prices))]
    market = fsra.Market("X", days, prices)
    took = seconds(partial(evidence.verdict, fsra.backtest(market, momentum)))
    print(f"A verdict on 3,000 days of a function, with its imports: {took:.2f} s (target 10 s)")
    for strategy in (momentum, "sma", "macd"):
        run = fsra.backtest(market, strategy, days[-61])
        took = seconds(partial(evidence.timing_test, run, 10_000))
        print(f"10,000 placebos for 60 days of {run.labels.strategy}: {took:.2f} s (target 1 s)")
    many = synthetic_prices("no signal", 250, 100, np.random.default_rng(0))[-251:]
    weights = np.random.default_rng(1).dirichlet(np.ones(100), 250)
    took = seconds(
        partial(evidence.timing_test, evidence.Track.from_positions(days[:251], many, weights))
    )
    print(f"1,999 placebos for 250 days of 100 assets: {took:.2f} s")
    positions = np.random.default_rng(2).random((100, 365))
    logs = [
        evidence.Track.from_positions(days[:366], prices[:366], own, name=f"Run {number}")
        for number, own in enumerate(positions)
    ]
    took = seconds(partial(evidence.verdict, logs))
    print(f"A verdict on 100 runs of 365 days, with 9,999 placebos each: {took:.2f} s")


if __name__ == "__main__":
    speed()
