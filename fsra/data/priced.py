"""The prices that go with a log, from however they are given."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from fsra.data.hints import NO_HINTS, Hints
from fsra.data.logs import SOLE
from fsra.data.market import file_symbol, list_tickers, read_market
from fsra.data.prices import price_sheet
from fsra.data.sniff.decisions import asset_among
from fsra.data.sniff.sheet import Sheet
from fsra.data.sniff.sources import Source
from fsra.errors import InputError, option
from fsra.market import UNNAMED, Market
from fsra.market.basket import Basket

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
