"""A study says what to run: assets, their files, windows and costs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

from fsra.baselines.rules import WINDOWS
from fsra.data import download
from fsra.data.hints import Hints
from fsra.data.market import read_market
from fsra.data.news import DailyFiles
from fsra.errors import unknown
from fsra.market import Market, Window, as_day
from fsra.protocol import Costs

PINNED = "github:"  # a file at a pinned commit, as owner/repository/commit/path
VALIDATION = "validation"
CASES = ("reasoning", "event")  # those that the notebooks ask for


@dataclass(frozen=True)
class Asset:
    symbol: str
    prices: str
    windows: Mapping[str, Window]
    name: str = ""
    kind: str = "cryptocurrency"
    statistics: str = ""
    news: str = ""
    history: str = ""  # longer prices, for training
    filings: str = ""
    timing: str = "open"
    allow_gaps: bool = False
    note: str = ""  # shown under its tables
    hints: Hints = field(default_factory=Hints)
    currency: str = "USD"


@dataclass(frozen=True)
class Departure:
    """How one printed row differs from the released code's defaults."""

    asset: str
    strategy: str
    reason: str
    regime: str = ""  # every regime, if empty
    parameters: Mapping[str, Any] = field(default_factory=dict)
    indicators_from: str = ""


@dataclass(frozen=True)
class Case:
    """A short window that a figure looks at closely, and the day of interest in it."""

    asset: str
    window: Window
    day: date
    title: str = ""


@dataclass(frozen=True, eq=False)
class Study:
    name: str
    assets: Mapping[str, Asset] = field(repr=False)
    title: str = ""
    paper: str = ""  # whose printed tables the results are compared with
    source: str = field(default="", repr=False)  # what the files' paths are relative to
    synthetic: bool = False
    costs: Costs | None = None
    rule_windows: Sequence[int] = WINDOWS
    departures: Sequence[Departure] = field(default=(), repr=False)
    cases: Mapping[str, Case] = field(default_factory=dict, repr=False)
    argument: str = field(default="", repr=False)  # how the user named it, for commands
    _markets: dict[str, Market] = field(default_factory=dict, repr=False, init=False)

    def asset(self, symbol: str) -> Asset:
        if symbol not in self.assets:
            raise unknown(f"asset of the study {self.name}:", symbol, self.assets)
        return self.assets[symbol]

    def regimes(self, symbol: str) -> list[str]:
        """The names of an asset's test windows."""
        return [name for name in self.asset(symbol).windows if name != VALIDATION]

    def preferred(self, *names: str) -> list[str] | None:
        """Those of these windows that every asset has, or None, which stands for all there are."""
        return [n for n in names if all(n in a.windows for a in self.assets.values())] or None

    def history(self, symbol: str) -> Market:
        """An asset's market with its longest prices."""
        asset, market = self.asset(symbol), self.market(symbol)
        if not asset.history:
            return market
        hints = vars(replace(asset.hints, price_column=None, sheet=None))  # those name one file's
        long = read_market(self.file(asset.history), kind=asset.kind, timing=asset.timing, **hints)
        return replace(market, days=long.days, prices=long.prices, places=long.places)

    def window(self, symbol: str, name: str) -> Window:
        windows = self.asset(symbol).windows
        if name in windows:
            return windows[name]
        if name in (*self.cases, *CASES) and self.case(name).asset == symbol:
            return self.case(name).window
        raise unknown(f"window of {symbol}:", name, windows)

    def case(self, name: str) -> Case:
        """A case by name. Without one, the first test window or its first day stands in."""
        if name in self.cases:
            return self.cases[name]
        symbol = next(iter(self.assets))
        window, market = self.window(symbol, self.regimes(symbol)[0]), self.market(symbol)
        if name == "reasoning":
            window = Window(window.start, market.days[market.index(window.start) + 1])
        return Case(symbol, window, window.start, "First day")

    def departure(self, symbol: str, regime: str, strategy: str) -> Departure | None:
        matching = (d for d in self.departures if (d.asset, d.strategy) == (symbol, strategy))
        return next((d for d in matching if d.regime in ("", regime)), None)

    def pinned(self, name: str) -> str | None:
        """A file's name among the pinned downloads, or None if it is a local one."""
        if name.startswith(PINNED):
            return name.removeprefix(PINNED)
        return (
            f"{self.source.removeprefix(PINNED)}/{name}" if self.source.startswith(PINNED) else None
        )

    def file(self, name: str) -> Path:
        pinned = self.pinned(name)
        return download.fetch(pinned) if pinned else Path(self.source) / name

    def market(self, symbol: str) -> Market:
        """An asset's data. Pinned news is downloaded a day at a time, as it is needed."""
        if symbol not in self._markets:
            asset = self.asset(symbol)
            daily = self._daily_news(asset)
            market = read_market(
                self.file(asset.prices),
                news=self.file(asset.news) if asset.news and not daily else None,
                statistics=self.file(asset.statistics) if asset.statistics else None,
                filings=self.file(asset.filings) if asset.filings else None,
                asset=symbol,
                name=asset.name,
                currency=asset.currency,
                kind=asset.kind,
                timing=asset.timing,
                allow_gaps=asset.allow_gaps,
                synthetic=self.synthetic,
                **vars(asset.hints),
            )
            self._markets[symbol] = replace(market, news=daily) if daily else market
        return self._markets[symbol]

    def _daily_news(self, asset: Asset) -> DailyFiles:
        folder = f"{self.pinned(asset.news)}/" if asset.news else None
        names = [name for name in download.registry() if folder and name.startswith(folder)]
        return DailyFiles({as_day(Path(name).stem): name for name in names}, download.fetch)

    def download(self) -> None:
        """Fetch the prices and statistics, and just the news that the study's windows show."""
        for symbol, asset in self.assets.items():
            cases = [case.window for case in self.cases.values() if case.asset == symbol]
            fetch_news(self.market(symbol), [*asset.windows.values(), *cases])
            if asset.history:
                self.file(asset.history)


def fetch_news(market: Market, windows: Sequence[Window]) -> None:
    """Download these windows' news in one go, which shows progress."""
    if isinstance(market.news, DailyFiles):
        names = [market.news.names.get(day, "") for day in market.news_days(*windows)]
        download.fetch_all(name for name in names if name in download.registry())
