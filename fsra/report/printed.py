"""The papers' printed tables. Their numbers are only ever compared against."""

import csv
import tomllib
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from fsra import paths
from fsra.market import as_day
from fsra.run.metrics import PRINTED

PAPERS = {"fsra": "FS-ReasoningAgent", "cryptotrade": "CryptoTrade"}
KEYS = ("paper", "table", "asset", "regime", "strategy", "model", "variant")
Row = Mapping[str, Any]


class Kind(NamedTuple):
    """A kind of table: the paper that prints it, the study behind it, and its number by asset."""

    title: str
    paper: str
    study: str
    numbers: Mapping[str, int]


KINDS = {
    "main": Kind("Main results", "fsra", "fsra", {"BTC": 3, "ETH": 4, "SOL": 5}),
    "single_llm": Kind("Single LLM", "fsra", "cryptotrade", {"ETH": 1, "BTC": 9, "SOL": 10}),
    "agent_ablation": Kind("Ablation of agents", "fsra", "fsra", {"BTC": 6}),
    "reflection": Kind("With and without reflection", "fsra", "fsra", {"BTC": 7}),
    "cryptotrade": Kind("Results", "cryptotrade", "cryptotrade", {"BTC": 2, "ETH": 3, "SOL": 4}),
    # The caption says ETH, but the full agent's numbers are those of BTC.
    "input_ablation": Kind("Ablation of inputs", "cryptotrade", "cryptotrade", {"BTC": 5}),
}


def _read(name: str, numbers: tuple[str, ...]) -> list[Row]:
    with (paths.DATA / "printed" / name).open(encoding="utf-8", newline="") as file:
        return [
            {
                **row,
                "table": int(row["table"]),
                **{n: float(row[n]) if row[n] else None for n in numbers},
            }
            for row in csv.DictReader(file)
        ]


@cache
def published() -> list[Row]:
    """Each printed row of results: its paper, table, asset, window, strategy and metrics."""
    return _read("published.csv", PRINTED)


@cache
def splits() -> list[Row]:
    """Each printed window: its days, its first and last price, and its trend."""
    rows = _read("splits.csv", ("open", "close", "trend"))
    return [{**row, "start": as_day(row["start"]), "end": as_day(row["end"])} for row in rows]


def where(rows: Any, **values: Any) -> list[Row]:
    """The rows that have all these values."""
    return [row for row in rows if all(row.get(key) == value for key, value in values.items())]


@cache
def _reasons() -> list[Row]:
    return tomllib.loads((paths.DATA / "printed" / "reasons.toml").read_text("utf-8"))["row"]


def reason(row: Row) -> str:
    """What is known of why a printed row is not what its method gives."""
    matching = (r for r in _reasons() if all(r[key] == row[key] for key in KEYS if key in r))
    return next((str(r["reason"]) for r in matching), "")
