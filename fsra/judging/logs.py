"""The prices that go with a log, from however they are given."""

from __future__ import annotations

import math
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, time
from pathlib import Path
from typing import Any, TypeAlias

from fsra.data.hints import NO_HINTS, Hints
from fsra.data.market import file_symbol, list_tickers, read_market
from fsra.data.prices import price_sheet
from fsra.data.sniff import cells
from fsra.data.sniff.headings import NO_COLUMNS
from fsra.data.sniff.sheet import Sheet, read_sheet
from fsra.data.sniff.sources import Source
from fsra.errors import InputError, option, unknown
from fsra.judging.columns import HOLD, Layout, asset_among, layout_of, values_in
from fsra.market import UNNAMED, Market, as_day
from fsra.market.basket import Basket

READINGS = {
    "trades": "the share of cash to spend, or of holdings to sell",
    "positions": "the share of net worth to hold",
    "holdings": "the units that are held, with the cash",
    "equity": "net worth",
}
CASH = "CASH"
SOLE = ""  # stands for the asset of a log that names none
Series = dict[date, float]
Rows = Sequence[int]


@dataclass(frozen=True)
class Log:
    """One run's entries, as numbers. What they mean is its `reading`."""

    name: str
    reading: str
    values: Mapping[str, Series]  # by asset. NaN is a blank, and HOLD a position that is kept.
    cash: Series = field(default_factory=dict)
    worth: Series = field(default_factory=dict)  # as the log states it
    repeat: int = 0
    detected: str = ""  # how the file was read, for the user to check
    has_times: bool = False  # whether any entry is from later than the start of its day

    @property
    def days(self) -> list[date]:
        return sorted({day for series in self.values.values() for day in series} | {*self.cash})

    def on(self, day: date) -> dict[str, float]:
        """The values that are not blank on a day, by asset."""
        found = {asset: series.get(day, math.nan) for asset, series in self.values.items()}
        return {asset: value for asset, value in found.items() if not math.isnan(value)}


def log_sheet(source: Source, hints: Hints = NO_HINTS, with_columns: bool = True) -> Sheet:
    """A log may skip days, so their spacing cannot show whether the day or the month is first."""
    columns = hints.columns_of("log") if with_columns else NO_COLUMNS
    sheet = read_sheet(source, replace(hints, sheet=None), columns, "log: ")
    if hints.day_first is None:
        stamps = sheet.values(sheet.date_column)
        one, other = ([cells.moment(cell, order) for cell in stamps] for order in (False, True))
        if all(one) and all(other) and one != other:
            row = next(row for row in range(len(stamps)) if one[row] != other[row])
            raise InputError(
                f"{sheet.places[row]}: {stamps[row]!r} could have the day or the month first. "
                f"Say which with {option('day_first', False, flag='--month-first')} or "
                f"{option('day_first', True)}."
            )
    return sheet


def read_logs(sheet: Sheet, reading: str, assets: Collection[str] = ()) -> list[Log]:
    """A log for each run in a sheet. Its tickers are written as in `assets`, where they match."""
    if reading not in READINGS:
        raise unknown("reading", reading, READINGS)
    return _Reader(sheet, reading, assets).logs()


