"""Where a strategy is tried: a market, a window, a protocol and costs."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from inspect import isfunction
from typing import Any, TypeVar

from fsra.agents.trader import Trader
from fsra.errors import InputError, unknown, warn, worded_for
from fsra.lab.jobs import Job
from fsra.market import Market, Strategy, Window
from fsra.market.controls import CONTROLS
from fsra.market.coverage import notes_on_inputs, notes_on_prices
from fsra.protocol import PROTOCOLS, STOCK_COSTS, Costs, Protocol, get_protocol
from fsra.run.identity import Labels, extended
from fsra.simulator import simulate
from fsra.study import VALIDATION, Departure, Study

VALIDATION_DAYS = (30, 60)  # the fewest and the most, when no study names a validation window
LIVE_CALL = "the same call with --live or --base-url (in Python, with a live Client or Lab)"
S = TypeVar("S", bound=Strategy)


def terms(
    market: Market, protocol: Protocol, given: Costs | None = None, fee: float | None = None
) -> Costs:
    """The costs and the start in a market: those `given`, or else the usual ones, with any `fee`.

    A stock starts in cash, and pays a stock's fee. A basket has one fee, so one that holds a coin
    pays a coin's.
    """
    coins = [own.kind == "cryptocurrency" for own in market.markets.values()]
    costs = given or protocol.costs
    if market.defaults > 1 and not all(coins):
        if not given and any(costs == own.costs for own in PROTOCOLS.values()):
            costs = Costs() if any(coins) else STOCK_COSTS
        costs = replace(costs, invested=costs.invested or 0.0)
    return costs if fee is None else replace(costs, fee=fee)


@dataclass(frozen=True, eq=False)
class Setting:
    """Where a strategy is tried.

    Args:
        market: One asset, or a basket.
        window: The days of its decisions.
        protocol: Which reading of the papers applies.
        costs: What each trade is charged, and what is held at the start.
        validation: Earlier days, on which parameters are chosen and a memory warms up.
        study: The study that it is part of, if any.
        regime: The name of the window in that study.
        control: Changes what strategies are shown. See `market/controls.py`.
    """

    market: Market
    window: Window
    protocol: Protocol
    costs: Costs
    validation: Window | None = None
    study: Study | None = None
    regime: str = ""
    control: str = ""

    def __post_init__(self) -> None:
        if self.control not in ("", *CONTROLS):
            raise unknown("control", self.control, CONTROLS)
        if self.control and self.market.is_basket:
            raise InputError(f"A basket has no control {self.control}. Run it on each asset.")

    @cached_property
    def shown(self) -> Market | None:
        """In a control, the market that strategies see in place of the real one."""
        control = CONTROLS.get(self.control)
        return control(self.market, self.window, self.validation) if control else None

    @classmethod
    def in_study(
        cls, study: Study, symbol: str, regime: str, protocol: Protocol, fee: float | None = None
    ) -> Setting:
        """The window named `regime` of a study's asset or basket."""
        market = study.market(symbol)
        with worded_for("study"):
            window = market.window(*study.window(symbol, regime))
        validation = study.asset(symbol).windows.get(VALIDATION)
        costs = terms(market, protocol, study.costs_of(symbol), fee)
        return cls(market, window, protocol, costs, validation, study, regime)

    @classmethod
    def in_market(
        cls,
        market: Market,
        start: date | str | None,
        end: date | str | None,
        protocol: str | Protocol,
        costs: Costs | None,
    ) -> Setting:
        """A window of a user's own data. The days just before it serve for validation."""
        window = market.window(start, end)
        protocol = get_protocol(protocol)
        first = market.index(window.start)
        fewest, most = VALIDATION_DAYS
        validation = None
        if first >= fewest:
            with suppress(InputError):  # bad prices are allowed outside the window
                validation = market.window(market.days[max(0, first - most)], window.start)
        return cls(market, window, protocol, terms(market, protocol, costs), validation)

    def labels(self, strategy: str, variant: str = "", model: str = "", repeat: int = 0) -> Labels:
        """Those of a strategy's run here."""
        return Labels(
            study=self.study.name if self.study else "",
            asset=self.market.asset,
            regime=self.regime,
            start=str(self.window.start),
            end=str(self.window.end),
            strategy=strategy,
            variant=extended(variant, self.control) if self.control else variant,
            model=model,
            protocol=self.protocol.name,
            repeat=repeat,
        )

    def departure(self, strategy: str) -> Departure | None:
        """How the printed row of this strategy departs from its defaults, if that applies here."""
        if self.study is None or not self.protocol.departures:
            return None
        return self.study.departure(self.market.asset, self.regime, strategy)

    def beside(self, other: Market) -> Market:
        """Another asset's prices, on the calendar and the scale that strategies are shown here."""
        if self.shown is None:
            return other
        first = self.market.index(self.window.start)
        shift = self.shown.days[first] - self.market.days[first]
        scale = self.shown.prices[first] / self.market.prices[first]
        days = [day + shift for day in other.days]
        return Market(other.asset, days, [scale * price for price in other.prices], kind=other.kind)

    def job(self, labels: Labels, strategy: Any, **details: Any) -> Job:
        """A strategy's job here, with the caveats of its data. `details` are fields of `Job`."""
        details |= {"shown": self.shown, "caveats": self._caveats(strategy)}
        return Job(labels, self.market, self.window, strategy, self.costs, **details)

    def _caveats(self, strategy: Any) -> list[str]:
        """What results on a user's own data must say. Notebook 01 reports on the papers'."""
        if self.study and not self.study.is_own:
            return []
        market, costs = self.market, self.costs
        found = notes_on_prices(market, self.window)
        if not market.synthetic:
            news = isfunction(strategy) and any(own.news for own in market.markets.values())
            news = strategy.agent.reads_news if isinstance(strategy, Trader) else news
            found += notes_on_inputs(market, self.window, news)
        for note in found:
            warn(note)
        if costs.invested is not None or market.is_basket or market.synthetic:
            return found
        # Nobody would guess that doing nothing earns half of the market's return.
        why = "As in the papers" if market.kind == "cryptocurrency" else "Under defaults 1"
        start = f"{why}, it starts with half in the asset. Each trade pays {100 * costs.fee:g}%."
        return [*found, start]

    def command(self, strategy: str, *options: str) -> str:
        """The command that runs a strategy here."""
        is_named = self.regime and self.protocol in PROTOCOLS.values()
        if not (self.study and self.study.argument and is_named):
            return LIVE_CALL
        where = ["--study", self.study.argument, "--asset", self.market.asset]
        where += ["--regime", self.regime, "--protocol", self.protocol.name]
        if self.control:
            where += ["--control", self.control]
        usual = terms(self.market, self.protocol, self.study.costs_of(self.market.asset))
        if self.costs.fee != self.study.experiment.options.get("fee", usual.fee):
            where += ["--fee", repr(self.costs.fee)]  # cash, and so the fee, reaches prompts
        return shlex.join(["fsra", "run", strategy, *where, *options])

    def best(self, strategies: Sequence[S], window: Window) -> S:
        """The one with the highest total return in `window`, and the first on a tie."""
        ends = [simulate(self.market, s, window, self.costs).entries[-1] for s in strategies]
        worths = [entry.net_worth for entry in ends]
        return strategies[worths.index(max(worths))]
