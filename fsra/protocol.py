"""The two readings of the papers as bundles of settings, and how a strategy's variant is named."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from fsra.errors import InputError, unknown

FULL = "full"  # the variant of an agent that nothing was taken from
HALF = 0.5
IN_SLEEVES = "sleeves:"  # before a strategy's name, it runs that on each asset of a basket
_IN_A_FILE = re.compile(r"(.+\.(?:py|(?i:toml)))(?::([\w+]*))?")  # a path may have a colon too


class Spec(NamedTuple):
    """A strategy's name and its variant: "sma:crossings", "debate.toml:no_bear", "mine.py:dip"."""

    name: str
    variant: str = ""

    @classmethod
    def parse(cls, text: str) -> Spec:
        """The name and the variant in a text. The variant is empty if it has no colon."""
        if found := _IN_A_FILE.fullmatch(text):
            return cls(found[1], found[2] or "")
        name, _, variant = text.partition(":")
        return cls(name, variant)

    @property
    def is_python(self) -> bool:
        """Whether its name is that of a Python file."""
        return self.name.endswith(".py")

    @property
    def is_agent_file(self) -> bool:
        """Whether its name is that of a TOML file."""
        return self.name.lower().endswith(".toml")

    def __str__(self) -> str:
        return self.name if self.variant in ("", FULL) else f"{self.name}:{self.variant}"


@dataclass(frozen=True)
class Costs:
    """What a trade costs, `fee` x its value + `gas` x the price, and what is held at the start.

    Args:
        fee: A share of the trade's value. 0.004 is 0.4%.
        gas: A fixed charge for each trade, in units of the asset.
        overdraft: Whether a purchase pays its cost on top, so that cash can go below zero.
            Otherwise the cost comes out of the trade, and one too small to cover it is skipped.
        invested: The share of the capital that starts in a lone asset, bought free of charge.
            By default a coin starts with half, as in the papers, and a stock with none.
    """

    fee: float = 0.004
    gas: float = 0.0
    overdraft: bool = False
    invested: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.fee < 1:
            raise InputError(f"The fee is {self.fee}. Give a fraction below 1: 0.004 is 0.4%.")
        if not 0 <= self.gas < math.inf:
            raise InputError(f"The gas charge is {self.gas}. Give zero or more units of the asset.")
        if not 0 <= self.starting_share <= 1:
            raise InputError(f"The share invested is {self.invested}. Give one from 0 to 1.")
        # 0 and 0.0 must name the same run.
        object.__setattr__(self, "fee", float(self.fee))
        object.__setattr__(self, "gas", float(self.gas))

    @property
    def starting_share(self) -> float:
        """`invested`, or half if that was left open."""
        return HALF if self.invested is None else float(self.invested)

    def stored(self) -> dict[str, float | bool]:
        """The costs in keys, manifests and journals, which leave out a start with half."""
        start = {} if self.starting_share == HALF else {"invested": self.starting_share}
        return {"fee": self.fee, "gas": self.gas, "overdraft": self.overdraft, **start}


@dataclass(frozen=True)
class Protocol:
    """One reading of the papers: "described" follows their text, and "released" their code."""

    name: str
    select_on_validation: bool
    inverted_macd: bool
    departures: bool  # apply the study's per-table departures
    leading_zero: bool  # for rules only
    released_agents: bool  # the released wiring, spans and action parser
    costs: Costs  # of coins, unless the study states its own


RELEASED = Protocol(
    "released",
    select_on_validation=False,
    inverted_macd=True,
    departures=True,
    leading_zero=True,
    released_agents=True,
    costs=Costs(fee=0.004, gas=0.00147, overdraft=True),
)
DESCRIBED = Protocol(
    "described",
    select_on_validation=True,
    inverted_macd=False,
    departures=False,
    leading_zero=False,
    released_agents=False,
    costs=Costs(),
)
STOCK_COSTS = Costs(fee=0.0005, invested=0.0)  # the papers' terms are for coins alone
PROTOCOLS = {protocol.name: protocol for protocol in (RELEASED, DESCRIBED)}


def get_protocol(protocol: str | Protocol) -> Protocol:
    """The protocol of a name, or the one that is given."""
    if isinstance(protocol, Protocol):
        return protocol
    if protocol not in PROTOCOLS:
        raise unknown("protocol", protocol, PROTOCOLS)
    return PROTOCOLS[protocol]
