"""What a strategy is given on one day, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

    from fsra.market.bars import Bar
    from fsra.market.series import Article, Filing, Market


@dataclass(frozen=True)
class Decision:
    """A strategy's answer on one day. A bare number stands for `Decision(number)`.

    Args:
        action: From -1 to 1: the share of cash to spend (above 0) or of holdings to sell
            (below 0). None, as when a reply could not be read, trades nothing.
        calls: An agent's model calls, by role.
        target: Whether `action` is the position to hold instead, as a share of net worth:
            1 is long, 0 flat and -1 short.
        recall: What an agent's memory held and retrieved.
        warm_up: An agent's steps before its first decision.
    """

    action: float | None
    calls: Mapping[str, Any] = field(default_factory=dict, repr=False)
    target: bool = False
    recall: Any = field(default=None, repr=False)
    warm_up: Sequence[Decision] = field(default=(), repr=False)

    @property
    def every_call(self) -> list[Any]:
        """The model calls of the warm-up, then those of this decision."""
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
    A strategy is given a view each day, and `market.view(day)` makes one to look at.

    Attributes:
        day: The day of the decision.
        price: The price at which it trades, in `currency`.
        cash: The portfolio's cash, in `currency`.
        holdings: Its units of the asset. They are negative in a short position.
        elapsed: How many decisions were made so far in this window.
        asset: The market's symbol. Its `name`, `kind` and `currency` are here too.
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
        self._market = market
        self._position = position
        self._steps = steps
        self.asset = market.symbol
        self.name = market.name
        self.kind = market.kind
        self.currency = market.currency
        self.day = market.days[position]
        self.price = market.prices[position]
        self.cash = cash
        self.holdings = holdings
        self.elapsed = elapsed

    def __repr__(self) -> str:
        return f"View({self.asset}, {self.day})"

    def _last(self, length: int) -> range:
        return range(max(0, self._position + 1 - length), self._position + 1)

    @property
    def prices(self) -> pd.Series:
        """Every price up to and including today's, as a Series by day. It is yours to change."""
        return self._market.series(self._position + 1)

    def history(self, length: int) -> Sequence[float]:
        """The latest prices.

        Args:
            length: How many trading days. There are fewer at the start of the data.

        Returns:
            Prices in `currency`, oldest first, ending with today's.
        """
        known = self._last(length)
        return self._market.prices[known.start : known.stop]

    def bars(self, length: int = 1) -> list[Bar]:
        """The latest finished bars, each with its `open`, `high`, `low`, `close` and `volume`.

        Args:
            length: How many trading days. A day whose bar is not known is left out.

        Returns:
            Bars, oldest first. At an open they end with the previous trading day's, and at a
            close with today's. The list is empty if the file had no high, low or volume.
        """
        return [bar for i in self._last(length) if (bar := self._market.finished_bar(i))]

    def statistics(self, length: int = 1) -> list[dict[str, float]]:
        """The latest statistics.

        Args:
            length: How many trading days.

        Returns:
            Each day's numbers by name, oldest first, ending with the previous trading day's.
            A day that has none gives an empty dictionary.
        """
        market = self._market
        return [dict(market.statistics.get(market.previous(i), {})) for i in self._last(length)]

    def filings(self, days: int) -> list[Filing]:
        """The latest quarterly and annual reports.

        Args:
            days: How many calendar days to look back.

        Returns:
            Those filed in that time. Today's wait, since most come out after the close.
        """
        return [f for f in self._market.filings if 0 < (self.day - f.day).days <= days]

    @property
    def news(self) -> list[Article]:
        """The articles published since the previous decision."""
        market = self._market
        days = market.fresh_days(self._position)
        return [article for day in days for article in market.news.get(day, ())]

    def steps(self, length: int) -> Sequence[Step]:
        """This strategy's latest decisions in this window.

        Args:
            length: How many.

        Returns:
            For each, oldest first, its `day`, its `decision` and the `daily_return` in percent.
        """
        return tuple(self._steps[max(0, self.elapsed - length) : self.elapsed])


Strategy = Callable[[View], "Decision | float | None"]
