"""Walk forward: every rolling window of an asset's history, not just the chosen ones.

Windows roll over the study's `history` file, or else its prices. Rules on one asset run in all
windows at once, as arrays. All else goes through the lab, a window at a time.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fsra.baselines.rules import Rule, choices, rule_actions
from fsra.errors import InputError, worded_for
from fsra.lab import Lab, listed
from fsra.lab.setting import Setting, terms
from fsra.lab.strategies import RULES, Pair, StrategyLike
from fsra.llm.spend import Estimate
from fsra.market import Floats, Market, Window, as_day
from fsra.market.coverage import notes_on_prices
from fsra.protocol import Costs, Spec
from fsra.report import Table, names
from fsra.report.exhibit import model_notes
from fsra.run import NOT_RECORDED, Run
from fsra.simulator.many import replay

if TYPE_CHECKING:
    import pandas as pd


TREND = 10  # the rise or fall, in percent, beyond which a window is a bull or a bear
Strategies = StrategyLike | Iterable[StrategyLike]


@dataclass(frozen=True, eq=False, repr=False)
class Rolling:
    """What `WalkForward.run` found. Read it with `table()` or `frame()`."""

    walk: WalkForward
    returns: pd.DataFrame  # by start and strategy, in percent
    trend: Floats  # the price's change in each window
    held: Floats  # the return of buying and holding
    notes: Sequence[str]  # on the data and the models

    def __repr__(self) -> str:
        starts = self.returns.index
        return (
            f"{self.walk.asset}: {len(starts):,} windows of {self.walk.days} days, starting from "
            f"{starts[0]:%Y-%m-%d} to {starts[-1]:%Y-%m-%d}"
        )

    @property
    def separate(self) -> int:
        """How many of the windows do not overlap."""
        return math.ceil(len(self.returns) / math.ceil(self.walk.days / self.walk.step))

    def frame(self) -> pd.DataFrame:
        """A row for each window, with its `regime`, its `trend` and each strategy's return."""
        regimes = np.select([self.trend > TREND, self.trend < -TREND], ["bull", "bear"], "sideways")
        return self.returns[[]].assign(regime=regimes, trend=self.trend).join(self.returns)

    def table(self) -> Table:
        """A row for each regime and strategy, with the spread of its leads over buy and hold."""
        regimes, study = self.frame().regime.to_numpy(), self.walk.lab.study
        records = [
            {"asset": self.walk.asset, "regime": regime, "strategy": name}
            | _spread(totals.to_numpy()[inside], self.held[inside])
            | ({"note": " ".join(self.notes)} if self.notes else {})
            for regime in ("all", "bull", "sideways", "bear")
            if (inside := (regimes == regime) | (regime == "all")).any()
            for name, totals in self.returns.items()
        ]
        note = (
            f"Returns are in percent, and leads over buy and hold in points. A bull or a bear "
            f"moves the price by more than {TREND}%, which is known only afterwards. Windows that "
            f"overlap are not separate evidence: these {len(regimes):,} hold {self.separate} "
            "that do not."
        )
        stem, title = f"{study.name}_walk_{self.walk.asset}", f"Walk forward, {self}"
        data, notes = names.data_label(study), [note, *self.notes]
        return Table(stem, title, records, notes, data=data, hide=("asset", "note"))


def _spread(totals: Floats, held: Floats) -> dict[str, Any]:
    totals, leads = (own[np.isfinite(totals)] for own in (totals, totals - held))
    if not totals.size:
        return {"windows": 0, "source": NOT_RECORDED}
    record = {"windows": totals.size, "median_return": np.median(totals)}
    ends = np.quantile(leads, [0.5, 0.05, 0.95])
    record |= zip(("median_lead", "lead_5th", "lead_95th"), ends, strict=True)
    return record | {"percent_ahead": 100 * np.mean(leads > 1e-9)}


