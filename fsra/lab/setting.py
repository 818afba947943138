"""Where a strategy is tried: a market, a window, a protocol and costs."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, TypeVar

from fsra.errors import InputError, unknown
from fsra.lab.jobs import Job
from fsra.market import Market, Strategy, Window
from fsra.market.controls import CONTROLS
from fsra.protocol import Costs, Protocol, get_protocol
from fsra.run import Labels
from fsra.simulator import simulate
from fsra.study import VALIDATION, Study

VALIDATION_DAYS = (30, 60)  # the fewest and the most, when no study names a validation window
LIVE_CALL = "the same call with --live or --base-url (in Python, with a live Client or Lab)"
S = TypeVar("S", bound=Strategy)


@dataclass(frozen=True, eq=False)
class Setting:
    market: Market
    window: Window
    protocol: Protocol
    costs: Costs
    validation: Window | None = None
    study: Study | None = None
    regime: str = ""
    control: str = ""  # changes what strategies are shown; see data/controls.py

    def __post_init__(self) -> None:
        if self.control not in ("", *CONTROLS):
            raise unknown("control", self.control, CONTROLS)

    @cached_property
    def shown(self) -> Market | None:
        control = CONTROLS.get(self.control)
        return control(self.market, self.window, self.validation) if control else None

    @classmethod
    def in_study(cls, study: Study, symbol: str, regime: str, protocol: str | Protocol) -> Setting:
        market, protocol = study.market(symbol), get_protocol(protocol)
        window = market.window(*study.window(symbol, regime))
        validation = study.asset(symbol).windows.get(VALIDATION)
        costs = study.costs or protocol.costs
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
        window, protocol, validation = market.window(start, end), get_protocol(protocol), None
        first, (fewest, most) = market.index(window.start), VALIDATION_DAYS
        if first >= fewest:
            with suppress(InputError):  # bad prices are allowed outside the window
                validation = market.window(market.days[max(0, first - most)], window.start)
        return cls(market, window, protocol, costs or protocol.costs, validation)

    def labels(self, strategy: str, variant: str = "", model: str = "", repeat: int = 0) -> Labels:
        where = self.study.name if self.study else "", self.market.asset, self.regime
        days = str(self.window.start), str(self.window.end)
        if self.control:
            variant = self.control if variant in ("", "full") else f"{variant}+{self.control}"
        return Labels(*where, *days, strategy, variant, model, self.protocol.name, repeat)

    def job(self, labels: Labels, strategy: Strategy, **details: Any) -> Job:
        return Job(
            labels, self.market, self.window, strategy, self.costs, shown=self.shown, **details
        )

    def command(self, strategy: str, *options: str) -> str:
        """The command that runs a strategy here."""
        if self.study is None or not self.regime:
            return LIVE_CALL
        where = ["--study", self.study.argument, "--asset", self.market.asset]
        where += ["--regime", self.regime, "--protocol", self.protocol.name]
        where += ["--control", self.control] if self.control else []
        return shlex.join(["fsra", "run", strategy, *where, *options])

    def best(self, strategies: Sequence[S], window: Window) -> S:
        """The one with the highest total return in `window`, and the first on a tie."""
        ends = [simulate(self.market, s, window, self.costs).entries[-1] for s in strategies]
        worths = [entry.net_worth for entry in ends]
        return strategies[worths.index(max(worths))]
