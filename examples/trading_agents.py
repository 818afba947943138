"""TradingAgents 0.3.0, on the kit's data. Install it from its repository, and then:

    fsra run examples/trading_agents.py:decide --model gpt-6-luna --max-cost 5

Its model calls need no change. Its data does: by itself it fetches today's web, puts the clock in
its prompts and scores its memories on the five days ahead. Here every source reads the day's view.

This was tried only against the tests' stand-in server, never with a real model.
"""

from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pandas as pd
import yfinance
from tradingagents.agents.analysts import sentiment_analyst
from tradingagents.dataflows import interface, market_data_validator, stockstats_utils, y_finance
from tradingagents.default_config import DEFAULT_CONFIG
from tradingagents.graph.trading_graph import TradingAgentsGraph

SIZES = {"Buy": 1, "Overweight": 0.5, "Hold": 0, "Underweight": -0.5, "Sell": -1}
folder = TemporaryDirectory()  # the kit loads this file for each run, so its memory starts empty
config = DEFAULT_CONFIG | {
    "data_vendors": dict.fromkeys(DEFAULT_CONFIG["data_vendors"], "view"),
    "results_dir": folder.name,
    "data_cache_dir": folder.name,
    "memory_log_path": f"{folder.name}/memory.md",
}


def nothing(*_, **__):
    return "This source is not part of the backtest."


def show(view):
    """Point all its sources at one day. Any symbol, its benchmark too, gets this asset's prices."""
    bars = pd.DataFrame(view.bars(400), columns=["Date", "Open", "High", "Low", "Close", "Volume"])
    bars["Date"] = pd.to_datetime(bars["Date"])

    def between(start, end):
        return bars[bars["Date"].between(start, end)]

    sources = {
        "get_stock_data": lambda symbol, start, end: between(start, end).to_csv(index=False),
        "get_indicators": y_finance.get_stock_stats_indicators_window,
        "get_news": lambda *_: "\n\n".join(f"{own.title}\n{own.body}" for own in view.news),
        "get_fundamentals": lambda *_: "\n\n".join(own.text for own in view.filings(365)),
    }
    for name, vendors in interface.VENDOR_METHODS.items():
        vendors["view"] = sources.get(name, nothing)
    # These go around its table of vendors.
    yfinance.Ticker = lambda symbol: SimpleNamespace(info={}, history=between)
    sentiment_analyst.fetch_reddit_posts = sentiment_analyst.fetch_stocktwits_messages = nothing
    for module in (market_data_validator, stockstats_utils, y_finance):
        module.load_ohlcv = lambda *_: bars.copy()


def decide(view):
    show(view)
    _, rating = TradingAgentsGraph(config=config).propagate(view.asset, str(view.day))
    return SIZES[rating]
