"""What a strategy is given on one day, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

    from fsra.market.series import Article, Filing, Market


@dataclass(frozen=True)
class Decision:
    """A share of cash to spend (above 0) or of holdings to sell (below 0).

    With `target`, it is the position to hold instead: 1 is long, 0 flat and -1 short.
    `action` is None when a reply could not be read. An agent adds its `calls`, by role.
    """

    action: float | None
    calls: Mapping[str, Any] = field(default_factory=dict, repr=False)
    target: bool = False
    recall: Any = field(default=None, repr=False)  # what an agent's memory held and retrieved
    warm_up: Sequence[Decision] = field(default=(), repr=False)  # what came before the first one

    @property
    def every_call(self) -> list[Any]:
        return [call for step in (*self.warm_up, self) for call in step.calls.values()]


class Step(NamedTuple):
    """An earlier decision, and the portfolio's return in percent until the next one."""

    day: date
    decision: Decision
    daily_return: float


class View:
    """What is known at one day's open: that open, and the statistics and news of earlier days.

    Where decisions are made at the close, it has that close and that day's news too.
    Every method takes a length and no end date, so the future cannot be asked for.
    """

    def __init__(
        self,
        market: Market,
        position: int,
        cash: float = 0.0,
        holdings: float = 0.0,
        steps: Sequence[Step] = (),
        elapsed: int = 0,
    ) -> None:
        self._market, self._position, self._steps = market, position, steps
        self.asset, self.name, self.kind = market.asset, market.name, market.kind
        self.currency = market.currency
        self.day, self.price = market.days[position], market.prices[position]
        self.cash, self.holdings = cash, holdings
        self.elapsed = elapsed  # decisions made so far in this window

    def __repr__(self) -> str:
        return f"View({self.asset}, {self.day})"

    def _last(self, length: int) -> range:
        return range(max(0, self._position + 1 - length), self._position + 1)

    @property
    def prices(self) -> pd.Series:
        """Every price up to and including today's."""
        return self._market.series(self._position + 1)

    def history(self, length: int) -> Sequence[float]:
        """The last `length` prices, ending with today's. Fewer at the start of the data."""
        known = self._last(length)
        return self._market.prices[known.start : known.stop]

    def statistics(self, length: int = 1) -> list[dict[str, float]]:
        """For each of the last `length` prices, the statistics of the day before it."""
        market = self._market
        return [dict(market.statistics.get(market.previous(i), {})) for i in self._last(length)]

    def filings(self, days: int) -> list[Filing]:
        """Those of the last `days` days. Today's wait, since most come out after the close."""
        return [f for f in self._market.filings if 0 < (self.day - f.day).days <= days]

    @property
    def news(self) -> list[Article]:
        """The articles published since the previous decision."""
        market = self._market
        days = market.fresh_days(self._position)
        return [article for day in days for article in market.news.get(day, ())]

    def steps(self, length: int) -> Sequence[Step]:
        """This strategy's last `length` decisions, oldest first."""
        return tuple(self._steps[max(0, self.elapsed - length) : self.elapsed])


Strategy = Callable[[View], "Decision | float | None"]
