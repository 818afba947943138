"""A Jupyter-first reproducibility kit for LLM trading agents. It places no orders."""

from importlib import import_module
from typing import Any

from fsra import evidence, report
from fsra.agents.catalog import load_agent, variants
from fsra.agents.graph import Agent, Role
from fsra.agents.investorbench import MemoryAgent
from fsra.agents.outside import Outside
from fsra.agents.parse import parse_action
from fsra.agents.portfolio import PortfolioAgent
from fsra.agents.trader import Trader
from fsra.baselines.allocations import Allocator
from fsra.baselines.rules import Rule
from fsra.data.market import list_tickers, read_basket, read_market
from fsra.errors import FsraError
from fsra.evidence.preference import probe
from fsra.lab import Lab
from fsra.lab.lab import backtest
from fsra.lab.sleeves import Sleeves
from fsra.lab.strategies import FORECASTERS, RULES
from fsra.llm.bridge import bridge
from fsra.llm.client import Client
from fsra.llm.model import Model, load_model
from fsra.llm.spend import Estimate
from fsra.market import Article, Bar, Decision, Market, View
from fsra.market.basket import Basket, BasketView
from fsra.protocol import Costs
from fsra.run import Missing, Run, Track
from fsra.run.results import Results
from fsra.simulator import simulate_many
from fsra.study import Study
from fsra.study.file import load_study

__all__ = [
    "FORECASTERS",
    "RULES",
    "Agent",
    "Allocator",
    "Article",
    "Bar",
    "Basket",
    "BasketView",
    "Client",
    "Costs",
    "Decision",
    "Estimate",
    "FsraError",
    "Journal",
    "Lab",
    "Market",
    "MemoryAgent",
    "Missing",
    "Model",
    "Outside",
    "PortfolioAgent",
    "Results",
    "Role",
    "Rule",
    "Run",
    "Sleeves",
    "Study",
    "Track",
    "Trader",
    "View",
    "backtest",
    "bridge",
    "bundle",
    "evidence",
    "forward",
    "judge",
    "list_tickers",
    "load_agent",
    "load_model",
    "load_study",
    "parse_action",
    "probe",
    "read_basket",
    "read_market",
    "replay_bundle",
    "report",
    "simulate_many",
    "variants",
]

# These load on first use, since the papers' notebooks need no log, bundle or journal.
_LATE = {
    "Journal": "sharing.journal",
    "bundle": "sharing.bundle",
    "forward": "sharing.forward",
    "judge": "judging.judge",
    "replay_bundle": "sharing.replay",
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module 'fsra' has no attribute {name!r}")
    return getattr(import_module(f"fsra.{_LATE[name]}"), name)


def __dir__() -> list[str]:
    return __all__
