"""Chain statistics from an export of Coin Metrics or Dune."""

from pathlib import Path

from fsra.data.statistics import Statistics, statistics_of, statistics_sheet
from fsra.errors import InputError
from fsra.market.symbols import base_symbol

# Coin Metrics has dozens of columns. These are the ones like the papers'.
COIN_METRICS = {
    "adractcnt": "unique_addresses",
    "txcnt": "total_transactions",
    "txtfrvalusd": "total_value_transferred_usd",
    "feemeanusd": "average_fee_usd",
    "feetotntv": "total_fees",
    "blksizebyte": "total_size_used",
}


def read_chain_export(path: str | Path, symbol: str) -> Statistics:
    sheet = statistics_sheet(path)
    if (column := sheet.find(["asset", "symbol"])) is not None:
        assets = [name.upper() for name in sheet.column(column)]
        own = [row for row, name in enumerate(assets) if name == base_symbol(symbol)]
        if not own:
            raise InputError(
                f"{path} is about {', '.join(sorted({*assets})[:5])}, and not {symbol}. Export "
                "that asset's statistics."
            )
        sheet = sheet.only(own)
    days = statistics_of(sheet)
    if sheet.find(COIN_METRICS) is None:
        return days
    return {
        day: {COIN_METRICS[name]: value for name, value in row.items() if name in COIN_METRICS}
        for day, row in days.items()
    }
