"""The price files of `fsra backtest` as a basket."""

from argparse import Namespace
from pathlib import Path

from fsra.agents.catalog import PORTFOLIO_AGENT_NAMES
from fsra.baselines.allocations import ALLOCATIONS
from fsra.baselines.rules import DEFAULTS
from fsra.cli.options import note
from fsra.cli.sources import market_options
from fsra.data.market import read_basket
from fsra.market import UNNAMED
from fsra.market.basket import Basket
from fsra.protocol import Spec

_ONLY_FOR_BASKETS = {*ALLOCATIONS, *PORTFOLIO_AGENT_NAMES, "sleeves"} - {*DEFAULTS}


def wants_basket(args: Namespace) -> bool:
    """Several tickers in one file are never traded together unless something asks for that."""
    needs_one = Spec.parse(args.strategy).name in _ONLY_FOR_BASKETS
    return bool(args.more_prices or args.basket or "," in args.asset or needs_one)


def basket_of(args: Namespace) -> Basket:
    options = market_options(args)
    symbols = options.pop("asset")
    assets = None if symbols == UNNAMED else [symbol.strip() for symbol in symbols.split(",")]
    files = [Path(name) for name in (args.prices, *args.more_prices)]
    basket = read_basket(files, assets, **options)
    for symbol, market in list(basket.sources.items())[: len(files)]:
        note(f"{symbol}: read {market.detected}.")
    return basket
