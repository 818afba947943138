"""A user's files as a Market."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fsra import paths
from fsra.data.clock import Clock
from fsra.data.hints import NO_HINTS, Hints
from fsra.data.news import read_filings, read_news
from fsra.data.prices import price_sheet, read_prices
from fsra.data.sniff.sheet import Sheet
from fsra.data.sniff.sources import Source
from fsra.data.sniff.tickers import tickers_of
from fsra.data.statistics import read_statistics
from fsra.errors import option, unknown, warn
from fsra.market import UNNAMED, Market
from fsra.market.series import check_kind_and_timing


def read_market(
    prices: Source | Sheet,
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
    """Read one asset's files, as they were exported.

    Each source is a DataFrame, or the path of a CSV, Excel, Parquet or JSON file. News, statistics
    and filings may also be a folder of daily files. A file that could be read in two ways is
    refused, with the option that settles it. What looks doubtful gives a `DataWarning`.

    Args:
        prices: Daily or intraday rows with a date, and an open or a close.
        news: Dated articles, each with a title, a text or both.
        statistics: A date and named numbers in each row.
        filings: Dated 10-Q and 10-K texts.
        asset: The ticker. It names the asset in prompts, and selects from files of several.
        name: The asset's full name, such as "Bitcoin".
        kind: "cryptocurrency", which trades every day, or "stock" or "index".
        timing: Whether decisions are made at each day's "open" or at its "close".
        allow_gaps: Pass over days with no price, or none above zero.
        synthetic: Mark the data as invented.
        currency: The code of the prices' currency.
        **hints: Any of these, for a file that needs it:
            columns: Columns by heading or by number, as in "date=1,open=4,close=5", or
                "news: text=Tweet; statistics: list=values", or the same as a dictionary.
            adjust: True includes dividends, through the adjusted closes, and False never
                adjusts. By default, prices are adjusted only if the file shows a split.
            timezone: The zone of the market's days and of times that state none, such as
                "America/New_York".
            stamped: Whether a bar's time is its "start", its "end", or the "eve" of its day.
            price_at: Whether a lone price column is the "open" or the "close".
            price_column: The heading or the number of that column, as text.
            day_first: Whether 01/02 is 1 February.
            decimal: The decimal mark, "." or ",".
            keep: Whether the "first" or the "last" of two rows for one time counts.
            sheet: The sheet of a workbook of prices.

    Returns:
        The market. Its `detected` says how the prices were read.
    """
    check_kind_and_timing(kind, timing)
    how = _hints(hints)
    prices, news, statistics, filings = map(_located, (prices, news, statistics, filings))
    closes = kind != "cryptocurrency"
    about = {"asset": asset, "name": name}
    read = read_prices(prices, how, trades_daily=not closes, timing=timing, asset=asset, name=name)
    clock = Clock(read.zone, early_close=closes and timing == "close")
    if read.moved and closes and news is not None:
        warn(
            f"{asset} has closes only, so news from after a close would be traded at that close. "
            f"Add opens, or decide at the close with {option('timing')}."
        )
    usable = {day: price for day, price in read.by_day.items() if price > 0 or not allow_gaps}
    return Market(
        asset=asset,
        days=list(usable),
        prices=list(usable.values()),
        statistics={} if statistics is None else read_statistics(statistics, how, clock, **about),
        news={} if news is None else read_news(news, how, clock, **about),
        filings=() if filings is None else read_filings(filings, how, **about),
        name=name,
        kind=kind,
        synthetic=synthetic,
        detected=read.detected,
        timing=timing,
        allow_gaps=allow_gaps,
        places=read.places,
        currency=currency,
        bars=read.bars,
    )


def list_tickers(prices: Source | Sheet, **hints: Any) -> list[str]:
    """List the tickers in a price file, whether it has rows or columns for each.

    Args:
        prices: A path or a DataFrame, as for `read_market`.
        **hints: The same options as there.

    Returns:
        The tickers in alphabetical order. Each can be given to `read_market` as its `asset`.
        The list is empty if the file names none.
    """
    return tickers_of(
        prices if isinstance(prices, Sheet) else price_sheet(_located(prices), _hints(hints))
    )


def _located(source: Any) -> Any:
    return paths.locate(source) if isinstance(source, str | Path) else source


def _hints(hints: dict[str, Any]) -> Hints:
    if strangers := hints.keys() - vars(NO_HINTS).keys():
        raise unknown("option", min(strangers), vars(NO_HINTS))
    return Hints(**hints)
