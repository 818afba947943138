"""The terms on which a log is rebuilt: when its entries fill, and what they cost."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from fsra.data.logs import READINGS, Log
from fsra.errors import InputError, option, unknown
from fsra.market import DAY, Market, Window
from fsra.market.basket import Basket
from fsra.protocol import Costs

MISSING = {
    "hold": "trades nothing",
    "repeat": "repeats the last decision",
    "flat": "is spent in cash",
}
WEEKEND = 3 * DAY  # a long one, by which a log may begin before its prices
HALF = 0.5  # of the capital starts in the asset, in the kit's own runs


@dataclass(frozen=True)
class Terms:
    """What a log does not say. `fsra.judge` describes each."""

    costs: Costs
    delay: int = 0
    missing: str = "hold"
    invested: float | None = None
    scale: float = 1.0

    def __post_init__(self) -> None:
        if self.missing not in MISSING:
            raise unknown("meaning of a missing day:", self.missing, MISSING)
        if self.delay < 0:
            raise InputError(f"The delay is {self.delay}. Give 0 days or more.")
        if not 0 <= (self.invested or 0) <= 1:
            raise InputError(f"The share invested is {self.invested}. Give one from 0 to 1.")
        if not 0 < self.scale < math.inf:
            raise InputError(f"The scale is {self.scale}. Give a number above 0, such as 0.01.")

    def check(self, reading: str, market: Market | None) -> None:
        """Refuse a term that this reading would have to ignore."""
        unused = {}
        if reading in ("holdings", "equity"):
            unused = {"missing": self.missing != "hold", "scale": self.scale != 1}
            unused |= {"invested": self.invested is not None, "gas": self.costs.gas > 0}
        elif isinstance(market, Basket):
            unused = {"invested": bool(self.invested), "overdraft": self.costs.overdraft}
        if reading == "equity":
            unused["delay"] = self.delay > 0
        for name, is_given in unused.items():
            if is_given:
                raise InputError(f"{option(name)} does not apply to these {reading}. Leave it out.")

    def sentences(self, reading: str, market: Market | None) -> list[str]:
        """The terms in words, each with the option that changes it."""
        meaning = f"Its values are taken as {reading}: {READINGS[reading]}"
        meaning += "." if self.scale == 1 else f", times {self.scale:g}."
        fee = f"a fee of {100 * self.costs.fee:g}%"
        if market is None:
            return [meaning, "With no prices (--prices), there is nothing to measure it against."]
        if reading == "equity":
            return [
                meaning,
                f"Each is taken as of its day's {market.timing} (--timing), net of its own costs. "
                f"Buy and hold pays {fee} (--fee).",
            ]
        soon = {0: "its own day", 1: "the next trading day"}
        when = soon.get(self.delay, f"the day that is {self.delay} trading days later")
        fills = f"An entry fills at the {market.timing} of {when} (--timing, --delay)."
        if reading == "holdings":
            return [
                meaning,
                fills,
                "A day with no row keeps the last holdings.",
                f"The logged cash is net of its own costs. On top, trades pay {fee} (--fee).",
            ]
        gas = f" and {self.costs.gas:g} units of the asset" if self.costs.gas else ""
        overdraft = ", with an overdraft" if self.costs.overdraft else ""
        start = "It starts in cash. An asset that a day's rows leave out gets 0."
        if not isinstance(market, Basket):
            start = f"It starts with {self.starting_share:.0%} in the asset (--invested)."
        words = ", or with the word hold," if reading == "positions" else ""
        return [
            meaning,
            fills,
            f"A day with no row{words} {MISSING[self.missing]} (--missing).",
            f"Each trade pays {fee}{gas}{overdraft} (--fee, --gas).",
            start,
        ]

    @property
    def starting_share(self) -> float:
        return HALF if self.invested is None else self.invested


def window_of(
    logs: Sequence[Log], market: Market, start: date | str | None, end: date | str | None
) -> Window:
    """By default, from the first entry to the day after the last decision."""
    days = market.days
    first = min(log.days[0] for log in logs)
    last = max(log.days[-1] for log in logs)
    starts_early = start is None and first < days[0] - WEEKEND
    if starts_early or (end is None and last > days[-1]) or first >= days[-1] or last < days[0]:
        raise InputError(
            f"The log runs from {first} to {last}, and the prices from {days[0]} to {days[-1]}. "
            f"Give prices that cover it, or judge a part with {option('start')} and --end."
        )
    only_values = all(last in log.worth and not log.on(last) for log in logs if last in log.days)
    after = min(bisect_left(days, last) + (0 if only_values else 1), len(days) - 1)
    return market.window(start or days[bisect_left(days, first)], end or days[after])
