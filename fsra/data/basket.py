"""Several files of prices, or one with several tickers, as a Basket."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fsra.data.hints import NO_HINTS
from fsra.data.market import file_symbol, list_tickers, read_market
from fsra.data.sniff.sources import Source
from fsra.errors import InputError, option
from fsra.market import Market
from fsra.market.basket import Basket


def read_basket(
    prices: Source | Sequence[Source], assets: Sequence[str] | None = None, **options: Any
) -> Basket:
    """Read several assets for a portfolio.

    Args:
        prices: Paths or DataFrames, as for `read_market`. One may hold several tickers.
        assets: For one source, the tickers to take from it. For several, each one's symbol. The
            default is every ticker, and the file's name where a file has none.
        **options: Those of `read_market`, for all the assets. News and statistics that name their
            tickers go to their own assets.

    Returns:
        The basket of those assets on their common days.
    """
    sources = list(prices) if isinstance(prices, list | tuple) else [prices]
    if assets and len(sources) not in (1, len(assets)):
        raise InputError(
            f"There are {len(sources)} files of prices. Give as many symbols, or none."
        )
    hints = {name: value for name, value in options.items() if name in vars(NO_HINTS)}
    opened = options.pop("opened", {})
    markets: dict[str, Market] = {}
    for symbol, source in _named(sources, assets, {**hints, "opened": opened}):
        if symbol in markets:
            raise InputError(
                f"Two files hold {symbol}. Leave one out, or name each, as in "
                f"{option('assets', ['A', 'B'], flag='--asset A,B')}."
            )
        markets[symbol] = read_market(source, asset=symbol, opened=opened, **options)
    return Basket(markets)


def _named(
    sources: Sequence[Any], assets: Sequence[str] | None, options: dict[str, Any]
) -> Iterator[tuple[str, Any]]:
    for number, source in enumerate(sources):
        tickers = list_tickers(source, **options)
        if assets and len(sources) > 1:
            symbols = [assets[number]]
        elif assets and len(assets) > 1 and not tickers:
            raise InputError("The file of prices names no tickers. Give a file for each asset.")
        else:
            stem = file_symbol(source) if isinstance(source, str | Path) else ""
            if options.get("defaults") == 1:
                stem = stem.partition(".")[0]
            symbols = list(assets or tickers or [stem or f"ASSET{number + 1}"])
        yield from ((symbol, source) for symbol in symbols)
