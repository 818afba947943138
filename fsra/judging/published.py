"""Three groups' published logs, each turned into the plain format that `fsra.judge` reads.

The files are third-party, so they are downloaded, and only figures computed from them are kept.
"""

from __future__ import annotations

import csv
import json
import re
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from pathlib import Path

import pandas as pd

from fsra import paths
from fsra.data import download
from fsra.data.hints import Hints
from fsra.data.market import read_market
from fsra.data.sheet import read_sheet
from fsra.data.tables import Source
from fsra.files import read_text
from fsra.judging.columns import Layout
from fsra.judging.logs import Terms, read_logs
from fsra.judging.prices import Prices
from fsra.judging.rebuild import Rebuild
from fsra.market import DAY, Basket, Market, Window, as_day
from fsra.protocol import RELEASED
from fsra.study.file import load_study

FOLDERS = {
    "cryptotrade": "Yuan-Mao/CSE517_final_project/ecffa6e7db84803680c519962090f295c0db3d92",
    "finmem": "pipiku915/FinMem-LLM-StockTrading/0b7f499e556668bf49885fd8836efe85ef51558f",
    "ai_trader_us": "HKUDS/AI-Trader/a0a1c85686c4d3f74a0758c437b4b70b354b50ac",
    "ai_trader_crypto": "HKUDS/AI-Trader/97d2c56b5fc641201487ba2041867b7dcaec4822",
}
PRICES = {
    "finmem": "weich97/TradeArena/c56c4739d82e84f511a9168b2fabf5cfc564e856/data/real/"
    "yahoo_daily_2021_2026_51/TSLA_Daily_2021_2026.csv",
    "ai_trader_us": f"{FOLDERS['ai_trader_us']}/data/merged.jsonl",
    "ai_trader_crypto": f"{FOLDERS['ai_trader_crypto']}/data/crypto/crypto_merged.jsonl",
}
_ACTION = re.compile(r"^\*\*\* START ACTUAL ACTION \*\*\*\s+(\S+)", re.MULTILINE)
_WORTH = re.compile(r"^\*\*\* START STATE \*\*\*\s.*?'net_worth': (?:np\.float64\()?([\d.]+)", re.M)


@dataclass(frozen=True)
class Figure:
    """A published return in percent, as text with its own digits. Buy and hold has no file."""

    source: str
    file: str
    run: str
    asset: str
    start: str
    end: str
    published_return: str

    @property
    def window(self) -> Window:
        """Its days."""
        return Window(as_day(self.start), as_day(self.end))

    @property
    def path(self) -> Path:
        """Its log, which is downloaded if it is not here."""
        return download.fetch(f"{FOLDERS[self.source]}/{self.file}")


def _figures() -> list[Figure]:
    with (paths.DATA / "printed" / "published_logs.csv").open(encoding="utf-8", newline="") as file:
        return [Figure(**row) for row in csv.DictReader(file)]


def download_logs() -> None:
    """Fetch the published logs and their prices, about 18 MB, unless they are here already."""
    logs = [f"{FOLDERS[figure.source]}/{figure.file}" for figure in _figures() if figure.file]
    download.fetch_all([*logs, *PRICES.values()])


def published_figures() -> list[Figure]:
    """The returns that three groups published with their logs. The logs are downloaded."""
    download_logs()
    return _figures()


def _rebuilt(figure: Figure, log: Source, reading: str, market: Market, terms: Terms) -> Rebuild:
    (own,) = read_logs(Layout(read_sheet(log, terms.hints, "log"), reading, market.markets))
    own = replace(own.only(own.lines.day <= figure.window.end), name=figure.run)
    return Rebuild.of(own, Prices(market), terms)


@cache
def _market(asset: str) -> Market:
    if asset != "TSLA":
        return load_study("cryptotrade").market(asset)
    return read_market(download.fetch(PRICES["finmem"]), asset=asset, kind="stock", timing="close")


def _cryptotrade(figure: Figure) -> Rebuild:
    """Console text, with a state before the first action and after each. Its dates lag a day."""
    market, text, costs = _market(figure.asset), read_text(figure.path), RELEASED.costs
    span = market.span(figure.window)
    log = {
        "date": market.days[span.start : span.stop + 1],
        "action": [*map(float, _ACTION.findall(text)), None],
        "net_worth": [*map(float, _WORTH.findall(text))],
    }
    terms = Terms(costs.fee, costs.gas, costs.overdraft, invested=costs.starting_share)
    return _rebuilt(figure, pd.DataFrame(log), "trades", market, terms)


def _finmem(figure: Figure) -> Rebuild:
    """Positions from close to close, free of charge, which the general reader takes as they are."""
    market, (start, end) = _market(figure.asset), figure.window
    log = figure.path if figure.file else pd.DataFrame({"date": market.days, "position": 1})
    terms = Terms(missing="flat", start=start, end=end, hints=Hints(keep="first"))
    return _rebuilt(figure, log, "positions", market, terms)


@cache
def _bars(source: str) -> dict[str, dict[str, dict[str, str]]]:
    lines = map(json.loads, read_text(download.fetch(PRICES[source])).splitlines())
    return {line["Meta Data"]["2. Symbol"]: line["Time Series (Daily)"] for line in lines}


def _quotes(source: str, window: Window, field: str) -> dict[str, dict[date, float]]:
    first, last = map(str, window)
    return {
        symbol: {as_day(d): float(bars[d][field]) for d in sorted(bars) if first <= d <= last}
        for symbol, bars in _bars(source).items()
    }


def closes(figure: Figure) -> dict[str, dict[date, float]]:
    """Each of AI-Trader's assets' closes, at which its leaderboard values the holdings."""
    return _quotes(figure.source, figure.window, "4. sell price")


@cache
def _basket(source: str, window: Window) -> Basket:
    """Orders fill at the opens. The last close ends the window, as if it were the next open."""
    kind = "stock" if source == "ai_trader_us" else "cryptocurrency"
    last = _quotes(source, Window(window.end, window.end), "4. sell price")
    markets = {}
    for symbol, opens in _quotes(source, window, "1. buy price").items():
        prices = {**opens, window.end + DAY: last[symbol][window.end]}
        markets[symbol] = Market(symbol, list(prices), list(prices.values()), kind=kind)
    return Basket(markets)


def _ai_trader(figure: Figure) -> Rebuild:
    """A line for each order with the holdings after it, some of which no order explains."""
    basket, hints = _basket(figure.source, figure.window), Hints(keep="last", real_moves=True)
    terms = Terms(start=basket.days[0], end=basket.days[-1], hints=hints)
    return _rebuilt(figure, figure.path, "holdings", basket, terms)


def rebuild_of(figure: Figure) -> Rebuild:
    """A figure's log, with the prices and the terms under which it was made."""
    adapters = {"cryptotrade": _cryptotrade, "finmem": _finmem}
    return adapters.get(figure.source, _ai_trader)(figure)
