"""Several assets on their common days, and the view of them that a portfolio's strategy gets."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np

from fsra.errors import InputError
from fsra.files import digest
from fsra.market.market import PERIODS_PER_YEAR, BaseView, Market, View
from fsra.market.records import Floats, Window, as_day

_MOST_NAMED = 4  # a larger basket is named by its size


class Basket(Market):
    """Several assets that share one portfolio's cash. Pass it to `backtest` in place of a market.

    Only the days on which every asset has a price count, so no price is ever invented. A late
    listing therefore delays the whole basket, and coins beside stocks lose their weekends. News
    from a day that is left out is shown on the next common day.

    As a `Market`, its `prices` are an index of its assets at equal weights, from 100.

    Args:
        markets: Each asset's market by its symbol. They must share a currency and a timing.
        name: Its name in tables. The default joins the symbols.

    Attributes:
        markets: Each asset's market, on the common days.
        left_out: For each asset that lost any, the days that it has and the basket does not.
    """

    is_basket = True
    left_out: Mapping[str, Sequence[date]]

    def __init__(self, markets: Mapping[str, Market], name: str = "") -> None:
        _check_alike(markets)
        days = _common_days(markets)
        aligned = {symbol: _on(days, symbol, market) for symbol, market in markets.items()}
        vars(self).update(markets=aligned, sources=dict(markets))
        moves = (self.table[1:] / self.table[:-1]).mean(axis=1)
        first, common = next(iter(markets.values())), set(days)
        left_out = {
            symbol: tuple(day for day in market.days if day not in common)
            for symbol, market in markets.items()
            if len(market.days) > len(days)
        }
        super().__init__(
            name
            or ("+".join(markets) if len(markets) <= _MOST_NAMED else f"{len(markets)} assets"),
            days,
            (100 * np.cumprod([1, *moves])).tolist(),
            kind=min(
                (market.kind for market in markets.values()), key=PERIODS_PER_YEAR.__getitem__
            ),
            synthetic=any(market.synthetic for market in markets.values()),
            detected=_described(days, left_out),
            timing=first.timing,
            allow_gaps=True,  # each asset's own gaps are checked instead
            currency=first.currency,
            notes=_notes(markets),
            defaults=min(market.defaults for market in markets.values()),
        )
        vars(self).update(left_out=left_out)

    def __repr__(self) -> str:
        return f"Basket({self.asset}: {self.detected})"

    @cached_property
    def columns(self) -> dict[str, int]:
        """Each symbol's column in `table`."""
        return {symbol: column for column, symbol in enumerate(self.markets)}

    @cached_property
    def price_digest(self) -> str:
        """A hash of the symbols, the days and the prices, for manifests."""
        prices = hashlib.sha256(self.table.astype("<f8").tobytes()).hexdigest()
        return digest([list(self.markets), list(map(str, self.days)), prices])

    @cached_property
    def _sound(self) -> set[Window]:
        return set()

    def window(self, start: date | str | None = None, end: date | str | None = None) -> Window:
        """A window of common days, in which no asset has a gap or a bad price of its own."""
        for symbol, market in self.sources.items():
            if start and (market.days[0] - as_day(start)).days > 3:  # more than a long weekend
                raise InputError(
                    f"{symbol} has no price before {market.days[0]}, and none is invented. Start "
                    f"on {self.days[0]} or later, or leave {symbol} out of the basket."
                )
            if end and (as_day(end) - market.days[-1]).days > 3:
                raise InputError(
                    f"{symbol} has no price after {market.days[-1]}, and none is invented. End "
                    f"on {self.days[-1]} or earlier, or leave {symbol} out of the basket."
                )
        window = super().window(start, end)
        if window not in self._sound:
            for market in self.sources.values():
                market.window(*window)
            self._sound.add(window)
        return window

    def view_at(self, position: int, *account: Any, **more: Any) -> BasketView:
        """The view at a position in `days`. The other arguments are those of `BaseView`."""
        return BasketView(self, position, *account, **more)

    def value(self, units: Any, position: int) -> float:
        """What so many units of each asset are worth at a position in `days`."""
        return float(units @ self.table[position])


