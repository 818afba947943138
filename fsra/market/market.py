"""One asset's data by day, and the view of it that a strategy gets, which holds no future."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fsra.errors import InputError, option, unknown, warn
from fsra.files import digest
from fsra.market.decision import Decision, Step
from fsra.market.records import DAY, Article, Bar, Bars, Filing, Flaw, Floats, Window, as_day

if TYPE_CHECKING:
    import pandas as pd

LONGEST_CLOSURE = 11 * DAY  # of an exchange, as over the Lunar New Year
LONG_WEEKEND = 4 * DAY  # from one price to the next
SATURDAY = 5
PERIODS_PER_YEAR = {"cryptocurrency": 365, "stock": 252, "index": 252}
TIMINGS = ("open", "close")
UNNAMED = "ASSET"
DEFAULTS = 2  # the newest, which is also the format of study files
_PRICES = (1e-30, 1e30)  # beyond any real price, and well short of overflow


def check_kind_and_timing(kind: str, timing: str) -> None:
    """Refuse a kind of asset, or a timing of decisions, that a `Market` does not know."""
    if kind not in PERIODS_PER_YEAR:
        raise unknown("kind", kind, PERIODS_PER_YEAR)
    if timing not in TIMINGS:
        raise unknown("timing", timing, TIMINGS)


@dataclass(frozen=True, eq=False)
class Market:
    """One asset's data by day. `read_market` makes one from files.

    It is also a basket of one: `markets`, `sources` and `table` are those of a `Basket`.

    Args:
        asset: Its symbol, such as "BTC", as prompts and tables show it.
        days: The days that have a price, oldest first, as dates or as YYYY-MM-DD.
        prices: For each day, the price at which its decision trades, in `currency`.
        statistics: Named numbers, by the day that they describe.
        news: Articles, by the day on which they became known.
        name: Its full name, such as "Bitcoin".
        kind: "cryptocurrency" trades on 365 days a year, and "stock" and "index" on 252.
        synthetic: Whether the data is invented. Tables then say so.
        detected: How the price file was read, in words.
        timing: Whether decisions are made at each day's "open" or at its "close".
        filings: Quarterly and annual reports.
        allow_gaps: Whether a window may pass over days that have no price.
        places: The file and the row of each price, for messages.
        currency: The code of the prices' currency.
        bars: A `Bar` for each day whose high, low or volume is known.
        notes: What a reader of any result on this data should know.
        flaws: Where its file's prices cannot be true. A window across one is refused.
        defaults: The version of the defaults under which it was read, and is traded.
        named_after: Its file's name, if `asset` is no more than that. Views then say "ASSET".
    """

    is_basket: ClassVar[bool] = False  # whether decisions are weights by symbol

    asset: str
    days: Sequence[date] = field(repr=False)
    prices: Sequence[float] = field(repr=False)
    statistics: Mapping[date, Mapping[str, float]] = field(default_factory=dict, repr=False)
    news: Mapping[date, Sequence[Article]] = field(default_factory=dict, repr=False)
    name: str = ""
    kind: str = "cryptocurrency"
    synthetic: bool = False
    detected: str = field(default="", repr=False)
    timing: str = "open"
    filings: Sequence[Filing] = field(default=(), repr=False)
    allow_gaps: bool = False
    places: Mapping[date, str] = field(default_factory=dict, repr=False)
    currency: str = "USD"
    bars: Iterable[Bar] = field(default=(), repr=False)
    notes: Sequence[str] = field(default=(), repr=False)
    flaws: Sequence[Flaw] = field(default=(), repr=False)
    defaults: int = field(default=DEFAULTS, repr=False)
    named_after: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        check_kind_and_timing(self.kind, self.timing)
        object.__setattr__(self, "days", tuple(map(as_day, self.days)))
        object.__setattr__(self, "prices", tuple(map(float, self.prices)))
        if len(self.days) != len(self.prices) or len(self.days) < 2:
            raise InputError(f"{self.asset} needs one price a day, for at least two days.")
        for before, after in pairwise(self.days):
            if before >= after:
                raise InputError(f"{self.asset}: {after} follows {before}. Sort the days.")
        if self.bars and not isinstance(self.bars, Bars):
            prices = dict(zip(self.days, self.prices, strict=True))
            object.__setattr__(self, "bars", Bars(self.bars, prices, self.timing))

    @property
    def symbol(self) -> str:
        """What strategies are told. A file's name never reaches a prompt, so it can be renamed."""
        return UNNAMED if self.asset == self.named_after else self.asset

    @cached_property
    def markets(self) -> Mapping[str, Market]:
        """Each asset's market by its symbol, on the days of this one."""
        return {self.asset: self}

    @cached_property
    def sources(self) -> Mapping[str, Market]:
        """The same, each on its own days."""
        return self.markets

    @cached_property
    def table(self) -> Floats:
        """The prices, of shape (days, assets). It cannot be changed."""
        table = np.array([market.prices for market in self.markets.values()]).T.copy()
        table.flags.writeable = False
        return table

    def index(self, day: date | str) -> int:
        """The position of `day` in `days` and `prices`. A day with no price is an error."""
        day = as_day(day)
        position = bisect_left(self.days, day)
        if position == len(self.days) or self.days[position] != day:
            raise InputError(
                f"{self.asset} has no price for {day}. "
                f"Choose a day that has one, from {self.days[0]} to {self.days[-1]}."
            )
        return position

    def window(self, start: date | str | None = None, end: date | str | None = None) -> Window:
        """A window that can be traded, with its prices checked.

        Args:
            start: The day of the first decision. The default is the first day. If an exchange
                was closed then, the next trading day is used, with a warning.
            end: The day that values the portfolio. The default is the last day. If an exchange
                was closed then, the trading day before it is used, with a warning.

        Returns:
            The days that are used.
        """
        asked = Window(as_day(start or self.days[0]), as_day(end or self.days[-1]))
        used = self.trading_days(asked, say=True)
        first, last = map(self.index, used)
        if first >= last:
            raise InputError(
                f"The window ends on {self.days[last]}, which is not after its start on "
                f"{self.days[first]}. Give a later end."
            )
        self._check_prices(first, last)
        return used

    def trading_days(self, window: Window, say: bool = False) -> Window:
        """The window, less the days at either end on which an exchange was closed.

        With `say`, a warning names each day that is used instead.
        """
        start, end = asked = Window(*map(as_day, window))
        if self._was_closed(start) and start < self.days[-1]:
            start = self.days[bisect_left(self.days, start)]
        if self._was_closed(end) and end > self.days[0]:
            end = self.days[bisect_left(self.days, end) - 1]
        for verb, wanted, day in zip(("starts", "ends"), asked, (start, end), strict=True):
            if say and day != wanted:
                warn(f"{self.asset} did not trade on {wanted}, so the window {verb} on {day}.")
        return Window(start, end)

    def _was_closed(self, day: date) -> bool:
        position = bisect_left(self.days, day)
        around = self.days[max(0, position - 1) : position + 1]
        if self.kind == "cryptocurrency" or day in around:
            return False
        if len(around) == 1:  # beyond the data, only a weekend is known to be closed
            return day.weekday() >= SATURDAY and abs(day - around[0]) <= 2 * DAY
        return around[1] - around[0] <= LONGEST_CLOSURE

    def _check_prices(self, first: int, last: int) -> None:
        for day, price in zip(self.days[first : last + 1], self.prices[first:], strict=False):
            if not _PRICES[0] < price < _PRICES[1]:
                skip = "" if price > 0 else f" Or skip it with {option('allow_gaps', True)}."
                raise InputError(
                    f"{self.places.get(day, self.asset)} has the price {price} on {day}. Correct "
                    f"it, or move the window's start or end.{skip}"
                )
        window = Window(self.days[first], self.days[last])
        if not self.allow_gaps and (gaps := self.gaps(window)):
            before, day = gaps[0]
            row = f", before {self.places[day]}" if day in self.places else ""
            closed = f" If the market closes, give {option('kind', 'stock')}."
            raise InputError(
                f"{self.asset} has no price for {before + DAY}{row}. Add it, move the window's "
                f"start or end, or skip it with {option('allow_gaps', True)}."
                + (closed if self.kind == "cryptocurrency" else "")
            )
        for flaw in self.flaws:
            if window.start <= flaw.first and flaw.last <= window.end:
                raise InputError(f"{flaw.place}: {flaw.problem} {flaw.cure}")

    def gaps(self, window: Window) -> list[tuple[date, date]]:
        """The neighbouring days in a window between which a price is missing."""
        longest_step = DAY if self.kind == "cryptocurrency" else LONGEST_CLOSURE
        days = self.days[self.index(window.start) : self.index(window.end) + 1]
        if days and (days[-1] - days[0]).days < len(days):  # every day is there
            return []
        return [(before, day) for before, day in pairwise(days) if day - before > longest_step]

    def span(self, window: Window) -> range:
        """The positions of a window's decisions."""
        return range(*map(self.index, self.trading_days(window)))

    def view(self, day: date | str, cash: float = 0.0, holdings: float = 0.0) -> View:
        """What a strategy that has not traded yet would be shown.

        Args:
            day: A day that has a price.
            cash: Its cash, in the market's currency.
            holdings: Its units of the asset.

        Returns:
            The view at that day's decision.
        """
        view: View = self.view_at(self.index(day), cash, holdings)
        return view

    def view_at(self, position: int, *account: Any, **more: Any) -> Any:
        """The view at a position in `days`. The other arguments are those of `BaseView`."""
        return View(self, position, *account, **more)

    def value(self, units: Any, position: int) -> float:
        """What a view's `units` are worth at a position in `days`."""
        return float(units * self.prices[position])

    def previous(self, position: int) -> date:
        """The day of the decision before the one at `position`."""
        return self.days[position - 1] if position else self.days[0] - DAY

    def finished_bar(self, position: int) -> Bar | None:
        """The bar that ended last before the decision at `position`, if it is known."""
        if not isinstance(self.bars, Bars):
            return None
        before = self.previous(position), self.prices[position - 1] if position else math.nan
        return self.bars.between(before, (self.days[position], self.prices[position]))

    def fresh_days(self, position: int) -> list[date]:
        """The days whose news became known since the previous decision.

        At a close, this includes the same day's news.
        """
        previous = self.previous(position)
        first = previous + DAY if self.timing == "close" else previous
        return [first + n * DAY for n in range((self.days[position] - previous).days)]

    def news_days(self, *windows: Window) -> list[date]:
        """The days whose news the decisions of these windows see."""
        return [day for window in windows for i in self.span(window) for day in self.fresh_days(i)]

    def series(self, stop: int | None = None) -> pd.Series:
        """The prices before the position `stop`, or all of them, as a new Series by day."""
        import pandas as pd

        # Copies, since a slice would share its memory with the later days.
        days, prices = self._arrays
        index = pd.DatetimeIndex(days[:stop].copy(), name="day", copy=False)
        return pd.Series(prices[:stop].copy(), index=index, name=self.asset, copy=False)

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.days, dtype="datetime64[s]"), np.array(self.prices)

    @cached_property
    def price_digest(self) -> str:
        """A hash of the days and the prices, for manifests."""
        return digest([f"{day} {p!r}" for day, p in zip(self.days, self.prices, strict=True)])

    @cached_property
    def statistics_digest(self) -> str:
        """A hash of the statistics, for manifests."""
        return digest(
            sorted(f"{day} {sorted(row.items())}" for day, row in self.statistics.items())
        )


