"""What was new in an asset's files on each morning. Together these give the market as it was seen.

A price, once seen, never changes. Anything that arrives late counts from the morning that it came.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field, replace
from datetime import date
from statistics import median
from typing import Any, NotRequired, TypedDict

from fsra.files import digest
from fsra.market import DAY, Article, Market, as_day
from fsra.market.bars import Bar
from fsra.market.basket import Basket
from fsra.market.series import Filing

RESCALED = 1e-3  # a smaller change of scale is rounding
_ABOUT = ("name", "kind", "timing", "currency", "synthetic", "allow_gaps")
_OVERLAP = 21  # days compared, to tell a file that was adjusted from one that was corrected


class Sighting(TypedDict):
    """What one morning adds to `Seen`, as a journal stores it. Days are text, and NaN is None."""

    about: NotRequired[dict[str, Any]]  # the market's own settings, on the first morning
    scale: float
    prices: dict[str, float | None]
    statistics: dict[str, dict[str, float | None]]
    news: dict[str, list[list[str]]]  # each article's fields
    filings: list[list[str]]  # each one's day, period and text
    bars: dict[str, list[float | None]]
    notes: NotRequired[list[str]]  # on how the files were read
    texts: NotRequired[str]  # a hash of the articles and filings, where it stands in for them


def _stored(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _read(value: float | None) -> float:
    return math.nan if value is None else value


def _stored_row(row: Mapping[str, float]) -> dict[str, float | None]:
    return {name: _stored(value) for name, value in row.items()}


@dataclass
class Seen:
    """All that a journal has seen of one asset so far."""

    symbol: str
    about: dict[str, Any] = field(default_factory=dict)
    scale: float = 1.0  # the journal's prices over the file's, after a split or a dividend
    prices: dict[date, float] = field(default_factory=dict)
    statistics: dict[date, dict[str, float]] = field(default_factory=dict)
    news: dict[date, list[Article]] = field(default_factory=dict)
    filings: list[Filing] = field(default_factory=list)
    bars: dict[date, Bar] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def look(self, files: Market, day: date, earlier_news: Iterable[date] = ()) -> Sighting:
        """What a decision on `day` may know of `files`, less what was seen before."""
        position = files.index(day)
        last = max(self.prices, default=date.min)
        scale = self._scale(files)
        finished = day if files.timing == "close" else day - DAY
        known = zip(files.days[: position + 1], files.prices, strict=False)
        news_days = [*earlier_news, *files.fresh_days(position)]
        sighting: Sighting = {
            "scale": scale,
            "prices": {str(on): _stored(scale * price) for on, price in known if on > last},
            "statistics": {
                str(on): _stored_row(row)
                for on, row in files.statistics.items()
                if on < day and _stored_row(row) != _stored_row(self.statistics.get(on, {}))
            },
            "news": {
                str(on): [list(astuple(article)) for article in files.news.get(on, ())]
                for on in news_days
                if on not in self.news
            },
            "filings": [
                [str(filing.day), filing.period, filing.text]
                for filing in files.filings
                if filing.day < day and filing not in self.filings
            ],
            "bars": {
                str(bar.day): [_stored(value) for value in bar.scaled(bar.day, scale)[1:]]
                for bar in files.bars
                if bar.day <= finished and bar.day not in self.bars
            },
        }
        if list(files.notes) != self.notes:
            sighting["notes"] = list(files.notes)
        if not self.about:
            sighting["about"] = {key: getattr(files, key) for key in _ABOUT}
        return sighting

    def _scale(self, files: Market) -> float:
        """A split rescales all earlier prices, and a correction only a few. The median tells."""
        now = dict(zip(files.days, files.prices, strict=True))
        latest = list(self.prices.items())[-_OVERLAP:]
        ratios = [seen / now[on] for on, seen in latest if seen > 0 and now.get(on, 0) > 0]
        return median(ratios) if len(ratios) > 2 else self.scale

    def add(self, sighting: Sighting) -> None:
        self.about = sighting.get("about", self.about)
        self.scale = sighting["scale"]
        self.notes = sighting.get("notes", self.notes)
        for on, price in sighting["prices"].items():
            self.prices[as_day(on)] = _read(price)
        for on, row in sighting["statistics"].items():
            self.statistics[as_day(on)] = {name: _read(value) for name, value in row.items()}
        for on, articles in sighting["news"].items():
            self.news[as_day(on)] = [Article(*article) for article in articles]
        for on, period, text in sighting["filings"]:
            self.filings.append(Filing(as_day(on), period, text))
        for on, values in sighting["bars"].items():
            self.bars[as_day(on)] = Bar(as_day(on), *map(_read, values))

    def market(self) -> Market:
        days = sorted(self.prices)
        return Market(
            self.symbol,
            days,
            [self.prices[day] for day in days],
            statistics=dict(self.statistics),
            news=dict(self.news),
            filings=tuple(self.filings),
            bars=list(self.bars.values()),
            **self.about,
        )


def without_texts(sighting: Sighting) -> Sighting:
    """Articles and filings belong to others, and only an agent needs them to relive a day."""
    texts = digest([sighting["news"], sighting["filings"]])
    return {**sighting, "news": {}, "filings": [], "texts": texts}


def members(market: Market) -> Mapping[str, Market]:
    """A basket's assets, or the one asset."""
    return market.markets if isinstance(market, Basket) else {market.asset: market}


def joined(name: str, seen: Mapping[str, Seen]) -> Market:
    """The asset or the basket of this name."""
    markets = {symbol: own.market() for symbol, own in seen.items()}
    return markets[name] if name in markets else Basket(markets, name)


def padded(market: Market) -> Market:
    """With two more days at the last price, since a ledger needs a day after each trade.

    No strategy is shown them, and no result counts them.
    """
    if isinstance(market, Basket):
        return Basket({symbol: padded(own) for symbol, own in market.markets.items()}, market.asset)
    last = market.days[-1]
    days = (*market.days, last + DAY, last + 2 * DAY)
    return replace(market, days=days, prices=(*market.prices, *[market.prices[-1]] * 2))
