"""Public sources: prices from yfinance, news from gnews, and exports of a chain's statistics.

A request that is rate-limited or fails is tried five times, with growing pauses.
"""

import importlib
import inspect
import re
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit
from zoneinfo import ZoneInfo

from fsra.data import cells, tickers
from fsra.data.cells import plain
from fsra.data.sheet import read_sheet
from fsra.data.statistics import Statistics, read_statistics
from fsra.errors import DataUnavailable, InputError, option
from fsra.market import DAY
from fsra.market.coverage import matching

# Coin Metrics has dozens of columns. These are the ones like the papers'.
COIN_METRICS = {
    "adractcnt": "unique_addresses",
    "txcnt": "total_transactions",
    "txtfrvalusd": "total_value_transferred_usd",
    "feemeanusd": "average_fee_usd",
    "feetotntv": "total_fees",
    "blksizebyte": "total_size_used",
}
# For some coins, its free files have only these.
_MARKET_METRIC = re.compile("referencerate|capmrkt|volumereported")
OUTLETS = ("bloomberg.com", "finance.yahoo.com", "crypto.news")  # those that the papers name
ATTEMPTS = 5
FIRST_PAUSE = 5.0
TIMEOUT = 30.0  # seconds of silence from Google News
T = TypeVar("T")


def read_chain_export(path: str | Path, symbol: str) -> Statistics:
    """The asset's statistics by day. An export of Coin Metrics is cut to `COIN_METRICS`."""
    sheet = read_sheet(path, file="statistics")
    known = tickers.tickers_of(sheet)
    if known and not matching(known, symbol):
        raise InputError(
            f"{path} is about {', '.join(known[:5])}, and not {symbol}. Export that asset's "
            "statistics."
        )
    days = read_statistics(sheet, asset=symbol)
    if not any(
        name in COIN_METRICS or _MARKET_METRIC.match(name) for name in map(plain, sheet.header)
    ):
        return days
    chain = {
        day: {COIN_METRICS[name]: value for name, value in row.items() if name in COIN_METRICS}
        for day, row in days.items()
    }
    if not any(chain.values()):
        raise InputError(
            f"{path} has prices and other market data, but no statistics of the chain. Give an "
            f"export of Dune instead, or leave out {option('statistics', flag='--stats')}."
        )
    return chain


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(
            f'Collecting needs {name}. Run `pip install yfinance "gnews[fulltext]>=0.8.2"`.'
        ) from None


def _patiently(ask: Callable[[], T], service: str, passing: tuple[type[Exception], ...]) -> T:
    import tenacity

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(passing),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=tenacity.wait_exponential(FIRST_PAUSE) + tenacity.wait_random(0, FIRST_PAUSE),
        reraise=True,
    )
    try:
        return retrying(ask)
    except passing as error:
        raise DataUnavailable(
            f"{service} did not answer in {ATTEMPTS} tries: {str(error).rstrip('.')}. What was "
            "collected is kept, so run the same command later to resume."
        ) from None


def fetch_prices(symbol: str, start: date, end: date) -> Any:
    """A DataFrame of daily bars, adjusted for splits and dividends.

    Its `attrs` hold the asset's "name" and "currency", or empty texts if Yahoo gives none.
    """
    yfinance = _library("yfinance")
    errors = yfinance.exceptions
    debug = yfinance.config.debug
    ticker = yfinance.Ticker(symbol)

    def ask() -> Any:
        # Otherwise a failed request looks like a symbol with no prices.
        hidden = debug.hide_exceptions
        debug.hide_exceptions = False
        try:
            return ticker.history(start=str(start), end=str(end + DAY))
        except errors.YFTickerMissingError:
            return None
        finally:
            debug.hide_exceptions = hidden

    frame = _patiently(ask, "Yahoo Finance", (errors.YFException, OSError, ValueError))
    if frame is None or frame.empty:
        raise DataUnavailable(
            f"Yahoo Finance has no prices of {symbol} from {start} to {end}. Check the dates and "
            "the symbol: a coin is written like BTC-USD."
        )
    about = ticker.history_metadata  # which came with the prices
    prices = frame[["Open", "High", "Low", "Close", "Volume"]]
    prices.attrs = {
        "name": about.get("longName") or about.get("shortName") or "",
        "currency": about.get("currency") or "",
    }
    return prices


@contextmanager
def _timeout(seconds: float) -> Iterator[None]:
    """gnews has no setting for this, and would wait for ever."""
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(seconds)
    try:
        yield
    finally:
        socket.setdefaulttimeout(before)


def is_redirect(url: str) -> bool:
    """Whether a link still leads to a page of Google's, which has no article on it."""
    return f".{urlsplit(url).hostname}".endswith(".google.com")


def _searcher(gnews: Any) -> Any:
    """gnews follows every result's link at once, with a request each, and has no setting for it."""

    def process(client: Any, item: Any) -> dict[str, Any]:
        link, item["link"] = item.get("link", ""), "unfollowed"
        return {**gnews.GNews._process(client, item), "url": link}

    return type("Searcher", (gnews.GNews,), {"_process": process})


def fetch_articles(
    query: str, day: date, outlets: Sequence[str], most: int, full_text: bool, pause: float
) -> list[dict[str, str]]:
    """One day's articles from these outlets, or from any if there are none.

    The search is one request. With `full_text`, each article takes more, `pause` seconds apart.
    """
    gnews = _library("gnews")
    if "max_retries" not in inspect.signature(gnews.GNews).parameters:
        raise InputError('This gnews is too old. Run `pip install "gnews[fulltext]>=0.8.2"`.')
    errors = importlib.import_module("gnews.exceptions")
    # gnews takes a tuple for a date, and puts the query into its address unescaped.
    days = {"start_date": day.timetuple()[:3], "end_date": (day + DAY).timetuple()[:3]}
    client = _searcher(gnews)(max_results=most, max_retries=0, **days)
    sites = f" ({' OR '.join(f'site:{outlet}' for outlet in outlets)})" if outlets else ""
    passing = errors.RateLimitError, errors.NetworkError
    with _timeout(TIMEOUT):
        found = _patiently(lambda: client.get_news(quote(query + sites)), "Google News", passing)
    articles = []
    for item in found:
        host = urlsplit(item["publisher"].get("href", "")).hostname or ""
        published = cells.moment(item["published date"])
        if published and (not outlets or any(f".{host}".endswith(f".{o}") for o in outlets)):
            text = "" if item["description"].startswith(item["title"][:30]) else item["description"]
            if full_text:
                time.sleep(pause)
                link = {"link": item["url"], "source": item["publisher"]}
                item["url"] = gnews.gnews.process_url(link, [])
            if full_text and not is_redirect(item["url"]):
                _library("trafilatura")
                with suppress(errors.NetworkError):  # a paywall leaves the headline
                    text = client.get_full_article(item["url"])["text"]
            about = {"published_at": _latest(published).isoformat(), "outlet": host}
            articles.append({**about, "url": item["url"], "title": item["title"], "content": text})
    return articles


def _latest(stamp: datetime) -> datetime:
    """Google stamps older articles with midnight in California, which stands for that whole day."""
    local = stamp.astimezone(ZoneInfo("America/Los_Angeles"))
    whole_day = (local.hour, local.minute, local.second) == (0, 0, 0)
    return local + timedelta(days=1, seconds=-1) if whole_day else stamp
