"""A user's files as a Market."""

from __future__ import annotations

from typing import Any

from fsra.data.clock import Clock
from fsra.data.hints import Hints
from fsra.data.news import read_filings, read_news
from fsra.data.prices import read_prices
from fsra.data.sources import Source
from fsra.data.statistics import read_statistics
from fsra.errors import option, unknown, warn
from fsra.market import PERIODS_PER_YEAR, TIMINGS, UNNAMED, Market


def read_market(
    prices: Source,
    *,
    news: Source | None = None,
    statistics: Source | None = None,
    filings: Source | None = None,
    asset: str = UNNAMED,
    name: str = "",
    kind: str = "cryptocurrency",
    timing: str = "open",
    allow_gaps: bool = False,
    synthetic: bool = False,
    currency: str = "USD",
    **hints: Any,
) -> Market:
    """Each source is a path or a DataFrame. `allow_gaps` passes over days with no usable price.

    `hints` are the fields of `fsra.data.hints.Hints`, such as `price_at="close"`.
    """
    for what, value, choices in (("kind", kind, PERIODS_PER_YEAR), ("timing", timing, TIMINGS)):
        if value not in choices:
            raise unknown(what, value, choices)
    if strangers := hints.keys() - vars(Hints()).keys():
        raise unknown("option", min(strangers), vars(Hints()))
    how, closes = Hints(**hints), kind != "cryptocurrency"
    read = read_prices(prices, how, trades_daily=not closes, timing=timing)
    clock = Clock(read.zone, early_close=closes and timing == "close")
    if read.moved and closes and news is not None:
        warn(
            f"{asset} has closes only, so news from after a close would be traded at that close. "
            f"Add opens, or decide at the close with {option('timing')}."
        )
    usable = {day: price for day, price in read.by_day.items() if price > 0 or not allow_gaps}
    return Market(
        asset,
        list(usable),
        list(usable.values()),
        {} if statistics is None else read_statistics(statistics, how, clock),
        {} if news is None else read_news(news, how, clock),
        name,
        kind,
        synthetic,
        detected=read.detected,
        timing=timing,
        filings=() if filings is None else read_filings(filings, how),
        allow_gaps=allow_gaps,
        places=read.places,
        currency=currency,
    )
