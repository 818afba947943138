"""The two readings of the papers as bundles of settings, and how a strategy's variant is named."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from fsra.errors import InputError, unknown

FULL = "full"  # the variant of an agent that nothing was taken from


class Spec(NamedTuple):
    """A strategy's name with its variant, written as in "fs_reasoning:no_reflection"."""

    name: str
    variant: str = ""

    @classmethod
    def parse(cls, text: str) -> Spec:
        name, _, variant = text.partition(":")
        return cls(name, variant)

    def __str__(self) -> str:
        return self.name if self.variant in ("", FULL) else f"{self.name}:{self.variant}"


@dataclass(frozen=True)
class Costs:
    """What a trade costs: `fee` x its value + `gas` x the price.

    Args:
        fee: A share of the trade's value. 0.004 is 0.4%.
        gas: A fixed charge for each trade, in units of the asset.
        overdraft: Whether a purchase pays its cost on top, so that cash can go below zero.
            Otherwise the cost comes out of the trade, and one too small to cover it is skipped.
    """

    fee: float = 0.004
    gas: float = 0.0
    overdraft: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.fee < 1:
            raise InputError(f"The fee is {self.fee}. Give a fraction below 1: 0.004 is 0.4%.")
        if not 0 <= self.gas < math.inf:
            raise InputError(f"The gas charge is {self.gas}. Give zero or more units of the asset.")
        # 0 and 0.0 must name the same run.
        object.__setattr__(self, "fee", float(self.fee))
        object.__setattr__(self, "gas", float(self.gas))

    def stored(self) -> dict[str, float | bool]:
        """The costs in keys, manifests and journals."""
        return {"fee": self.fee, "gas": self.gas, "overdraft": self.overdraft}


@dataclass(frozen=True)
class Protocol:
    name: str
    select_on_validation: bool
    inverted_macd: bool
    departures: bool  # apply the study's per-table departures
    leading_zero: bool  # for rules only
    released_agents: bool  # the released wiring, spans and action parser
    costs: Costs  # unless the study states its own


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
PROTOCOLS = {protocol.name: protocol for protocol in (RELEASED, DESCRIBED)}


def get_protocol(protocol: str | Protocol) -> Protocol:
    if isinstance(protocol, Protocol):
        return protocol
    if protocol not in PROTOCOLS:
        raise unknown("protocol", protocol, PROTOCOLS)
    return PROTOCOLS[protocol]
