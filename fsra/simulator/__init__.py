"""The ledger, for one run and for arrays of them. Nothing here knows about models."""

from fsra.simulator.account import CAPITAL, Account, fill, rebalance, simulate
from fsra.simulator.many import simulate_many

__all__ = ["CAPITAL", "Account", "fill", "rebalance", "simulate", "simulate_many"]
