"""A user's files as a Market."""

from pathlib import Path

from fsra.data.news import read_news
from fsra.data.prices import read_prices
from fsra.data.statistics import read_statistics
from fsra.errors import unknown
from fsra.market import PERIODS_PER_YEAR, Market


def read_market(
    prices: str | Path,
    *,
    news: str | Path | None = None,
    statistics: str | Path | None = None,
    asset: str = "ASSET",
    kind: str = "cryptocurrency",
    price_at: str | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
) -> Market:
    """The last three options settle a file that is ambiguous; its error says when one is needed."""
    if kind not in PERIODS_PER_YEAR:
        raise unknown("kind", kind, PERIODS_PER_YEAR)
    read = read_prices(
        prices,
        price_at=price_at,
        day_first=day_first,
        decimal=decimal,
        trades_daily=kind == "cryptocurrency",
    )
    return Market(
        asset,
        list(read.opens),
        list(read.opens.values()),
        read_statistics(statistics, day_first=day_first, decimal=decimal) if statistics else {},
        read_news(news, day_first=day_first) if news else {},
        kind=kind,
        detected=read.detected,
    )
