"""Prices from yfinance and news from gnews, asked again when they are rate-limited."""

import importlib
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit
from zoneinfo import ZoneInfo

from fsra.data.sniff import cells
from fsra.errors import DataUnavailable, InputError
from fsra.market import DAY

OUTLETS = ("bloomberg.com", "finance.yahoo.com", "crypto.news")  # those that the papers name
ATTEMPTS = 5
FIRST_PAUSE = 5.0
T = TypeVar("T")


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(
            f'Collecting needs {name}. Run `pip install yfinance "gnews[fulltext]"`.'
        ) from None


def _patiently(ask: Callable[[], T], service: str, passing: tuple[type[Exception], ...]) -> T:
    for attempt in range(ATTEMPTS):
        try:
            return ask()
        except passing as error:
            problem = str(error).rstrip(".")
        if attempt < ATTEMPTS - 1:
            time.sleep(FIRST_PAUSE * 2**attempt * random.uniform(1, 1.5))
    raise DataUnavailable(
        f"{service} did not answer in {ATTEMPTS} tries: {problem}. What was collected is kept, so "
        "run the same command later to resume."
    )


def fetch_prices(symbol: str, start: date, end: date) -> Any:
    """A DataFrame of opens and closes, adjusted for splits and dividends."""
    yfinance = _library("yfinance")
    errors, debug = yfinance.exceptions, yfinance.config.debug

    def ask() -> Any:
        # Otherwise a failed request looks like a symbol with no prices.
        hidden, debug.hide_exceptions = debug.hide_exceptions, False
        try:
            return yfinance.Ticker(symbol).history(start=str(start), end=str(end + DAY))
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
    return frame[["Open", "Close"]]


def fetch_articles(
    query: str, day: date, outlets: Sequence[str], most: int, full_text: bool
) -> list[dict[str, str]]:
    gnews = _library("gnews")
    errors = importlib.import_module("gnews.exceptions")
    # gnews takes a tuple for a date, and puts the query into its address unescaped.
    days = {"start_date": day.timetuple()[:3], "end_date": (day + DAY).timetuple()[:3]}
    client = gnews.GNews(max_results=most, max_retries=0, **days)
    sites = f" ({' OR '.join(f'site:{outlet}' for outlet in outlets)})" if outlets else ""
    passing = errors.RateLimitError, errors.NetworkError
    found = _patiently(lambda: client.get_news(quote(query + sites)), "Google News", passing)
    articles = []
    for item in found:
        host = urlsplit(item["publisher"].get("href", "")).hostname or ""
        published = cells.moment(item["published date"])
        if published and (not outlets or any(f".{host}".endswith(f".{o}") for o in outlets)):
            text = "" if item["description"].startswith(item["title"][:30]) else item["description"]
            if full_text:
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
