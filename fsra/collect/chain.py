"""Chain statistics from an export of Coin Metrics or Dune."""

import re
from pathlib import Path

from fsra.data.sniff import tickers
from fsra.data.sniff.headings import plain
from fsra.data.statistics import Statistics, statistics_of, statistics_sheet
from fsra.errors import InputError, option
from fsra.market.symbols import matching

# Coin Metrics has dozens of columns. These are the ones like the papers'.
COIN_METRICS = {
    "adractcnt": "unique_addresses",
    "txcnt": "total_transactions",
    "txtfrvalusd": "total_value_transferred_usd",
    "feemeanusd": "average_fee_usd",
    "feetotntv": "total_fees",
    "blksizebyte": "total_size_used",
}
# For some coins, its free files have only these.
_MARKET_METRIC = re.compile("referencerate|capmrkt|volumereported")


def read_chain_export(path: str | Path, symbol: str) -> Statistics:
    """The asset's statistics by day. An export of Coin Metrics is cut to `COIN_METRICS`."""
    sheet = statistics_sheet(path)
    known = tickers.tickers_of(sheet, prices=False)
    if known and not matching(known, symbol):
        raise InputError(
            f"{path} is about {', '.join(known[:5])}, and not {symbol}. Export that asset's "
            "statistics."
        )
    days = statistics_of(tickers.select(sheet, symbol, prices=False))
    if not any(
        name in COIN_METRICS or _MARKET_METRIC.match(name) for name in map(plain, sheet.header)
    ):
        return days
    chain = {
        day: {COIN_METRICS[name]: value for name, value in row.items() if name in COIN_METRICS}
        for day, row in days.items()
    }
    if not any(chain.values()):
        raise InputError(
            f"{path} has prices and other market data, but no statistics of the chain. Give an "
            f"export of Dune instead, or leave out {option('statistics', flag='--stats')}."
        )
    return chain
