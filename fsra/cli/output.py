"""Moved."""

from fsra.cli.run import print_backtest, run_json, verdict_json

__all__ = ["print_backtest", "run_json", "verdict_json"]
