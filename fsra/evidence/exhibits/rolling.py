"""The results of a walk forward, by regime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np

from fsra.report import names
from fsra.report.exhibit import model_notes
from fsra.report.table import Table
from fsra.run import NOT_RECORDED, Run
from fsra.simulator.paths import Floats
from fsra.study import Study

if TYPE_CHECKING:
    import pandas as pd

TREND = 10  # the rise or fall, in percent, beyond which a window is a bull or a bear


@dataclass(frozen=True, eq=False, repr=False)
class Rolling:
    study: Study
    asset: str
    days: int
    starts: Sequence[date]
    separate: int  # how many of the windows do not overlap
    trend: Floats  # the price's change in each window, in percent
    held: Floats  # the return of buying and holding
    returns: Mapping[str, Mapping[date, float]]  # by strategy and start
    runs: Sequence[Run]  # of those strategies that are not rules
    notes: Sequence[str] = ()  # on the data

    def __repr__(self) -> str:
        return (
            f"{self.asset}: {len(self.starts):,} windows of {self.days} days, starting from "
            f"{self.starts[0]} to {self.starts[-1]}"
        )

    @property
    def regimes(self) -> Any:
        return np.select([self.trend > TREND, self.trend < -TREND], ["bull", "bear"], "sideways")

    def _totals(self, strategy: str) -> Floats:
        return np.array([self.returns[strategy].get(day, np.nan) for day in self.starts])

    def frame(self) -> pd.DataFrame:
        """A row for each window, with each strategy's total return."""
        import pandas as pd

        columns = {name: self._totals(name) for name in self.returns}
        index = pd.DatetimeIndex(self.starts, name="start")
        return pd.DataFrame({"regime": self.regimes, "trend": self.trend, **columns}, index)

    def _head(self) -> dict[str, Any]:
        return {"data": names.data_label(self.study), "asset": self.asset}

    def table(self) -> Table:
        records = []
        for regime in ("all", "bull", "sideways", "bear"):
            inside = (self.regimes == regime) | (regime == "all")
            for name in self.returns if inside.any() else ():
                totals = self._totals(name)
                known = inside & np.isfinite(totals)
                record = {**self._head(), "regime": regime, "strategy": name}
                record |= {"windows": int(known.sum()), **_spread(totals[known], self.held[known])}
                records.append(record | ({"note": " ".join(self.notes)} if self.notes else {}))
        note = (
            f"Returns are in percent, and leads over buy and hold in points. A bull or a bear "
            f"moves the price by more than {TREND}%, which is known only afterwards. Windows that "
            f"overlap are not separate evidence: these {len(self.starts):,} hold {self.separate} "
            "that do not."
        )
        title = names.titled(f"Walk forward, {self}", self.study)
        notes = list(dict.fromkeys([note, *self.notes, *model_notes(self.runs)]))
        return Table.plain(
            f"{self.study.name}_walk_{self.asset}", title, records, notes, ("data", "asset", "note")
        )


def _spread(totals: Floats, held: Floats) -> dict[str, Any]:
    if not totals.size:
        return {"source": NOT_RECORDED}
    low, middle, high = map(float, np.quantile(totals - held, [0.05, 0.5, 0.95]))
    ahead = 100 * float(np.mean(totals - held > 1e-9))
    leads = {"median_lead": middle, "lead_5th": low, "lead_95th": high, "percent_ahead": ahead}
    return {"median_return": float(np.median(totals)), **leads}
