"""Someone's log as a run, or as a track if it holds only net worth. Both are marked supplied."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np

from fsra.data.logs import SOLE, Log
from fsra.errors import InputError
from fsra.lab.log_holdings import value_holdings
from fsra.lab.log_orders import fill_orders
from fsra.lab.log_terms import HALF, Terms
from fsra.market import PERIODS_PER_YEAR, Market, Window, as_day
from fsra.market.basket import Basket, Floats
from fsra.run import Labels, Run, Track
from fsra.run.portfolio import PortfolioLedger, PortfolioRun


@dataclass(frozen=True, eq=False)
class Rebuild:
    """A log of decisions with all that is needed to fill it."""

    log: Log
    market: Market
    window: Window
    terms: Terms

    def with_fee(self, fee: float) -> Rebuild:
        return replace(self, terms=replace(self.terms, costs=replace(self.terms.costs, fee=fee)))

    def a_day_later(self) -> Rebuild:
        return replace(self, terms=replace(self.terms, delay=self.terms.delay + 1))

    @cached_property
    def run(self) -> Run:
        log, market, terms = self.log, self.market, self.terms
        fill = value_holdings if log.reading == "holdings" else fill_orders
        ledger = fill(log, market, self.window, terms)
        start, end = map(str, self.window)
        kind = PortfolioRun if isinstance(ledger, PortfolioLedger) else Run
        return kind(
            labels=Labels("", market.asset, "", start, end, log.name, repeat=log.repeat),
            **ledger._asdict(),
            periods_per_year=PERIODS_PER_YEAR[market.kind],
            synthetic=market.synthetic,
            costs=replace(terms.costs, invested=self._starting_share),
            market=market,
            supplied=True,
            benchmark=self._benchmark(),
        )

    @property
    def _starting_share(self) -> float:
        return 0.0 if self.log.reading == "holdings" else self.terms.starting_share

    def _benchmark(self) -> Floats | None:
        """Buying and holding from the same start, where that is not the usual one."""
        share = self._starting_share
        terms = replace(self.terms, delay=0, missing="hold", scale=1.0, invested=share)
        if isinstance(self.market, Basket) or share == HALF:
            return None
        buying = Log("", "trades", {SOLE: {self.window.start: 1.0}})
        entries = fill_orders(buying, self.market, self.window, terms).entries
        return np.array([entry.net_worth for entry in entries])


def curve_of(
    log: Log,
    shared: Collection[date],
    market: Market | None,
    terms: Terms,
    start: date | str | None,
    end: date | str | None,
) -> Track:
    """The track of an equity curve, on those of the `shared` days that have prices."""
    first, last = as_day(start or date.min), as_day(end or date.max)
    priced = market.days if market else sorted(shared)
    days = [day for day in priced if day in shared and first <= day <= last]
    if len(days) < 2:
        raise InputError(f"{log.name} has fewer than two days with a net worth and a price.")
    worth = np.array([log.values[SOLE][day] for day in days])
    if worth[0] <= 0 or worth.min() < 0:
        raise InputError(
            f"{log.name} starts at {worth[0]:g} and falls to {worth.min():g}, so it is not net "
            "worth. If it is a cumulative return in percent, add 100."
        )
    track = Track(days, worth, name=log.name, repeat=log.repeat, costs=terms.costs)
    if market is None:
        return track
    prices = market.table if isinstance(market, Basket) else np.array(market.prices)
    return replace(
        track,
        prices=prices[[market.index(day) for day in days]],
        assets=list(market.markets) if isinstance(market, Basket) else [market.asset],
        periods_per_year=PERIODS_PER_YEAR[market.kind],
        synthetic=market.synthetic,
    )
