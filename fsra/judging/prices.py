"""The market that goes with a log, and the first of its prices after each of the log's stamps."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, time, tzinfo
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

import numpy as np

from fsra.data.cells import has_meaning
from fsra.data.hints import NO_HINTS, Hints
from fsra.data.market import file_symbol, list_tickers, read_market
from fsra.data.sheet import Sheet, read_sheet
from fsra.data.tables import Source
from fsra.errors import InputError, option
from fsra.judging.columns import CURVES, DECISIONS, SOLE, asset_among
from fsra.judging.logs import Log, Terms
from fsra.market import UNNAMED, Basket, Floats, Market
from fsra.run import Run

Priced: TypeAlias = "Source | Market | Sequence[Source | Market] | Mapping[str, Source | Market]"
COINS = "cryptocurrency"
_NEW_YORK = ZoneInfo("America/New_York")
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

    def aligned(self, log: Log) -> Floats:
        """A log's amounts in the order of the market's assets. A lone one needs no name."""
        if not self.market.is_basket:
            return np.nansum(log.amounts, axis=1, keepdims=True)
        columns = dict(
            zip(log.assets, np.where(np.isnan(log.amounts), 0, log.amounts).T, strict=True)
        )
        nothing = np.zeros(len(log.lines))
        return np.column_stack([columns.get(symbol, nothing) for symbol in self.market.markets])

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

    def slots(self, log: Log) -> np.ndarray:
        """The position of the price from which each line counts: the first not before its stamp.

        A bare date has its own day's, and so has a balance that is counted at the close.
        """
        if log.reading == "values":
            return np.array([*map(self.as_of, log.lines.day)])
        market, found = self.market, []
        is_timed = log.reading != "holdings" or market.timing == "open"
        for at in log.lines.stamp:
            is_late = False
            if is_timed and at.time() != time():
                is_american = at.tzinfo is UTC and market.currency == "USD"
                own = UTC if market.kind == COINS else _NEW_YORK if is_american else at.tzinfo
                at = at.astimezone(self.zone or own)
                is_late = at.time() > self._hour
            found.append((bisect_right if is_late else bisect_left)(market.days, at.date()))
        return np.array(found)

    @cached_property
    def _hour(self) -> time:
        """When its prices are. Outside America it is the earliest, so that no fill is early."""
        hours = time(8), time(15)
        if self.market.kind == COINS:
            hours = time(), time.max
        elif str(self.zone or self.market.currency).startswith(("America", "US/", "USD")):
            hours = time(9, 30), time(16)
        return hours[self.market.timing == "close"]

    @property
    def clock(self) -> str:
        """When in the day its prices are, in words."""
        if self.market.kind == COINS:
            return f"midnight in {self.zone or 'UTC'}"
        return f"{self._hour:%H:%M} in {self.zone or 'local time'}"

    def check_listed(self, run: Run) -> None:
        """Refuse a run that holds an asset outside its own days, where its price stands still."""
        for symbol, (first, last) in self.listed.items():
            held = np.abs(run.shares[:, run.track.assets.index(symbol)]) > 1e-9
            for day in (run.entries[n].day for n in np.flatnonzero(held).tolist()):
                if not first <= day < last:
                    raise uncovered(f"{run.labels.strategy} holds {symbol} from {day}", first, last)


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
        return source if isinstance(source, Market) else read_sheet(source, self.hints)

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
        """Those to try, the likelier first. Decisions fill at the open, and money at the close."""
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
        return ["close", "open"] if reading == "holdings" else ["close"]

    def _chosen(self, logs: Sequence[Log], held: set[str]) -> dict[str, str]:
        """The name for each symbol that is needed: the one that logs name, or else all."""
        named = sorted({*logs[0].assets} & {*held, *self._sources} - {SOLE})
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

    def of(self, logs: Sequence[Log], timing: str, terms: Terms) -> Prices:
        """The market of the one asset that logs name, or else a basket of all, at a timing."""
        reading = logs[0].reading
        if not self._sources:
            raise InputError(f"Its {reading} need prices. Give them with {option('prices')}.")
        held = {log.assets[i] for log in logs for i in np.flatnonzero(log.is_held.any(axis=0))}
        names = self._chosen(logs, held)
        markets = {symbol: self._read(symbol, name, timing) for symbol, name in names.items()}
        prices = Prices(next(iter(markets.values())))
        if len(markets) > 1:
            first = terms.start or min(log.lines.day[0] for log in logs)
            last = terms.end or max(log.lines.day[-1] for log in logs)
            prices = _universe(markets, held, first, last)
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
