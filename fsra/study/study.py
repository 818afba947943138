"""A study says what to run: assets, their files, windows and costs."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from fsra import paths
from fsra.baselines.rules import WINDOWS
from fsra.data import download
from fsra.data.hints import Hints
from fsra.data.market import read_market
from fsra.data.news import DailyFiles
from fsra.errors import DataWarning, InputError, unknown, warn, worded_for
from fsra.market import DEFAULTS, Basket, Market, Window, as_day
from fsra.protocol import IN_SLEEVES, Costs, Spec

KEYS = {"strategies": list[str], "against": str, "assets": list[str]}  # of [experiment]
PINNED = "github:"  # a file at a pinned commit, as owner/repository/commit/path
SHIPPED = paths.DATA / "studies"
VALIDATION = "validation"
CASES = ("reasoning", "event")  # those that the notebooks ask for
_FILES = ("prices", "statistics", "news", "filings")
_SETTINGS = ("name", "currency", "kind", "timing", "allow_gaps")
DATA_KEYS = (*_FILES, "history")


class NamedFile(NamedTuple):
    """The parts of a name such as "sleeves:agents/debate.toml:no_bear"."""

    before: str
    path: Path
    after: str

    @classmethod
    def of(cls, name: str) -> NamedFile | None:
        """The parts of a name, or None if it names no file."""
        spec = Spec.parse(name.removeprefix(IN_SLEEVES))
        if not (spec.is_python or spec.is_agent_file):
            return None
        before, file, after = name.partition(spec.name)
        return cls(before, Path(file.replace("\\", "/")), after)

    @property
    def is_python(self) -> bool:
        """Also for a file named ".py", which has no suffix."""
        return self.path.name.endswith(".py")

    def at(self, path: Path) -> str:
        """The same name, with its file in another place."""
        return f"{self.before}{path.as_posix()}{self.after}"


@dataclass(frozen=True)
class Experiment:
    """What a study runs, unless flags or arguments say otherwise. Its paths are ready to open."""

    strategies: Sequence[str] = ()  # as `Lab.run` takes them
    against: str = ""  # the strategy or the model that the others are compared with
    assets: Sequence[str] = ()  # symbols or baskets; the default is every asset
    options: Mapping[str, Any] = field(default_factory=dict)  # other keys, which a `Lab` checks


@dataclass(frozen=True)
class Asset:
    """One asset of a study, with the arguments of `read_market`. Or a basket of such assets."""

    symbol: str = ""
    prices: str = ""
    windows: Mapping[str, Window] = field(default_factory=dict)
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
    assets: Sequence[str] = ()  # a basket's
    costs: Costs | None = None  # a basket's, in place of the study's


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
    """What to run: assets, their files and their windows. `load_study` reads one from TOML.

    Args:
        name: A short name, which begins the names of its output files.
        assets: Each `Asset` by its symbol.
        title: The name in the titles of tables.
        paper: Whose printed tables the results are compared with, if anyone's.
        source: The folder, or the pinned commit, that the files' paths are relative to.
        synthetic: Whether the data is invented. Tables then say so.
        costs: The fee and gas of each trade. The default is the protocol's.
        rule_windows: The lengths, in days, among which rules choose on the validation window.
        departures: How printed rows differ from the released code's defaults.
        cases: Short windows that figures look at closely, by name.
        argument: How the user named the study, for the commands that messages show.
        baskets: Portfolios of its assets, by name.
        experiment: The strategies, models and options that it runs by default.
        recorded_models: Those whose replies ship with it, which `models="recorded"` names.
        path: Its file, if it has one.
        format: That of its file, which says under which defaults it is read and traded.
        states_format: Whether its file says so. One that does not gets the newest.
    """

    name: str
    assets: Mapping[str, Asset] = field(repr=False)
    title: str = ""
    paper: str = ""
    source: str = field(default="", repr=False)
    synthetic: bool = False
    costs: Costs | None = None
    rule_windows: Sequence[int] = WINDOWS
    departures: Sequence[Departure] = field(default=(), repr=False)
    cases: Mapping[str, Case] = field(default_factory=dict, repr=False)
    argument: str = field(default="", repr=False)
    baskets: Mapping[str, Asset] = field(default_factory=dict, repr=False)
    experiment: Experiment = field(default_factory=Experiment, repr=False)
    recorded_models: Sequence[str] = field(default=(), repr=False)
    path: Path | None = field(default=None, repr=False)
    format: int = field(default=DEFAULTS, repr=False)
    states_format: bool = field(default=True, repr=False)
    _opened: dict[Any, Any] = field(default_factory=dict, repr=False, init=False)
    _markets: dict[str, Market] = field(default_factory=dict, repr=False, init=False)

    @classmethod
    def of(cls, market: Market, **windows: Window) -> Study:
        """Make a study of one market, with no file.

        Args:
            market: From `read_market`.
            **windows: Each window by its name, as in `autumn=market.window(start, end)`.

        Returns:
            A study that is named after the asset and its prices, as its output files then are.
        """
        asset = Asset(market.asset, "", windows, market.name, market.kind, timing=market.timing)
        name = f"{market.asset}_{market.price_digest[:6]}"
        study = cls(name, {market.asset: asset}, market.asset, synthetic=market.synthetic)
        study._markets[market.asset] = market
        return study

    @property
    def is_own(self) -> bool:
        """Whether it is a user's: not one of the kit's, nor compared with a paper's tables."""
        is_shipped = self.path is not None and self.path.parent == SHIPPED
        return not (is_shipped or self.paper)

    def asset(self, symbol: str) -> Asset:
        """The files, options and windows of the asset or the basket `symbol`."""
        if found := self.assets.get(symbol) or self.baskets.get(symbol):
            return found
        raise unknown(f"asset of the study {self.name}:", symbol, [*self.assets, *self.baskets])

    def costs_of(self, symbol: str) -> Costs | None:
        """What a trade of an asset or a basket costs, unless that is left to the protocol."""
        own = self.baskets[symbol].costs if symbol in self.baskets else None
        return own or self.costs

    def regimes(self, symbol: str) -> list[str]:
        """The names of an asset's test windows. Only a forward test can do without one."""
        names = [name for name in self.asset(symbol).windows if name != VALIDATION]
        if not names:
            raise InputError(
                f"{self.argument or self.name}: {symbol} has no test window. Add one, such as "
                "windows.test = [2024-01-24, 2024-03-13]"
            )
        return names

    def preferred(self, *names: str) -> list[str] | None:
        """Those of these windows that every asset has, or None, which stands for all there are."""
        return [n for n in names if all(n in a.windows for a in self.assets.values())] or None

    def history(self, symbol: str) -> Market:
        """An asset's market with its longest prices."""
        asset, market = self.asset(symbol), self.market(symbol)
        if not asset.history:
            return market
        # These options describe the other file of prices.
        hints = replace(asset.hints, price_column=None, sheet=None, columns=None, stamped=None)
        long = self._read(replace(asset, prices=asset.history, hints=hints), ["prices"])
        prices = {key: getattr(long, key) for key in ("days", "prices", "places", "bars", "flaws")}
        return replace(market, **prices, notes=tuple(dict.fromkeys([*market.notes, *long.notes])))

    def window(self, symbol: str, name: str) -> Window:
        """An asset's window or case by name. A stock's starts and ends on trading days."""
        asset = self.asset(symbol)
        windows = asset.windows
        if name in windows:
            if asset.kind == "cryptocurrency" or self.pinned(asset.prices):
                return windows[name]
            return self.market(symbol).trading_days(windows[name], say=True)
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
        """How the printed row of a strategy in this window was made, if not by the defaults."""
        matching = (d for d in self.departures if (d.asset, d.strategy) == (symbol, strategy))
        return next((d for d in matching if d.regime in ("", regime)), None)

    def pinned(self, name: str) -> str | None:
        """A file's name among the pinned downloads, or None if it is a local one."""
        whole = name if name.startswith(PINNED) else f"{self.source}/{name}"
        return whole.removeprefix(PINNED) if whole.startswith(PINNED) else None

    def file(self, name: str) -> Path:
        """The path of one of the study's files. A pinned one is downloaded first."""
        pinned = self.pinned(name)
        return download.fetch(pinned) if pinned else Path(self.source) / name

    def market(self, symbol: str) -> Market:
        """An asset's data. Pinned news is downloaded a day at a time, as it is needed."""
        if symbol not in self._markets:
            asset = self.asset(symbol)
            if asset.assets:
                market: Market = Basket({own: self.market(own) for own in asset.assets}, symbol)
            elif daily := self._daily_news(asset):
                market = replace(self._read(replace(asset, news="")), news=daily)
            else:
                market = self._read(asset)
            self._markets[symbol] = market
        return self._markets[symbol]

    def _read(self, asset: Asset, files: Sequence[str] = _FILES) -> Market:
        options = {key: getattr(asset, key) for key in _SETTINGS}
        options |= {key: self.file(name) for key in files if (name := getattr(asset, key))}
        options |= vars(replace(asset.hints, defaults=asset.hints.defaults or self.format))
        if len({own.prices for own in self.assets.values()}) < len(self.assets):
            options["opened"] = self._opened  # only a shared file is worth its memory
        # No user can mend a paper's file, so doubts about it would only be noise.
        quietly = warnings.catch_warnings(action="ignore", category=DataWarning)
        is_pinned = self.pinned(asset.prices)
        with quietly if is_pinned else nullcontext(), worded_for("study"):
            market = read_market(asset=asset.symbol, synthetic=self.synthetic, **options)
        notes = [] if is_pinned else list(market.notes)
        if not self.states_format and (
            notes or "adjusted" in market.detected or asset.kind != "cryptocurrency"
        ):
            notes.append(f"The study states no format, so it is read as format {DEFAULTS}.")
            warn(notes[-1], f"Add `format = {DEFAULTS}`, or `format = 1` to keep older results.")
        return replace(market, asset=asset.symbol, notes=tuple(notes), named_after="")

    def _daily_news(self, asset: Asset) -> DailyFiles:
        folder = f"{self.pinned(asset.news)}/" if asset.news else None
        names = [name for name in download.registry() if folder and name.startswith(folder)]
        return DailyFiles({as_day(Path(name).stem): name for name in names}, download.fetch)

    def download(self) -> None:
        """Fetch the prices and statistics, and just the news that the study's windows show."""
        for symbol, asset in self.assets.items():
            cases = [case.window for case in self.cases.values() if case.asset == symbol]
            traded = [asset, *(own for own in self.baskets.values() if symbol in own.assets)]
            windows = [window for own in traded for window in own.windows.values()]
            fetch_news(self.market(symbol), windows + cases)
            if asset.history:
                self.file(asset.history)


def fetch_news(market: Market, windows: Sequence[Window]) -> None:
    """Download these windows' news in one go, which shows progress."""
    if isinstance(market.news, DailyFiles):
        names = [market.news.names.get(day, "") for day in market.news_days(*windows)]
        download.fetch_all(name for name in names if name in download.registry())
