"""Every benchmark, each beside what it is compared with. Name some to run only those.

The model server is the tests' stand-in, in a process of its own. vectorbt is needed for `matrix`,
and Linux for `notebooks`.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date, timedelta
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import nbformat
import numpy as np

import fsra
from fsra import paths
from fsra.cli.notebooks import every
from fsra.llm.store import Store

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from fake_server import FakeServer

LATENCY = 0.2


def _serve(latency: float, urls: Any) -> None:
    urls.put(FakeServer(latency).url)
    time.sleep(3600)


@contextmanager
def server(latency: float) -> Iterator[str]:
    urls: Any = multiprocessing.Queue()
    process = multiprocessing.Process(target=_serve, args=(latency, urls), daemon=True)
    process.start()
    try:
        yield urls.get()
    finally:
        process.kill()


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    """The shortest of several timings, which is the one least disturbed by other processes."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def megabytes(work: Callable[[], Any]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def live_lab(url: str, concurrency: int, models: Any = "fake") -> fsra.Lab:
    import openai  # noqa: F401  (its import is no part of a run's speed)

    lab = fsra.Lab("fsra", models, base_url=url, concurrency=concurrency, cache=tempfile.mkdtemp())
    lab.client.progress = False
    lab.study.download()
    return lab


def window() -> str:
    with server(LATENCY) as url:
        one = seconds(partial(live_lab(url, 1).run, "fs_reasoning", "BTC", "bull"))
        eight = seconds(partial(live_lab(url, 8).run, "fs_reasoning", "BTC", "bull"))
    return f"one at a time {one:.1f} s, 8 in flight {eight:.1f} s: {one / eight:.2f}x (target 3x)"


def grid() -> str:
    with server(LATENCY) as url:
        lab = live_lab(url, 32)
        took = seconds(lambda: lab.run([*fsra.RULES, "cryptotrade", "fs_reasoning"]))
    # Three calls in a row on the first day, then a reflection and a trade on each later one.
    chain = 1 + 2 * max(len(s.market.span(s.window)) for s in lab.settings())
    bound = LATENCY * max(chain, lab.client.calls / 32)
    return (
        f"{lab.client.calls} calls, longest chain {chain}, {took:.1f} s against a bound of "
        f"{bound:.1f} s: {took / bound:.2f}x (target 1.15x)"
    )


def matrix() -> str:
    rng = np.random.default_rng(0)
    prices = 100 * np.exp(np.cumsum(rng.normal(0, 0.02, 366)))
    actions = rng.uniform(-1, 1, (10_000, 365))
    ours = seconds(lambda: fsra.simulate_many(prices, actions), 15)
    peak = megabytes(lambda: fsra.simulate_many(prices, actions))
    text = f"{1000 * ours:.1f} ms and {peak:.0f} MB (target 500 MB)"
    if find_spec("vectorbt") is None:
        return f"{text}; install vectorbt to compare"
    import vectorbt

    # vectorbt starts in cash, so a first row buys the opening half free of charge.
    sizes = np.vstack([np.full(10_000, 0.5), actions.T, np.zeros(10_000)])
    close = np.concatenate([prices[:1], prices])[:, None]
    # It charges a purchase's fee on what is bought, and we on what is spent.
    fees = np.where(sizes > 0, 0.004 / 0.996, 0.004)
    fees[0] = 0

    def theirs() -> Any:
        return vectorbt.Portfolio.from_orders(
            close,
            sizes,
            size_type="percent",
            direction="longonly",
            fees=fees,
            init_cash=1e6,
            min_size=0,
        ).value()

    gap = np.abs(theirs().to_numpy()[-1] / fsra.simulate_many(prices, actions)[:, -1] - 1).max()
    other = seconds(theirs, 3)
    return (
        f"{text}; vectorbt {1000 * other:.0f} ms: {other / ours:.0f}x (target 50x), "
        f"final equity within {gap:.0e}"
    )


def _market(days: int) -> fsra.Market:
    rng = np.random.default_rng(0)
    dates = [date(2010, 1, 1) + timedelta(days=n) for n in range(days + 1)]
    text = "Funds bought more of the coin, and an analyst expects a rise. " * 6
    return fsra.Market(
        "X",
        dates,
        100 * np.exp(np.cumsum(rng.normal(0, 0.02, days + 1))),
        {day: {f"measure_{n}": rng.uniform(1, 1e6) for n in range(6)} for day in dates},
        {day: [fsra.Article(f"{day} story {n}", text) for n in range(4)] for day in dates},
    )


def replay() -> str:
    market = _market(1000)
    cache = tempfile.mkdtemp()
    lines = []

    def run(days: int, url: str | None = None) -> fsra.Run:
        client = fsra.Client(url, cache=cache, progress=False)
        return fsra.backtest(
            market, "fs_reasoning", end=market.days[days], model="fake", client=client
        )

    def measure(days: int) -> None:
        took, peak = seconds(lambda: run(days), 5), megabytes(lambda: run(days))
        size = sum(1 for _ in Store(cache).scan())
        lines.append(f"{days} days, {size} cached: {7 * days / took:.0f} calls/s, {peak:.0f} MB")

    with server(0) as url:
        run(100, url)
        measure(100)
        run(1000, url)
    measure(100)
    measure(1000)
    return "; ".join(lines) + " (target 5,000 calls/s, linear)"


def startup() -> str:
    def timed(*words: str) -> float:
        return seconds(
            lambda: subprocess.run([sys.executable, *words], capture_output=True, check=True), 7
        )

    pandas, package, cli = (
        timed("-c", "import pandas"),
        timed("-c", "import fsra"),
        timed("-m", "fsra", "--help"),
    )
    return (
        f"import pandas {pandas:.2f} s, import fsra {package:.2f} s ({package / pandas:.2f}x), "
        f"fsra --help {cli:.2f} s ({cli / pandas:.2f}x) (target 1.5x)"
    )


def notebooks() -> str:
    """`fsra reproduce --check`, beside the least that papermill could take for as many."""
    os.sched_setaffinity(0, sorted(cores := os.sched_getaffinity(0))[:2])
    folder, count = Path(tempfile.mkdtemp()), len(every())
    cell = nbformat.v4.new_code_cell("import pandas\nimport matplotlib.pyplot")
    spec = {"name": "python3", "display_name": "Python", "language": "python"}
    empty = nbformat.v4.new_notebook(cells=[cell], metadata={"kernelspec": spec})
    nbformat.write(empty, folder / "empty.ipynb")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "FSRA_FIGURES": str(paths.ROOT / "figures")}

    def command(*words: Any) -> None:
        done = subprocess.run(words, env=env, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)

    def papermill(number: int) -> None:
        command("papermill", folder / "empty.ipynb", folder / f"{number}.ipynb")

    command("fsra", "data", "download")
    with ThreadPoolExecutor(2) as pool:
        least = seconds(lambda: list(pool.map(papermill, range(count))))
    ours = seconds(lambda: command("fsra", "reproduce", "--check"))
    os.sched_setaffinity(0, cores)
    return (
        f"on two cores, fsra reproduce --check {ours:.0f} s, papermill on {count} notebooks that "
        f"only import {least:.0f} s: {ours / least:.2f}x (target 1.5x)"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        tempfile.tempdir = os.environ["FSRA_FIGURES"] = scratch
        for benchmark in (window, grid, matrix, replay, startup, notebooks):
            if benchmark.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                print(f"{benchmark.__name__}: {benchmark()}", flush=True)
