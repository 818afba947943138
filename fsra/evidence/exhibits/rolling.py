"""The results of a walk forward, by regime, with the study's own windows marked among them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np

from fsra.report import names
from fsra.report.plot import COLOURS, Plot, canvas
from fsra.report.results import NOT_RECORDED, model_notes
from fsra.report.table import Table
from fsra.run import Run
from fsra.simulator.paths import Floats
from fsra.study import Study

if TYPE_CHECKING:
    import pandas as pd

TREND = 10  # the rise or fall, in percent, beyond which a window is a bull or a bear
_COLOURS = {"bull": COLOURS[2], "sideways": COLOURS[0], "bear": COLOURS[1]}
_MARKERS = "^vosDP"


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

    def _leads(self) -> dict[str, Floats]:
        leads = {name: self._totals(name) - self.held for name in self.returns}
        return {
            name: own for name, own in leads.items() if name != names.STRATEGIES["buy_and_hold"]
        }

    def _chosen(self) -> dict[str, int]:
        """Each of the study's test windows, as the rolling one that starts on the same day."""
        starts = {n: self.study.window(self.asset, n).start for n in self.study.regimes(self.asset)}
        return {name: self.starts.index(day) for name, day in starts.items() if day in self.starts}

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
        for regime in ("all", *_COLOURS):
            inside = (self.regimes == regime) | (regime == "all")
            for name in self.returns if inside.any() else ():
                totals = self._totals(name)
                known = inside & np.isfinite(totals)
                record = {**self._head(), "regime": regime, "strategy": name}
                record |= {"windows": int(known.sum()), **_spread(totals[known], self.held[known])}
                records.append(record)
        note = (
            f"Returns are in percent, and leads over buy and hold in points. A bull or a bear "
            f"moves the price by more than {TREND}%, which is known only afterwards. Windows that "
            f"overlap are not separate evidence: these {len(self.starts):,} hold {self.separate} "
            "that do not."
        )
        title = names.titled(f"Walk forward, {self}", self.study)
        notes = [note, *model_notes(self.runs)]
        return Table.plain(
            f"{self.study.name}_walk_{self.asset}", title, records, notes, ("data", "asset")
        )

    def chosen_table(self) -> Table:
        records = [
            {**self._head(), "window": name, "start": self.starts[n], "trend": float(self.trend[n])}
            | {"percentile": _percentile(self.trend, n)}
            | {
                f"{strategy} percentile": _percentile(own, n)
                for strategy, own in self._leads().items()
            }
            for name, n in self._chosen().items()
        ]
        note = (
            f"Each is taken as the {self.days} days from its start. A percentile is the share of "
            "all windows with a lower trend or, for a strategy, a lower lead over buy and hold."
        )
        title = names.titled(f"The study's windows among all of {self.asset}'s", self.study)
        nothing = [{**self._head(), "window": "none starts on the first day of a rolling window"}]
        return Table.plain(
            f"{self.study.name}_walk_{self.asset}_chosen", title, records or nothing, [note]
        )

    def plot(self) -> Plot:
        leads, chosen = self._leads(), self._chosen()
        with canvas(names.titled(f"Walk forward, {self}", self.study), 3.4) as figure:
            left, right = figure.subplots(1, 2, width_ratios=(2, 3))
            limits = np.quantile(self.trend, [0, 0.99])
            parts = [np.clip(self.trend[self.regimes == regime], *limits) for regime in _COLOURS]
            labels = [regime.capitalize() for regime in _COLOURS]
            left.hist(parts, 40, stacked=True, color=[*_COLOURS.values()], alpha=0.6, label=labels)
            left.set(xlabel="Change of the price (%; the top 1% in the last bar)", ylabel="Windows")
            for step, (regime, colour) in enumerate(_COLOURS.items()):
                for n, own in enumerate(leads.values()):
                    if (values := own[(self.regimes == regime) & np.isfinite(own)]).size:
                        low, lower, middle, upper, high = np.quantile(
                            values, [0.05, 0.25, 0.5, 0.75, 0.95]
                        )
                        x = n + 0.25 * (step - 1)
                        right.vlines(
                            [x, x],
                            [low, lower],
                            [high, upper],
                            colour,
                            linewidths=[1, 7],
                            alpha=0.6,
                        )
                        right.plot([x], [middle], "_", color="black", gid=f"{regime} {[*leads][n]}")
            for (name, n), marker in zip(chosen.items(), _MARKERS * len(chosen), strict=False):
                style = {"marker": marker, "color": "black", "linestyle": "", "markersize": 5}
                label = f"The study's {name} window"
                left.plot([min(self.trend[n], limits[1])], [0], clip_on=False, label=label, **style)
                step = list(_COLOURS).index(self.regimes[n])
                places = np.arange(len(leads)) + 0.25 * (step - 1)
                right.plot(
                    places, [own[n] for own in leads.values()], gid=name, fillstyle="none", **style
                )
            right.axhline(0, color="#777777", linewidth=0.8)
            right.set_xticks(range(len(leads)), [names.stacked(name) for name in leads])
            right.set(
                ylabel="Lead over buy and hold (points)",
                xlabel="Median, middle half, and 5th to 95th percentile",
            )
            figure.legend(loc="outside lower center", ncols=3 if len(chosen) > 2 else 5, fontsize=7)
        return Plot(f"{self.study.name}_walk_{self.asset}", figure)


def _spread(totals: Floats, held: Floats) -> dict[str, Any]:
    if not totals.size:
        return {"source": NOT_RECORDED}
    low, middle, high = map(float, np.quantile(totals - held, [0.05, 0.5, 0.95]))
    ahead = 100 * float(np.mean(totals - held > 1e-9))
    leads = {"median_lead": middle, "lead_5th": low, "lead_95th": high, "percent_ahead": ahead}
    return {"median_return": float(np.median(totals)), **leads}


def _percentile(values: Floats, n: int) -> float | None:
    known = values[np.isfinite(values)]
    return 100 * float(np.mean(known < values[n] - 1e-9)) if np.isfinite(values[n]) else None
