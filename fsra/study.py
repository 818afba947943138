"""A study says what to run: assets, their files, windows and costs. It is a TOML file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

from fsra import paths
from fsra.baselines.rules import WINDOWS
from fsra.data import download
from fsra.data.market import read_market
from fsra.data.news import DailyFiles, News, read_news
from fsra.errors import InputError, unknown
from fsra.files import check_keys, is_settings_file, read_settings
from fsra.market import PERIODS_PER_YEAR, Market, Window, as_day
from fsra.protocol import Costs

PINNED = "github:"  # a file at a pinned commit, as owner/repository/commit/path
VALIDATION = "validation"
CASES = ("reasoning", "event")  # those that the notebooks ask for
_KEYS = {
    **dict.fromkeys(("name", "title", "paper", "source"), str),
    **dict.fromkeys(("costs", "assets", "cases"), dict),
    **dict.fromkeys(("rule_windows", "departures"), list),
    "synthetic": bool,
}
_ASSET_KEYS = {
    **dict.fromkeys(("name", "kind", "prices", "statistics", "news", "history"), str),
    **dict.fromkeys(("price_at", "decimal"), str),
    "day_first": bool,
    "windows": dict,
}
_DEPARTURE_KEYS = {
    **dict.fromkeys(("asset", "strategy", "regime", "indicators_from", "reason"), str),
    "parameters": dict,
}
_CASE_KEYS = {"asset": str, "window": list, "day": date, "title": str}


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
    price_at: str | None = None
    day_first: bool | None = None
    decimal: str | None = None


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
            market = read_market(
                self.file(asset.prices),
                statistics=self.file(asset.statistics) if asset.statistics else None,
                asset=symbol,
                kind=asset.kind,
                price_at=asset.price_at,
                day_first=asset.day_first,
                decimal=asset.decimal,
            )
            news = self._news(asset)
            self._markets[symbol] = replace(
                market, news=news, name=asset.name, synthetic=self.synthetic
            )
        return self._markets[symbol]

    def _news(self, asset: Asset) -> News:
        if not asset.news:
            return {}
        folder = self.pinned(asset.news)
        if folder is None:
            return read_news(self.file(asset.news), day_first=asset.day_first)
        names = [name for name in download.registry() if name.startswith(f"{folder}/")]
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
        days = [day for w in windows for i in market.span(w) for day in market.fresh_days(i)]
        names = [market.news.names.get(day, "") for day in days]
        download.fetch_all(name for name in names if name in download.registry())


def shipped_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted((paths.DATA / "studies").glob("*.toml"))}


def load_study(study: str | Path | Study) -> Study:
    """A shipped study by name, or a study file by path."""
    if isinstance(study, Study):
        return study
    shipped = shipped_studies()
    if str(study) not in shipped and not is_settings_file(study):
        raise InputError(f"{unknown('study', study, shipped)} Or give the path of a .toml file.")
    path = shipped.get(str(study), Path(study))
    settings = read_settings(path)
    check_keys(settings, _KEYS, str(path), "assets")
    assets = {s: _asset(s, t, f"{path}, assets.{s}") for s, t in settings.pop("assets").items()}
    if "costs" in settings:
        check_keys(
            settings["costs"], {"fee": float, "gas": float, "overdraft": bool}, f"{path}, costs"
        )
        settings["costs"] = Costs(**settings["costs"])
    for table in settings.setdefault("departures", []):
        check_keys(table, _DEPARTURE_KEYS, f"{path}, departures", "asset", "strategy", "reason")
    settings["departures"] = [Departure(**table) for table in settings["departures"]]
    for name, table in settings.setdefault("cases", {}).items():
        where = f"{path}, cases.{name}"
        check_keys(table, _CASE_KEYS, where, "asset", "window", "day")
        settings["cases"][name] = Case(**{**table, "window": _window(table["window"], where)})
    if not settings.setdefault("source", "").startswith(PINNED):
        settings["source"] = str(path.resolve().parent / settings["source"])
    settings.setdefault("title", settings.setdefault("name", path.stem))
    return Study(**settings, assets=assets, argument=str(study))


def _asset(symbol: str, table: Any, where: str) -> Asset:
    check_keys(table, _ASSET_KEYS, where, "prices", "windows")
    windows = {n: _window(days, f"{where}.windows.{n}") for n, days in table["windows"].items()}
    asset = Asset(symbol, **{**table, "windows": windows})
    if asset.kind not in PERIODS_PER_YEAR:
        raise InputError(f"{where}: {unknown('kind', asset.kind, PERIODS_PER_YEAR)}")
    for name, window in windows.items():
        if name != VALIDATION and VALIDATION in windows and windows[VALIDATION].end > window.start:
            raise InputError(
                f"{where}: validation ends after the window {name} starts, so parameters would be "
                "chosen on its future. End validation earlier."
            )
    return asset


def _window(days: Any, where: str) -> Window:
    if not isinstance(days, list) or len(days) != 2:
        raise InputError(f"{where} is {days!r}. Write it as [2024-01-24, 2024-03-13].")
    return Window(*map(as_day, days))
