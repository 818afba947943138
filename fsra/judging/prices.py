"""The market that goes with a log, and the first of its prices after each of the log's stamps."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, tzinfo
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

import numpy as np

from fsra.data.hints import NO_HINTS, Hints
from fsra.data.market import file_symbol, list_tickers, read_market
from fsra.data.prices import price_sheet
from fsra.data.sniff.headings import has_meaning
from fsra.data.sniff.sheet import Sheet
from fsra.data.sniff.sources import Source
from fsra.errors import InputError, option
from fsra.judging.columns import CURVES, DECISIONS, SOLE, asset_among
from fsra.judging.logs import Log
from fsra.market import UNNAMED, Basket, Floats, Market

Priced: TypeAlias = "Source | Market | Sequence[Source | Market] | Mapping[str, Source | Market]"
COINS = "cryptocurrency"
_AMERICAN_HOURS = {"open": time(9, 30), "close": time(16)}
_EARLIEST_HOURS = {"open": time(8), "close": time(15)}  # elsewhere, so that no fill is too early
_SMALLEST_SPLIT = 1.15


@dataclass(frozen=True, eq=False)
class Prices:
    """A market for logs.

    Args:
        market: One asset or a basket, with dividends and splits counted where the files show them.
        unadjusted: The prices as they were traded, in the shape of `market.table`, if they differ.
        listed: The first and the last day of each asset that has no prices on some of the days.
        zone: That of the market's days, if the user gave it.
        notes: What a reader should know of how the market was made.
    """

    market: Market
    unadjusted: Floats | None = None
    listed: Mapping[str, tuple[date, date]] = field(default_factory=dict)
    zone: tzinfo | None = None
    notes: Sequence[str] = ()

    def row(self, values: Mapping[str, float]) -> list[float]:
        """A line's values in the order of the market's assets. A lone one needs no name."""
        if not self.market.is_basket:
            return [sum(values.values())]
        return [values.get(symbol, 0.0) for symbol in self.market.markets]

    @cached_property
    def splits(self) -> Floats:
        """For each day and asset, how many shares one of the first day's has become."""
        assert self.unadjusted is not None
        factors = self.market.table / self.unadjusted
        steps = np.vstack([np.ones_like(factors[:1]), factors[1:] / factors[:-1]])
        steps[np.maximum(steps, 1 / steps) < _SMALLEST_SPLIT] = 1
        for place in zip(*np.nonzero(steps != 1), strict=True):  # adjusted closes are rounded
            step = steps[place]
            ratio = float(Fraction(max(step, 1 / step)).limit_denominator(10))
            steps[place] = ratio if step > 1 else 1 / ratio
        return steps.cumprod(axis=0)

    def as_of(self, day: date) -> int:
        """The position of the last price by the end of a day, or of the first if there is none."""
        return max(0, bisect_right(self.market.days, day) - 1)

    def after(self, at: datetime) -> int:
        """The position of the first price that is not before a stamp. A bare date has its own."""
        day = at.date()
        if at.time() == time():
            return bisect_left(self.market.days, day)
        timing = self.market.timing
        if self.market.kind == COINS:
            at = at.astimezone(self.zone or UTC)
            is_late = timing == "open" and at.time() > time()
        else:
            is_universal = at.tzinfo is UTC and self.market.currency == "USD"
            at = at.astimezone(
                self.zone or (ZoneInfo("America/New_York") if is_universal else at.tzinfo)
            )
            is_late = at.time() > self._hours[timing]
        return (bisect_right if is_late else bisect_left)(self.market.days, at.date())

    @property
    def _hours(self) -> Mapping[str, time]:
        is_american = str(self.zone).startswith(("America", "US/")) or (
            self.zone is None and self.market.currency == "USD"
        )
        return _AMERICAN_HOURS if is_american else _EARLIEST_HOURS

    @property
    def clock(self) -> str:
        """When in the day its prices are, in words."""
        if self.market.kind == COINS:
            return f"midnight in {self.zone or 'UTC'}"
        return f"{self._hours[self.market.timing]:%H:%M} in {self.zone or 'local time'}"


