"""The ways in which one asset's ticker is written."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

COINS = {"BTC": "Bitcoin", "ETH": "Ethereum", "SOL": "Solana"}
_TERMINAL_SUFFIX = re.compile(r" [A-Z]{2} EQUITY$| INDEX$| CURNCY$")


def base_symbol(symbol: str) -> str:
    """BTC for BTC-USD."""
    return re.sub(r"[-/]?USDT?$", "", symbol.upper()) or symbol


@lru_cache(maxsize=16384)  # each asset of a basket is looked for among all the tickers
def bare_symbol(ticker: str) -> str:
    """BTC for "CRYPTO:BTC-USD", AAPL for "$aapl" or "AAPL US Equity", and BRK.B for BRK-B."""
    symbol = unicodedata.normalize("NFKC", ticker).upper().rpartition(":")[2]
    symbol = _TERMINAL_SUFFIX.sub("", symbol).strip("$^ ")
    return re.sub(r"[-/_]", ".", base_symbol(symbol)).rstrip(".")


def matching(tickers: Iterable[str], asset: str, name: str = "") -> list[str]:
    """Those that stand for the asset. AAPL is also AAPL.US, but BRK.A is not BRK.B."""
    own = bare_symbol(asset)
    names = {name.casefold(), COINS.get(own, "").casefold()} - {""}

    def matches(ticker: str) -> bool:
        symbol = bare_symbol(ticker)
        same = own in (symbol, symbol.partition(".")[0]) or symbol == own.partition(".")[0]
        return same or ticker.casefold() in names

    return list(filter(matches, tickers))
