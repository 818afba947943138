"""Runs as a plain log, which `fsra.judge` reads like anyone else's."""

from __future__ import annotations

import re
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


def _as_text(name: str) -> str:
    """Marked as text, if a spreadsheet would take it for a formula."""
    return f"'{name}" if re.match(r"\s*[=+\-@]|[\t\r]", name) else name


def _name(run: Run, runs: Sequence[Run]) -> str:
    """With its model, and with whichever other labels differ among the runs."""
    labels = run.labels
    differing = (
        getattr(labels, key)
        for key in ("protocol", "study", "regime")
        if any(getattr(other.labels, key) != getattr(labels, key) for other in runs)
    )
    about = ", ".join(filter(None, [labels.model, *differing]))
    return f"{labels.spec} ({about})" if about else str(labels.spec)


def _rows(run: Run, name: str, reading: str) -> Iterator[dict[str, object]]:
    for day, entry in enumerate(run.entries):
        cash = {"cash": entry.cash if day < len(run.decisions) else None}
        for asset, value in zip(run.track.assets, _values(run, day, reading), strict=True):
            yield {
                "date": entry.day,
                "run": _as_text(name),
                "repeat": run.labels.repeat,
                "asset": _as_text(asset),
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
    rows = (row for run in runs for row in _rows(run, _name(run, runs), reading))
    return pd.DataFrame(rows).set_index("date")