class PriceFiles:
    """Each asset's prices by its symbol. An asset is read only if a log needs it.

    Args:
        prices: As for `fsra.judge`.
        options: Arguments of `read_market`.
    """

    def __init__(self, prices: Priced | None, options: Mapping[str, Any]) -> None:
        self.hints = Hints(**{k: v for k, v in options.items() if k in vars(NO_HINTS)})
        self._given = prices, options
        self.kind: str | None = options.get("kind")
        self._options = {name: value for name, value in options.items() if value is not None}
        self._asset: str = self._options.pop("asset", UNNAMED)
        self._timing: str | None = self._options.pop("timing", self.hints.price_at)
        self._sources: dict[str, Sheet | Market] = {}
        self._is_unnamed = False
        if isinstance(prices, Basket):
            prices = prices.sources
        if isinstance(prices, list | tuple) and len(prices) > 1 and "," in self._asset:
            symbols = [symbol.strip() for symbol in self._asset.split(",")]
            if len(prices) != len(symbols):
                raise InputError(f"There are {len(prices)} files of prices. Give as many symbols.")
            prices, self._asset = dict(zip(symbols, prices, strict=True)), UNNAMED
        if isinstance(prices, Mapping):
            self._sources = {symbol: self._opened(source) for symbol, source in prices.items()}
        elif prices is not None:
            for source in prices if isinstance(prices, list | tuple) else [prices]:
                self._add(source)

    @property
    def symbols(self) -> list[str]:
        """The assets that have prices."""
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

    def timings(self, reading: str) -> list[str]:
        """Decisions fill at the open and money counts at the close. Holdings may be of either."""
        if self._timing:
            return [self._timing]
        sheets = [own for own in self._sources.values() if isinstance(own, Sheet)]
        opens, closes = (
            any(has_meaning(heading, meaning) for own in sheets for heading in own.header)
            for meaning in ("open", "close")
        )
        if reading in DECISIONS:  # where a market never shuts, a close is also the next open
            return ["close" if closes and not opens and self.kind not in (None, COINS) else "open"]
        if opens != closes:
            return ["open" if opens else "close"]
        return ["open", "close"] if reading == "holdings" else ["close"]

    def _chosen(self, logs: Sequence[Log]) -> dict[str, str]:
        """The name for each symbol that is needed: the one that logs name, or else all."""
        held = set().union(*(log.held for log in logs))
        named = sorted({a for log in logs for a in log.assets if a in held or a in self._sources})
        named = [asset for asset in named if asset != SOLE]
        if not named and self._asset != UNNAMED:
            named = [asset_among(self._asset, self.symbols) or self._asset]
        if len(self._sources) == 1 and self._is_unnamed and len(named) <= 1:
            return {self.symbols[0]: named[0] if named else UNNAMED}
        if strangers := [symbol for symbol in named if symbol not in self._sources]:
            raise InputError(
                f"No prices are given for {', '.join(strangers[:10])}, only for "
                f"{', '.join(self.symbols[:10])}. A file with no ticker inside goes by its name, "
                f"as in {strangers[0]}.csv."
            )
        if not named and len(self._sources) > 1 and logs[0].reading not in CURVES:
            raise InputError(
                f"The log names no asset, and there are prices for {', '.join(self.symbols[:10])}. "
                f"Choose one with {option('asset')}, or give the log a column of tickers."
            )
        return {symbol: symbol for symbol in (named if len(named) == 1 else self._sources)}

    def _read(self, symbol: str, name: str, timing: str) -> Market:
        source = self._sources[symbol]
        if isinstance(source, Market):
            return source if source.asset == name else replace(source, asset=name)
        return read_market(source, asset=name, timing=timing, **self._options)

    def of(self, logs: Sequence[Log], timing: str, first: date, last: date) -> Prices:
        """The market of the one asset that logs name. If they name several, a basket of all.

        Args:
            logs: All of one reading.
            timing: "open" or "close".
            first: The first day on which any is judged.
            last: The last of their days that is judged.
        """
        reading = logs[0].reading
        if not self._sources:
            raise InputError(f"Its {reading} need prices. Give them with {option('prices')}.")
        names = self._chosen(logs)
        markets = {symbol: self._read(symbol, name, timing) for symbol, name in names.items()}
        prices = Prices(next(iter(markets.values())))
        if len(markets) > 1:
            prices = _universe(markets, set().union(*(log.held for log in logs)), first, last)
            markets = {symbol: markets[symbol] for symbol in prices.market.markets}
        unadjusted = None
        is_adjusted = any("adjusted by" in own.detected for own in markets.values())
        if is_adjusted and reading in ("holdings", "fills"):
            traded = PriceFiles(self._given[0], {**self._given[1], "adjust": False})
            raw = (traded._read(symbol, names[symbol], timing) for symbol in markets)
            unadjusted = np.column_stack([_on(prices.market.days, own) for own in raw])
        return replace(prices, unadjusted=unadjusted, zone=self.hints.zone)


def uncovered(what: str, first: date, last: date) -> InputError:
    """The error for a log, described by `what`, whose prices run only from `first` to `last`."""
    return InputError(
        f"{what}, and the prices run from {first} to {last}. Give prices that cover it, or judge "
        f"a part with {option('start')} and {option('end')}."
    )


def _on(days: Sequence[date], market: Market) -> list[float]:
    """The last price by each day. Before the first one, that stands in."""
    return [market.prices[max(0, bisect_right(market.days, day) - 1)] for day in days]


def _universe(
    markets: Mapping[str, Market], held: Collection[str], first: date, last: date
) -> Prices:
    """A basket that no late listing or delisting cuts short: such an asset stands still as cash."""
    kept, notes = {}, []
    for symbol, market in markets.items():
        inside = [day for day in market.days if first <= day <= last]
        try:
            if len(inside) > 1:
                market.window(inside[0], inside[-1])
            elif symbol not in held and (market.days[0] > last or market.days[-1] <= first):
                raise InputError("It has no prices on the log's days.")
            kept[symbol] = market
        except InputError as error:
            if symbol in held:
                raise
            notes.append(f"{symbol} was never held, and is left out of buy and hold. {error}")
    if not kept:
        raise InputError(f"There are no prices from {first} to {last}. Give those of the log.")
    priced = {day for market in kept.values() for day in market.days}
    for market in (kept[symbol] for symbol in held if symbol in kept):
        own = set(market.days)
        priced = {day for day in priced if day in own or not market.days[0] < day < market.days[-1]}
    days = tuple(sorted(priced))
    listed = {}
    for symbol, market in kept.items():
        if market.days != days:
            listed[symbol] = market.days[0], market.days[-1]
            kept[symbol] = replace(market, days=days, prices=_on(days, market), bars=())
    if partial := [name for name, (start, end) in listed.items() if start > first or end < last]:
        notes.append(
            f"The prices of {', '.join(partial[:10])} cover only some of the days. On the others, "
            "buy and hold keeps that share in cash."
        )
    return Prices(Basket(kept), listed=listed, notes=notes)