class _Reader:
    """Each column is read as a whole, so that all runs agree on its dates and its decimal mark."""

    def __init__(self, sheet: Sheet, reading: str, assets: Collection[str]) -> None:
        self._sheet = sheet
        self._reading = reading
        self._assets = assets
        self._layout = layout_of(sheet, reading, assets)
        roles = self._layout.roles
        self._labels = {role: _labels(sheet, roles.get(role)) for role in ("run", "repeat")}
        tickers = _labels(sheet, None if reading == "equity" else roles.get("ticker"))
        known = {text: asset_among(text, assets) or text.upper() for text in set(tickers) - {SOLE}}
        self._labels["ticker"] = [known.get(text, SOLE) for text in tickers]
        stated = ("cash", "worth") if reading == "holdings" else ("worth",)
        self._stated = {role: sheet.amounts(roles[role]) for role in stated if role in roles}
        self._values = {column: self._sized(column) for column in self._layout.values}

    def _sized(self, column: int) -> list[float]:
        sides = values_in(self._sheet, column, self._reading)
        if "size" not in self._layout.roles:
            return sides
        sizes = values_in(self._sheet, self._layout.roles["size"], self._reading)
        pairs = zip(sides, sizes, strict=True)
        return [side if side in (0, HOLD) else side * abs(size) for side, size in pairs]

    def _grouped(self, rows: Rows, role: str) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for row in rows:
            groups[self._labels[role][row]].append(row)
        return groups

    def logs(self) -> list[Log]:
        sheet, layout = self._sheet, self._layout
        runs = {name: {column: SOLE} for column, name in layout.values.items()}
        found = []
        for name, own in self._grouped(range(len(sheet.rows)), "run").items():
            for repeat, rows in enumerate(self._grouped(own, "repeat").values()):
                for run, columns in ({"": layout.values} if layout.of_assets else runs).items():
                    found.append(self._log(name or run or _stem(sheet), repeat, rows, columns))
        return found

    def _log(self, name: str, repeat: int, rows: Rows, columns: Mapping[int, str]) -> Log:
        sheet = self._sheet
        values = {
            asset or ticker: self._by_day(own, self._values[column], self._reading == "trades")
            for ticker, own in self._grouped(rows, "ticker").items()
            for column, asset in columns.items()
        }
        cash_rows = {} if CASH in self._assets else values.pop(CASH, {})
        cash = self._statements(rows, "cash") or cash_rows
        if self._reading == "holdings" and not cash:
            raise sheet.refusal(f"{sheet.name} has no cash beside its holdings.", "log: cash=3")
        return Log(
            name=name,
            reading=self._reading,
            values=values,
            cash={day: amount for day, amount in cash.items() if not math.isnan(amount)},
            worth=self._statements(rows, "worth"),
            repeat=repeat,
            detected=_described(sheet, self._layout),
            has_times=any(sheet.moments[row].time() != time() for row in rows),
        )

    def _statements(self, rows: Rows, role: str) -> Series:
        """Cash or net worth, which may stand in only one of a day's rows."""
        if (numbers := self._stated.get(role)) is None:
            return {}
        return self._by_day([row for row in rows if not math.isnan(numbers[row])], numbers)

    def _by_day(self, rows: Rows, values: Sequence[float], adds_up: bool = False) -> Series:
        """Of several times in a day, the last counts. Trades add up, so a day may have just one."""
        moments = [self._sheet.moments[row] for row in rows]
        stamps = moments if any(at.time() != time() for at in moments) else map(as_day, moments)
        in_order = self._sheet.only(rows).by_day([*stamps], [values[row] for row in rows])
        found: Series = {}
        for stamp, (value, place) in in_order.items():
            day = as_day(stamp)
            if not (adds_up and abs(found.get(day, 0)) > 0):
                found[day] = value
            elif abs(value) > 0:
                raise InputError(
                    f"{place} is a second trade on {day}, and the ledger makes one a day. Give the "
                    "positions or the holdings that the trades led to."
                )
        return found


def _stem(sheet: Sheet) -> str:
    return "Strategy" if sheet.form == "DataFrame" else Path(sheet.name.split(", sheet ")[0]).stem


def _labels(sheet: Sheet, column: int | None) -> list[str]:
    """A column's names, each as it was first spelt. A blank goes with the row above."""
    if column is None:
        return [""] * len(sheet.rows)
    texts = sheet.column(column)
    label = next(filter(None, texts), "")
    spellings: dict[str, str] = {}
    labels = []
    for text in texts:
        label = text or label
        key = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        labels.append(spellings.setdefault(key, label))
    return labels


def _described(sheet: Sheet, layout: Layout) -> str:
    headings = [repr(sheet.heading(column)) for column in layout.values]
    values = ", ".join(headings) if len(headings) <= 6 else f"{len(headings)} columns"
    if len(headings) > 1:
        values += f" (one for each {'asset' if layout.of_assets else 'run'})"
    roles = "".join(f", {role} in {sheet.heading(i)!r}" for role, i in layout.roles.items())
    dates = sheet.heading(sheet.date_column)
    return f"{sheet.form} with dates in {dates!r}, values in {values}{roles}"


