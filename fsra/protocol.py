"""The two readings of the papers, as bundles of named settings."""

import math
from dataclasses import dataclass

from fsra.errors import InputError, unknown


@dataclass(frozen=True)
class Costs:
    """A trade of value V at price p costs `fee` x V + `gas` x p.

    With `overdraft`, a purchase pays that on top of V, so cash can go below zero.
    Without it the cost comes out of V, and a trade too small to cover it is skipped.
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
