"""What a market is made of: days and windows, articles, filings and bars."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fsra.errors import InputError

DAY = timedelta(days=1)

Floats = NDArray[np.float64]
Quote = tuple[date, float]  # a day, and the price of its decision


def as_day(value: date | str) -> date:
    """The date of a date, a datetime or a text in the form YYYY-MM-DD."""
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


class Flaw(NamedTuple):
    """Prices in a file that cannot be true. No window may hold both of these days."""

    first: date
    last: date
    place: str  # the file and the row
    problem: str
    cure: str


@dataclass(frozen=True)
class Article:
    """A piece of news. Its day is the key under which a `Market` holds it.

    Args:
        title: The headline, as plain text. It may be empty if there is a body.
        body: The text, without markup.
        sentiment: The source's own label, "positive", "negative" or "neutral", if it has one.
    """

    title: str
    body: str = ""
    sentiment: str = ""


@dataclass(frozen=True)
class Filing:
    """A company's report.

    Args:
        day: When it was filed. A strategy sees it from the next day.
        period: "quarterly" or "annual".
        text: The report, as plain text.
    """

    day: date
    period: str
    text: str


class Bar(NamedTuple):
    """One finished day of trading. What the file lacks is NaN.

    Attributes:
        day: The day that it describes.
        open: Its first price, in the market's currency.
        high: Its highest price.
        low: Its lowest price.
        close: Its last price.
        volume: What was traded, in the file's own unit.
    """

    day: date
    open: float = math.nan
    high: float = math.nan
    low: float = math.nan
    close: float = math.nan
    volume: float = math.nan

    def scaled(self, day: date, price: float, volume: float = 1.0) -> "Bar":
        """This bar on another day, with its prices and its volume multiplied by these factors."""
        return Bar(
            day,
            open=self.open * price,
            high=self.high * price,
            low=self.low * price,
            close=self.close * price,
            volume=self.volume * volume,
        )


class Bars:
    """A market's bars, which remember its prices.

    A copy of the market with other prices, such as a placebo, must not show the real path through
    its bars. There, each move of the price takes along the bar in which it really happened.
    """

    def __init__(self, bars: Iterable[Bar], prices: Mapping[date, float], timing: str) -> None:
        self._by_day = {bar.day: bar for bar in bars}
        self._prices = prices
        self._at_close = timing == "close"

    def __iter__(self) -> Iterator[Bar]:
        return iter(self._by_day.values())

    def __len__(self) -> int:
        return len(self._by_day)

    def between(self, before: Quote, after: Quote) -> Bar | None:
        """The bar that was finished between two decisions. The first price may be NaN."""
        (first_day, first), (last_day, last) = before, after
        day = last_day if self._at_close else first_day
        if self._prices.get(last_day) == last and (
            math.isnan(first) or self._prices.get(first_day) == first
        ):
            return self._by_day.get(day)
        if not (first > 0 and last > 0):
            return None
        if (move := _move(first, last)) in self._by_move:
            bar, real_first = self._by_move[move]
            return bar.scaled(day, first / real_first)
        return Bar(day, open=first, high=max(first, last), low=min(first, last), close=last)

    @cached_property
    def _by_move(self) -> dict[float, tuple[Bar, float]]:
        """Each real move's bar, and the price from which the move began."""
        found: dict[float, tuple[Bar, float]] = {}
        for (first_day, first), (last_day, last) in pairwise(self._prices.items()):
            bar = self._by_day.get(last_day if self._at_close else first_day)
            if bar and first > 0 and last > 0:
                found.setdefault(_move(first, last), (bar, first))
        return found


def _move(first: float, last: float) -> float:
    """Rounded, so that a move is known again after it was multiplied into another path."""
    return round(last / first, 10)
