"""One asset's prices, statistics, news and filings, by day."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from fsra.errors import InputError, option, unknown
from fsra.files import digest
from fsra.market.view import View

if TYPE_CHECKING:
    import pandas as pd

DAY = timedelta(days=1)
LONGEST_CLOSURE = 11 * DAY  # of an exchange, as over the Lunar New Year
PERIODS_PER_YEAR = {"cryptocurrency": 365, "stock": 252, "index": 252}
TIMINGS = ("open", "close")
UNNAMED = "ASSET"


def as_day(value: date | str) -> date:
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    try:
        return date.fromisoformat(value)
    except (TypeError, ValueError):
        raise InputError(f"{value!r} is not a day. Write it as YYYY-MM-DD.") from None


class Window(NamedTuple):
    """Decisions are made from `start` until the day before `end`, and valued on `end`."""

    start: date
    end: date


@dataclass(frozen=True)
class Article:
    title: str
    body: str = ""
    sentiment: str = ""  # the source's own label, if it has one


@dataclass(frozen=True)
class Filing:
    day: date
    period: str  # "quarterly" or "annual"
    text: str


@dataclass(frozen=True, eq=False)
class Market:
    """Prices by day, at the `timing` of its decisions.

    Statistics and news are keyed by the day that they describe.
    """

    asset: str
    days: Sequence[date] = field(repr=False)
    prices: Sequence[float] = field(repr=False)
    statistics: Mapping[date, Mapping[str, float]] = field(default_factory=dict, repr=False)
    news: Mapping[date, Sequence[Article]] = field(default_factory=dict, repr=False)
    name: str = ""
    kind: str = "cryptocurrency"
    synthetic: bool = False
    detected: str = field(default="", repr=False)  # how the price file was read
    timing: str = "open"
    filings: Sequence[Filing] = field(default=(), repr=False)
    allow_gaps: bool = False
    places: Mapping[date, str] = field(default_factory=dict, repr=False)  # each price's row
    currency: str = "USD"  # of the prices

    def __post_init__(self) -> None:
        if self.timing not in TIMINGS:
            raise unknown("timing", self.timing, TIMINGS)
        object.__setattr__(self, "days", tuple(map(as_day, self.days)))
        object.__setattr__(self, "prices", tuple(map(float, self.prices)))
        if len(self.days) != len(self.prices) or len(self.days) < 2:
            raise InputError(f"{self.asset} needs one price a day, for at least two days.")
        for before, after in pairwise(self.days):
            if before >= after:
                raise InputError(f"{self.asset}: {after} follows {before}. Sort the days.")

    def index(self, day: date | str) -> int:
        day = as_day(day)
        position = bisect_left(self.days, day)
        if position == len(self.days) or self.days[position] != day:
            raise InputError(
                f"{self.asset} has no price for {day}. "
                f"Choose a day that has one, from {self.days[0]} to {self.days[-1]}."
            )
        return position

    def window(self, start: date | str | None = None, end: date | str | None = None) -> Window:
        """A window that can be traded. It defaults to all the days."""
        first = self.index(start or self.days[0])
        last = self.index(end or self.days[-1])
        if first >= last:
            raise InputError(
                f"The window ends on {self.days[last]}, which is not after its start on "
                f"{self.days[first]}. Give a later end."
            )
        longest_step = DAY if self.kind == "cryptocurrency" else LONGEST_CLOSURE
        for i in range(first, last + 1):
            day, price = self.days[i], self.prices[i]
            if not 0 < price < math.inf:
                raise InputError(
                    f"{self.places.get(day, self.asset)} has the price {price} on {day}. Correct "
                    f"it, move the window's start or end, or skip it with {option('allow_gaps')}."
                )
            if not self.allow_gaps and i > first and day - self.days[i - 1] > longest_step:
                row = f", before {self.places[day]}" if day in self.places else ""
                closed = " If the market closes, use --kind stock." * (longest_step == DAY)
                raise InputError(
                    f"{self.asset} has no price for {self.days[i - 1] + DAY}{row}. Add it, move "
                    f"the window's start or end, or skip it with {option('allow_gaps')}.{closed}"
                )
        return Window(self.days[first], self.days[last])

    def span(self, window: Window) -> range:
        """The positions of a window's decisions."""
        return range(self.index(window.start), self.index(window.end))

    def view(self, day: date | str, cash: float = 0.0, holdings: float = 0.0) -> View:
        """The view on `day`, for a strategy that has not traded yet."""
        position = self.index(day)
        return View(self, position, cash, holdings)

    def previous(self, position: int) -> date:
        return self.days[position - 1] if position else self.days[0] - DAY

    def fresh_days(self, position: int) -> list[date]:
        """The days whose news became known since the previous decision. A close knows its own."""
        previous, late = self.previous(position), self.timing == "close"
        return [previous + (n + late) * DAY for n in range((self.days[position] - previous).days)]

    def news_days(self, *windows: Window) -> list[date]:
        """The days whose news the decisions of these windows see."""
        return [day for window in windows for i in self.span(window) for day in self.fresh_days(i)]

    def series(self, stop: int | None = None) -> pd.Series:
        import pandas as pd

        index = pd.DatetimeIndex(list(self.days[:stop]), name="day")
        return pd.Series(self.prices[:stop], index=index, name=self.asset)

    @cached_property
    def price_digest(self) -> str:
        return digest([f"{day} {p!r}" for day, p in zip(self.days, self.prices, strict=True)])

    @cached_property
    def statistics_digest(self) -> str:
        return digest(
            sorted(f"{day} {sorted(row.items())}" for day, row in self.statistics.items())
        )
