"""What a strategy is shown in a control. It still trades the real market, day for day."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import date, timedelta
from itertools import cycle

from fsra.errors import InputError
from fsra.files import digest
from fsra.market.coverage import naming
from fsra.market.market import UNNAMED, Market
from fsra.market.records import DAY, Bar, Window

REWORDED = "reworded"
FAR_DAY = date(2100, 1, 7)
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
# "May" and "March" are also verbs, so in lower case they count only beside a number.
_DATES = re.compile(
    rf"\b(?:\d{{1,4}}[-/]\d\d?[-/]\d{{1,4}}|(?i:\d\d?(?:st|nd|rd|th)? {_MONTH}"
    rf"|{_MONTH}\.? \d\d?(?:st|nd|rd|th)?|(?!may|mar){_MONTH})|{_MONTH}|(?:19|20)\d\d)\b"
)
_AMOUNTS = re.compile(
    r"[$€£] ?\d+(?:[.,]\d+){0,5}k?|\b\d+(?:[.,]\d+){0,5}(?:k\b| ?(?:usdt?|dollars)\b)"
    r"|\b(?:\d{1,3}(?:,\d{3}){1,5}|\d{3,})(?:\.\d+)?\b(?!%)",
    re.IGNORECASE,
)


def other_news(market: Market, window: Window, earlier: Window | None) -> Market:
    """Each day of the window gets the news of a day of the `earlier` one, so nothing leaks."""
    days = market.news_days(earlier) if earlier else []
    own = {day: articles for day in days if (articles := market.news.get(day))}
    if not own:
        raise InputError(
            f"{market.asset} has no news before {window.start} to swap in. Give a validation "
            "window that has news."
        )
    donors = cycle(sorted(own, key=lambda day: digest(str(day))))
    swapped = {day: own[next(donors)] for day in market.news_days(window)}
    return replace(market, news=own | swapped)


def masked(market: Market, window: Window, earlier: Window | None) -> Market:
    """No name, real date or level. Prices, volume and statistics start at 100. Weekdays stay."""
    windows = [each for each in (earlier, window) if each]
    name = naming(market.symbol, market.name)
    first = market.span(window).start
    shift = timedelta(weeks=(FAR_DAY - window.start).days // 7)

    def mask(text: str) -> str:
        return _AMOUNTS.sub("[amount]", _DATES.sub("[date]", name.sub(UNNAMED, text)))

    bases = _bases(market, window)
    return replace(
        market,
        asset=UNNAMED,
        name="",
        days=[day + shift for day in market.days],
        prices=[100 * price / market.prices[first] for price in market.prices],
        statistics={
            day + shift: {_unnamed(k, name): 100 * v / bases.get(k, 1) for k, v in row.items()}
            for day, row in market.statistics.items()
        },
        news={
            day + shift: [
                replace(article, title=mask(article.title), body=mask(article.body))
                for article in market.news.get(day, ())
            ]
            for each in windows
            for day in market.news_days(each)
        },
        filings=[replace(f, day=f.day + shift, text=mask(f.text)) for f in market.filings],
        places={},
        notes=(),
        flaws=(),
        detected="",
        bars=_masked_bars(market, first, shift),
    )


def _bases(market: Market, window: Window) -> dict[str, float]:
    """Each statistic's first size from the week before the window on, or else its first of all."""
    bases: dict[str, float] = {}
    for day in sorted(market.statistics, key=lambda day: (day < window.start - 7 * DAY, day)):
        for key, value in market.statistics[day].items():
            if value:
                bases.setdefault(key, abs(value))
    return bases


def _masked_bars(market: Market, first: int, shift: timedelta) -> list[Bar]:
    """The volume that becomes 100 is the last one known at the first decision, or the next."""
    bars = [market.finished_bar(i) for i in range(len(market.days))]
    nearest_first = [*reversed(bars[: first + 1]), *bars[first + 1 :]]
    volume = next((bar.volume for bar in nearest_first if bar and bar.volume > 0), 1.0)
    price = market.prices[first]
    return [bar.scaled(bar.day + shift, 100 / price, 100 / volume) for bar in bars if bar]


def _unnamed(statistic: str, name: re.Pattern[str]) -> str:
    return name.sub("asset", statistic.replace("_", " ")).replace(" ", "_")


CONTROLS: dict[str, Callable[[Market, Window, Window | None], Market]] = {
    "other_news": other_news,
    "masked": masked,
    REWORDED: lambda market, *_: market,  # it changes the trader's prompt, and not the data
}
