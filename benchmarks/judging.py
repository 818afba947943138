"""Time and memory of `fsra judge` on one log of 100 runs, as a user's command in a new process.

Run `python benchmarks/judging.py [DAYS] [READING...]`, on Linux or macOS.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

RUNS = 100
READINGS = ("positions", "trades", "holdings", "fills", "equity")


def write_logs(folder: Path, count: int) -> None:
    """Invented prices, and the same random strategies in the form of each reading."""
    rng = np.random.default_rng(0)
    days = pd.date_range("2022-01-01", periods=count + 1, name="date")
    prices = pd.Series(100 * np.exp(rng.normal(0, 0.02, count + 1).cumsum()), days, name="open")
    prices.to_csv(folder / "prices.csv")
    runs = {}
    for number in range(RUNS):
        held = pd.Series(rng.integers(0, 11, count), days[:-1])
        bought = held.diff().fillna(held)
        cash = 5000 - (bought * prices[:-1]).cumsum()
        columns = {"position": held / 10, "units": held, "quantity": bought, "cash": cash}
        columns |= {"price": prices[:-1], "equity": cash + held * prices[:-1]}
        runs[f"model {number}"] = pd.DataFrame(columns | {"action": bought / 10})
    log = pd.concat(runs, names=["model"])
    wanted = (["position"], ["action"], ["units", "cash"], ["quantity", "price"], ["equity"])
    for reading, own in zip(READINGS, wanted, strict=True):
        log[own].to_csv(folder / f"{reading}.csv")


def measure(folder: Path, reading: str) -> str:
    """The wall time, the CPU time and the peak memory of one command."""
    words = ["judge", f"{reading}.csv", "--as", reading, "--prices", "prices.csv"]
    words += ["--capital", "5000"] if reading == "fills" else []
    began = time.perf_counter()
    command = [sys.executable, "-m", "fsra", *words]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    wall = time.perf_counter() - began
    if status:
        sys.exit(f"The command failed on {reading}.")
    megabytes = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return f"{wall:.1f} s, {used.ru_utime + used.ru_stime:.1f} s of CPU, {megabytes:.0f} MB"


def main(days: str = "365", *readings: str) -> None:
    """Print a line for each reading."""
    with tempfile.TemporaryDirectory() as folder:
        write_logs(Path(folder), int(days))
        for reading in readings or READINGS:
            print(f"{RUNS} runs of {days} days as {reading}: {measure(Path(folder), reading)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
