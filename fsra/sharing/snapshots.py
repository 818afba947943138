"""What was new in an asset's files on each day. Together these give the market as it was seen.

A price, once seen, never changes. If all past prices are rescaled, as by a split, new ones are put
on the journal's scale. Late statistics and filings count from the day that they came, and late
articles are not shown.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field
from datetime import date
from statistics import median
from typing import Any, NotRequired, TypedDict

from fsra.files import digest
from fsra.market import DAY, Article, Bar, Basket, Filing, Market, as_day

RESCALED = 1e-3  # a smaller change of scale is rounding
_ABOUT = ("name", "kind", "timing", "currency", "synthetic", "allow_gaps")
_OVERLAP = 21  # days compared, to tell a file that was adjusted from one that was corrected


class Snapshot(TypedDict):
    """What one day adds to `Seen`, as a journal stores it. Days are text, and NaN is None."""

    about: NotRequired[dict[str, Any]]  # the market's own settings, on the first day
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

    def snapshot(self, files: Market, day: date, earlier_news: Iterable[date] = ()) -> Snapshot:
        """What a decision on `day` may know of `files`, less what was seen before."""
        position = files.index(day)
        last = max(self.prices, default=date.min)
        scale = self._scale(files)
        finished = day if files.timing == "close" else day - DAY
        known = zip(files.days[: position + 1], files.prices, strict=False)
        news_days = [*earlier_news, *files.fresh_days(position)]
        snapshot: Snapshot = {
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
            snapshot["notes"] = list(files.notes)
        if not self.about:
            snapshot["about"] = {key: getattr(files, key) for key in _ABOUT}
        return snapshot

    def _scale(self, files: Market) -> float:
        """A split rescales all earlier prices, and a correction only a few. The median tells."""
        now = dict(zip(files.days, files.prices, strict=True))
        latest = list(self.prices.items())[-_OVERLAP:]
        ratios = [seen / now[on] for on, seen in latest if seen > 0 and now.get(on, 0) > 0]
        return median(ratios) if len(ratios) > 2 else self.scale

    def add(self, snapshot: Snapshot) -> None:
        """Take in the next day's snapshot."""
        self.about = snapshot.get("about", self.about)
        self.scale = snapshot["scale"]
        self.notes = snapshot.get("notes", self.notes)
        for on, price in snapshot["prices"].items():
            self.prices[as_day(on)] = _read(price)
        for on, row in snapshot["statistics"].items():
            self.statistics[as_day(on)] = {name: _read(value) for name, value in row.items()}
        for on, articles in snapshot["news"].items():
            self.news[as_day(on)] = [Article(*article) for article in articles]
        for on, period, text in snapshot["filings"]:
            self.filings.append(Filing(as_day(on), period, text))
        for on, values in snapshot["bars"].items():
            self.bars[as_day(on)] = Bar(as_day(on), *map(_read, values))

    def market(self) -> Market:
        """The asset's market, with all that was seen and no more."""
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


AllSeen = dict[str, Seen]  # one asset, or each of a basket's, by its symbol


def without_texts(snapshot: Snapshot) -> Snapshot:
    """With a hash for its articles and filings, which are others' and only an agent needs."""
    texts = digest([snapshot["news"], snapshot["filings"]])
    return {**snapshot, "news": {}, "filings": [], "texts": texts}


def seen_in(days: Iterable[Mapping[str, Snapshot]], seen: AllSeen | None = None) -> AllSeen:
    """All that these days' snapshots show of each asset. They are added to `seen`, if given."""
    seen = {} if seen is None else seen
    for snapshots in days:
        for symbol, snapshot in snapshots.items():
            seen.setdefault(symbol, Seen(symbol)).add(snapshot)
    return seen


def market_of(name: str, seen: AllSeen) -> Market:
    """The asset or the basket of this name, as it was seen."""
    markets = {symbol: own.market() for symbol, own in seen.items()}
    return markets[name] if name in markets else Basket(markets, name)