@dataclass(frozen=True, eq=False)
class WalkForward:
    """Every rolling window of an asset's history. `run` tries strategies in them.

    An agent makes its calls in every window, so give it a long step, and dates that have news.

    Args:
        lab: Gives the protocol, the models and the study.
        asset: The symbol, or the name of a basket.
        days: The decisions in each window.
        step: The days from one window's start to the next.
        start: The earliest first day. The default is as early as the data allows.
        end: The latest last day.
        validation: The days before each window on which a rule's parameters are chosen.
    """

    lab: Lab
    asset: str
    days: int = 50
    step: int = 1
    start: date | str | None = None
    end: date | str | None = None
    validation: int = 60

    @cached_property
    def _market(self) -> Market:
        long = self.lab.study.history(self.asset)
        if long.is_basket:
            return long
        usable = {day: p for day, p in zip(long.days, long.prices, strict=True) if p > 0}
        return replace(long, days=list(usable), prices=list(usable.values()), allow_gaps=True)

    @cached_property
    def _costs(self) -> Costs:
        lab = self.lab
        return terms(self._market, lab.protocol, lab.study.costs_of(self.asset), lab.fee)

    @cached_property
    def _firsts(self) -> list[int]:
        """The position of each window's first day."""
        if min(self.days, self.step, self.validation + 1) < 1:
            raise InputError("Give 1 or more as the days and the step, and 0 or more to validate.")
        days = self._market.days
        start, end = as_day(self.start or date.min), as_day(self.end or date.max)
        firsts = range(self.validation, len(days) - self.days)
        found = [i for i in firsts if start <= days[i] and days[i + self.days] <= end]
        if not found:
            raise InputError(
                f"{self.asset} has no {self.days} days with {self.validation} before them in the "
                "dates given. Give longer prices (`history` in a study), or fewer days."
            )
        with worded_for("study"):  # rules pass through no ledger that would check the prices
            self._market.window(days[found[0] - self.validation], days[found[-1] + self.days])
        return found[:: self.step]

    def _is_rule(self, strategy: Any) -> bool:
        """Whether it can run in all windows at once. On a basket, a rule runs as sleeves."""
        is_named = isinstance(strategy, str) and Spec.parse(strategy).name in RULES
        return is_named and not self._market.is_basket

    def _notes(self) -> list[str]:
        """On a user's own data. Notebook 01 reports on the papers'."""
        if not self.lab.study.is_own:
            return []
        days = self._market.days
        whole = Window(days[self._firsts[0]], days[self._firsts[-1] + self.days])
        return [*self._market.notes, *notes_on_prices(self._market, whole)]

    def _windows(self, values: Any, length: int, back: int = 0) -> Floats:
        """Of shape (length, windows)."""
        return sliding_window_view(values, length)[np.array(self._firsts) - back].T

    def _totals(self, rule: Rule, days: int, back: int = 0) -> Floats:
        history = np.array(self._market.prices)
        prices = self._windows(history, days + 1, back)
        if rule.name == "buy_and_hold":
            actions = rule_actions(rule, prices[:-1])
        else:
            actions = self._windows(rule_actions(rule, history), days, back)
        return replay(prices, actions, self._costs, rule.long_short).total

    def _rule(self, spec: str) -> list[float]:
        rule, grid = choices(spec, self.lab.protocol, self.lab.study.rule_windows)
        if not (grid and self.validation):
            return self._totals(rule, self.days).tolist()
        earlier = np.round([self._totals(r, self.validation, self.validation) for r in grid], 9)
        later = np.array([self._totals(candidate, self.days) for candidate in grid])
        return np.take_along_axis(later, earlier.argmax(axis=0)[None], 0)[0].tolist()

    def _pairs(self, strategies: Strategies) -> list[Pair]:
        days = self._market.days
        others = [strategy for strategy in listed(strategies) if not self._is_rule(strategy)]
        settings = [
            Setting(
                self._market,
                Window(days[i], days[i + self.days]),
                self.lab.protocol,
                self._costs,
                Window(days[i - self.validation], days[i]) if self.validation else None,
                self.lab.study,
            )
            for i in (self._firsts if others else ())
        ]
        return [(strategy, setting) for strategy in others for setting in settings]

    def _returns(self, strategies: Strategies) -> tuple[pd.DataFrame, list[Run]]:
        """By start and strategy, and the runs of those that went through the lab."""
        import pandas as pd

        starts = [self._market.days[i] for i in self._firsts]
        returns = {
            names.strategy_name(*Spec.parse(spec)): dict(zip(starts, self._rule(spec), strict=True))
            for spec in filter(self._is_rule, listed(strategies))
        }
        results = self.lab.run_pairs(self._pairs(strategies))
        for item in results:
            own = returns.setdefault(names.run_name(item.labels), {})
            if isinstance(item, Run):
                own[item.entries[0].day] = item.metrics["total_return"]
        frame = pd.DataFrame(returns, starts, dtype=float)
        return frame.set_axis(pd.DatetimeIndex(starts, name="start")), results.runs

    def estimate(self, strategies: Strategies) -> Estimate:
        """The calls, tokens and cost of the same `run`. Nothing is sent."""
        return self.lab.estimate_pairs(self._pairs(strategies))

    def run(self, strategies: Strategies = RULES) -> Rolling:
        """Run strategies in every window. A live lab first prints its estimate.

        Args:
            strategies: Rules, agents and functions alike, as in `Lab.run`.

        Returns:
            Their total returns in percent, with a `table()` and a `frame()`.
        """
        if self.lab.client.live and (pairs := self._pairs(strategies)):
            print(self.lab.estimate_pairs(pairs), file=sys.stderr, flush=True)
        returns, runs = self._returns(strategies)
        held = self._returns("buy_and_hold")[0].to_numpy()[:, 0]
        prices = self._windows(np.array(self._market.prices), self.days + 1)
        notes = list(dict.fromkeys([*self._notes(), *model_notes(runs)]))
        return Rolling(self, returns, 100 * (prices[-1] / prices[0] - 1), held, notes)