def _check_alike(markets: Mapping[str, Market]) -> None:
    if not isinstance(markets, Mapping) or not markets:
        raise InputError('A basket needs markets by their symbols, as in {"BTC": btc, "ETH": eth}.')
    for symbol, market in markets.items():
        if not isinstance(market, Market) or market.is_basket:
            raise InputError(f"{symbol} is not one asset's market. Make it with read_market.")
    for key, cure in (("currency", "Convert them to one"), ("timing", "Read them all with one")):
        found = {getattr(market, key): symbol for symbol, market in markets.items()}
        if len(found) > 1:
            pairs = " and ".join(f"{value} for {symbol}" for value, symbol in found.items())
            raise InputError(f"A basket has one {key}, but it is {pairs}. {cure}.")


def _common_days(markets: Mapping[str, Market]) -> tuple[date, ...]:
    common: set[date] | None = None
    for symbol, market in markets.items():
        priced = market.days
        if not (min(market.prices) > 0 and math.isfinite(sum(market.prices))):
            priced = [d for d, p in zip(priced, market.prices, strict=True) if 0 < p < math.inf]
        common = set(priced) if common is None else common.intersection(priced)
        if len(common) < 2:
            raise InputError(
                f"{symbol} has prices from {market.days[0]} to {market.days[-1]}, which leaves the "
                "basket fewer than two common days. Give files that overlap."
            )
    return tuple(sorted(common or ()))


def _on(days: tuple[date, ...], symbol: str, market: Market) -> Market:
    if market.days == days and market.asset == market.symbol == symbol:
        return market
    prices = dict(zip(market.days, market.prices, strict=True))
    on_days = [prices[day] for day in days]
    return replace(market, asset=symbol, days=days, prices=on_days, allow_gaps=True, named_after="")


def _notes(markets: Mapping[str, Market]) -> list[str]:
    notes = list(dict.fromkeys(note for market in markets.values() for note in market.notes))
    if len({market.kind == "cryptocurrency" for market in markets.values()}) > 1:
        notes.insert(
            0,
            "A day's prices of coins and of stocks are hours apart, so trading the earlier on the "
            "later one's move would be hindsight. All assets pay one fee.",
        )
    return shortened(notes)


def shortened(notes: Sequence[str], most: int = 12) -> list[str]:
    """The first `most` notes, and a count of the rest. No table has room for 500 assets' notes."""
    rest = [f"{len(notes) - most} more notes on single assets are left out."]
    return [*notes[:most], *(rest if len(notes) > most else ())]


def _described(days: Sequence[date], left_out: Mapping[str, Sequence[date]]) -> str:
    text = f"{len(days)} common days from {days[0]} to {days[-1]}"
    losses = [
        f"{len(lost)} of {symbol}'s, from {lost[0]} to {lost[-1]}"
        for symbol, lost in list(left_out.items())[:_MOST_NAMED]
    ]
    if len(left_out) > _MOST_NAMED:
        losses.append(f"some of {len(left_out) - _MOST_NAMED} more assets'")
    return f"{text}; days left out: {'; '.join(losses)}" if losses else text


@dataclass(eq=False, repr=False)
class BasketView(BaseView, Mapping[str, View]):
    """What is known of a basket on one day. `view["BTC"]` is that asset's own `View`.

    Attributes:
        day: The day of the decision.
        elapsed: How many decisions were made so far in this window.
        cash: The portfolio's cash, in the basket's currency.
    """

    _market: Basket

    def __post_init__(self) -> None:
        self.units = np.full(len(self), self.units)  # a copy, so that the account's stay its own

    def __getitem__(self, symbol: str) -> View:
        market, units = self._market.markets[symbol], self.units[self._market.columns[symbol]]
        return View(market, self._position, self.cash, float(units), elapsed=self.elapsed)

    def __iter__(self) -> Iterator[str]:
        return iter(self._market.markets)

    def __len__(self) -> int:
        return len(self._market.markets)

    def __repr__(self) -> str:
        return f"BasketView({self._market.asset}, {self.day})"

    @property
    def weights(self) -> dict[str, float]:
        """Each asset's share of net worth before today's trade. A short one is negative."""
        held = self.units * self._market.table[self._position]
        worth = self.cash + held.sum()
        return dict(zip(self, (held / worth if worth else held).tolist(), strict=True))

    def history(self, length: int) -> Floats:
        """The last `length` prices as an array of shape (days, assets), ending with today's."""
        stop = self._position + 1
        return self._market.table[max(0, stop - length) : stop].copy()