Priced: TypeAlias = "Source | Market | Sequence[Source | Market] | Mapping[str, Source | Market]"


def _named(sources: Sequence[Any], symbols: Sequence[str]) -> dict[str, Any]:
    if len(sources) != len(symbols):
        raise InputError(f"There are {len(sources)} files of prices. Give as many symbols.")
    return dict(zip(symbols, sources, strict=True))


class PriceFiles:
    """Each asset's prices by its symbol. An asset is read only if a log needs it."""

    def __init__(self, prices: Priced | None, options: Mapping[str, Any]) -> None:
        # A log was made on the prices as they stand in its files.
        options = {**options, "defaults": options.get("defaults") or 1}
        self.hints = Hints(**{k: v for k, v in options.items() if k in vars(NO_HINTS)})
        self._options = {name: value for name, value in options.items() if name != "asset"}
        self._asset: str = options.get("asset", UNNAMED)
        self._sources: dict[str, Sheet | Market] = {}
        self._is_unnamed = False
        if isinstance(prices, Basket):
            prices = prices.sources
        if isinstance(prices, list | tuple) and len(prices) > 1 and "," in self._asset:
            prices = _named(prices, [symbol.strip() for symbol in self._asset.split(",")])
            self._asset = UNNAMED
        if isinstance(prices, Mapping):
            self._sources = {symbol: self._opened(source) for symbol, source in prices.items()}
        elif prices is not None:
            for source in prices if isinstance(prices, list | tuple) else [prices]:
                self._add(source)

    @property
    def symbols(self) -> list[str]:
        return list(self._sources)

    def _opened(self, source: Any) -> Sheet | Market:
        return source if isinstance(source, Market) else price_sheet(source, self.hints)

    def _add(self, source: Any) -> None:
        """A file that names no ticker goes by its own name, as in BTC.csv."""
        opened = self._opened(source)
        symbols = [opened.symbol] if isinstance(opened, Market) else list_tickers(opened)
        self._is_unnamed = symbols in ([], [UNNAMED])
        stem = file_symbol(source).upper() if isinstance(source, str | Path) else UNNAMED
        for symbol in symbols or [stem]:
            if symbol in self._sources:
                raise InputError(
                    f"Two sources of prices are both for {symbol}. Name each file after its "
                    "ticker, as in BTC.csv, or give a dictionary by symbol."
                )
            self._sources[symbol] = opened

    def _read(self, symbol: str, name: str) -> Market:
        source = self._sources[symbol]
        if isinstance(source, Market):
            return source if source.asset == name else replace(source, asset=name)
        return read_market(source, asset=name, **self._options)

    def benchmark(self) -> Market:
        """For a log with no positions: the asset that was chosen, or else all of them."""
        is_one = self._asset != UNNAMED or len(self._sources) == 1
        return self.market(() if is_one else self.symbols)

    def market(self, logged: Collection[str]) -> Market:
        """The market of the one asset that logs name. If they name several, a basket of all."""
        named = sorted(set(logged) - {SOLE})
        if not named and self._asset != UNNAMED:
            named = [asset_among(self._asset, self.symbols) or self._asset]
        if len(self._sources) == 1 and self._is_unnamed and len(named) <= 1:
            return self._read(self.symbols[0], named[0] if named else UNNAMED)
        if strangers := [symbol for symbol in named if symbol not in self._sources]:
            raise InputError(
                f"No prices are given for {', '.join(strangers[:10])}, only for "
                f"{', '.join(self.symbols[:10])}. A file with no ticker inside goes by its name, "
                f"as in {strangers[0]}.csv."
            )
        if len(named) == 1 or len(self._sources) == 1:
            (symbol,) = named or self.symbols
            return self._read(symbol, symbol)
        if not named:
            raise InputError(
                f"The log names no asset, and there are prices for {', '.join(self.symbols[:10])}. "
                f"Choose one with {option('asset')}, or give the log a column of tickers."
            )
        return Basket({symbol: self._read(symbol, symbol) for symbol in self._sources})
