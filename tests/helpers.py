import csv
import os
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import matplotlib
import nbformat
import pandas as pd

import fsra
from fsra.cli.notebooks import find

FIXTURES = Path(__file__).parent / "fixtures"
ROOT = Path(__file__).parent.parent
FSRA = [sys.executable, "-m", "fsra"]
FREE = fsra.Costs(fee=0)


def market_of(prices, **more):
    days = [date(2024, 3, 1) + timedelta(days=n) for n in range(len(prices))]
    return fsra.Market("X", days, prices, **more)


def playing(actions):
    return lambda view: actions[view.elapsed]


def rows_of(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def column(table, heading, group=None):
    """The cells that a table shows under a heading."""
    (key,) = [(g, h) for g, h in table.shown if h == heading and group in (None, g)]
    return list(table.shown[key])


def command(*words, cwd=None, **env):
    """Run fsra in a process of its own."""
    return subprocess.run(
        [*FSRA, *map(str, words)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env={**os.environ, **env},
        check=False,
    )


# The prices in every file of fixtures/prices, from 2024-03-01.
OPENS = [
    1000.5,
    1010.25,
    1005,
    1020.75,
    1030,
    1025.5,
    1040,
    1035.25,
    1050,
    1060.5,
    1055,
    1070,
    1080,
]
EXPECTED = {date(2024, 3, 1) + timedelta(days=n): price for n, price in enumerate(OPENS)}


def run_cells(number, until="", **parameters):
    """The names that a notebook's code leaves, run in this process with other parameters.

    It stops after the cell that defines the name `until`.
    """
    names = {}
    with matplotlib.rc_context(), pd.option_context("display.max_colwidth", 50):
        matplotlib.use("agg")
        for cell in nbformat.read(find(number), 4).cells:
            if cell.cell_type == "code" and until not in names:
                exec(cell.source, names)
                if "parameters" in cell.metadata.get("tags", ()):
                    names |= parameters
    return names