@dataclass(eq=False, repr=False)
class BaseView:
    """What the views of one asset and of a basket share: a day, and the account on that day.

    Args:
        _market: The data, of which the view shows only what was known.
        _position: That of the day in the market's `days`.
        cash: The account's cash.
        units: What it holds: a float, or for a basket an array in the order of its symbols.
        _steps: Its decisions so far.
        elapsed: How many of them were made before this day.
    """

    _market: Market
    _position: int
    cash: float = 0.0
    units: Any = 0.0
    _steps: Sequence[Step] = ()
    elapsed: int = 0

    @property
    def day(self) -> date:
        """The day of the decision."""
        return self._market.days[self._position]

    def steps(self, length: int) -> Sequence[Step]:
        """This strategy's latest decisions in this window.

        Args:
            length: How many.

        Returns:
            For each, oldest first, its `day`, its `decision` and the `daily_return` in percent.
        """
        return tuple(self._steps[max(0, self.elapsed - length) : self.elapsed])


@dataclass(eq=False, repr=False)
class View(BaseView):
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

    def __post_init__(self) -> None:
        market = self._market
        self.asset, self.name, self.kind = market.symbol, market.name, market.kind
        self.price, self.currency = market.prices[self._position], market.currency
        self.holdings: float = self.units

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


Strategy = Callable[[View], Decision | float | None]
