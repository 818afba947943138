"""A portfolio's result: a run, with what it held of each asset."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fsra.market import Decision
from fsra.market.basket import Basket, Floats
from fsra.run.run import Entry, Run
from fsra.run.track import Track

if TYPE_CHECKING:
    import pandas as pd


class PortfolioLedger(NamedTuple):
    entries: Sequence[Entry]
    decisions: Sequence[Decision]
    values: Floats  # of each asset after each entry's trade


@dataclass(frozen=True, eq=False, repr=False)
class PortfolioRun(Run):
    """A strategy's result on a `Basket`. It has all that a `Run` has, and `weights`.

    Its `prices` are the basket's index at equal weights, its `positions` the sums of its weights,
    and its `actions` the sums of its targets.

    Args:
        values: What is held of each asset after each day's trade, of shape (days + 1, assets).
    """

    values: Floats = field(default_factory=lambda: np.zeros((0, 0)))

    @property
    def basket(self) -> Basket:
        """The assets that it traded."""
        assert isinstance(self.market, Basket)
        return self.market

    @property
    def asset_prices(self) -> Floats:
        """Each asset's price, of shape (days + 1, assets)."""
        first = self.basket.index(self.entries[0].day)
        return self.basket.table[first : first + len(self.entries)]

    @cached_property
    def shares(self) -> Floats:
        """The `weights` as an array of shape (days, assets)."""
        held = self.values[:-1]
        worth = held.sum(axis=1, keepdims=True) + [[entry.cash] for entry in self.entries[:-1]]
        return np.divide(held, worth, out=np.zeros_like(held), where=worth > 0)

    @property
    def weights(self) -> pd.DataFrame:
        """Each asset's share of net worth after each trade, by day and by symbol."""
        import pandas as pd

        days = pd.DatetimeIndex([entry.day for entry in self.entries[:-1]], name="day")
        return pd.DataFrame(self.shares, index=days, columns=list(self.basket.markets))

    @cached_property
    def track(self) -> Track:
        """Its days and net worth, with each asset's prices and weights."""
        assets = list(self.basket.markets)
        return replace(
            super().track, prices=self.asset_prices, positions=self.shares, assets=assets
        )

    def days_changed(self, other: Run) -> int:
        """On how many days this run's weights are not the other's, to the nearest percent."""
        if not isinstance(other, PortfolioRun):
            return super().days_changed(other)
        return int((np.abs(self.shares - other.shares).max(axis=1) >= 0.01).sum())

    def _facts(self) -> dict[str, str]:
        traded = sum(entry.traded > 0 for entry in self.entries)
        means = self.weights.mean().sort_values(key=abs, ascending=False, kind="stable")
        largest = [f"{symbol} {weight:z.0%}" for symbol, weight in means.head(6).items()]
        if len(means) > len(largest):
            largest.append(f"and {len(means) - len(largest)} more")
        return super()._facts() | {
            "Actions": f"traded on {traded} of {len(self.decisions)} days{self._undecided}",
            "Mean weights": ", ".join(largest),
        }
