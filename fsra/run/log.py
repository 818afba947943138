"""Runs as a plain log, which `fsra.judge` reads like anyone else's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from fsra.errors import InputError
from fsra.market.basket import Allocation
from fsra.run.portfolio import PortfolioRun
from fsra.run.run import Run

if TYPE_CHECKING:
    import pandas as pd

_Value = float | str | None


def _reading(run: Run) -> str:
    """The form that says just what it decided. Holdings serve where neither of the others does."""
    traded = [d for d, entry in zip(run.decisions, run.entries, strict=False) if entry.traded]
    if isinstance(run, PortfolioRun):
        has_targets = all(isinstance(d, Allocation) and d.targets is not None for d in traded)
        return "positions" if has_targets else "holdings"
    if not any(decision.target for decision in run.decisions):
        return "trades"
    return "positions" if all(decision.target for decision in traded) else "holdings"


def _values(run: Run, day: int, reading: str) -> Sequence[_Value]:
    """One for each asset. An unreadable decision is blank, like the day that ends the window."""
    assets = run.track.assets
    if day == len(run.decisions):
        return [None] * len(assets)
    decision = run.decisions[day]
    if reading == "holdings":
        if isinstance(run, PortfolioRun):
            return [*map(float, run.values[day] / run.asset_prices[day])]
        return [run.entries[day].holdings]
    if decision.action is None:
        return [None] * len(assets)
    if isinstance(decision, Allocation):
        return ["hold"] * len(assets) if decision.targets is None else decision.targets.tolist()
    return [decision.action if decision.target or reading == "trades" else "hold"]


def _rows(run: Run, reading: str) -> Iterator[dict[str, object]]:
    labels = run.labels
    name = f"{labels.spec} ({labels.model})" if labels.model else str(labels.spec)
    for day, entry in enumerate(run.entries):
        cash = {"cash": entry.cash if day < len(run.decisions) else None}
        for asset, value in zip(run.track.assets, _values(run, day, reading), strict=True):
            yield {
                "date": entry.day,
                "run": name.lstrip("=+-@\t\r "),  # which a spreadsheet would take for a formula
                "repeat": labels.repeat,
                "asset": asset,
                reading: value,
                **(cash if reading == "holdings" else {}),
                "net_worth": entry.net_worth,
            }


def log_of(runs: Sequence[Run]) -> pd.DataFrame:
    """A row for each run, day and asset. Runs that decide in different forms give holdings."""
    import pandas as pd

    if not runs or not all(run.track.shares_window_with(runs[0].track) for run in runs):
        raise InputError("A log holds the runs of one window. Select its asset and its regime.")
    readings = set(map(_reading, runs))
    reading = readings.pop() if len(readings) == 1 else "holdings"
    return pd.DataFrame(row for run in runs for row in _rows(run, reading)).set_index("date")
