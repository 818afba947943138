"""What a log does not say, and the review states: its costs, its start and when it fills."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import date

from fsra.data.hints import NO_HINTS, Hints
from fsra.errors import InputError, option, unknown
from fsra.judging.columns import BOOKS, CURVES, DECISIONS, READINGS
from fsra.judging.logs import Log
from fsra.judging.prices import Prices
from fsra.protocol import Costs

MISSING = {
    "hold": "trades nothing",
    "repeat": "repeats the last decision",
    "flat": "is spent in cash",
}
# The readings that can use each term. With any other, it would have to be ignored.
_APPLIES = {
    **dict.fromkeys(("gas", "overdraft", "missing", "invested"), DECISIONS),
    "scale": (*DECISIONS, "returns"),
    "delay": (*DECISIONS, *BOOKS, "fills"),
    "capital": (*BOOKS, "fills", "equity"),
}


@dataclass(frozen=True)
class Terms:
    """The arguments of `fsra.judge` that shape a ledger. None is left to the log."""

    fee: float | None = None
    gas: float = 0.0
    overdraft: bool = False
    delay: int = 0
    missing: str = "hold"
    invested: float | None = None
    scale: float = 1.0
    capital: float | None = None
    start: date | None = None
    end: date | None = None
    hints: Hints = NO_HINTS  # for the days whose jumps the user says are real

    def __post_init__(self) -> None:
        if self.missing not in MISSING:
            raise unknown("meaning of a missing day:", self.missing, MISSING)
        if self.delay < 0:
            raise InputError(f"The delay is {self.delay}. Give 0 days or more.")
        if not 0 < self.scale < math.inf:
            raise InputError(f"The scale is {self.scale}. Give a number above 0, such as 0.01.")
        if self.capital is not None and not 0 < self.capital < 1e30:
            raise InputError(f"The capital is {self.capital}. Give the money at the start.")

    def check(self, reading: str, is_basket: bool = False) -> None:
        """Refuse a term that a reading would have to ignore, or that it needs and lacks."""
        for name, readings in _APPLIES.items():
            is_for_one = is_basket and name in ("invested", "overdraft")
            value = getattr(self, name)
            if value and value != getattr(Terms, name) and (reading not in readings or is_for_one):
                raise InputError(f"{option(name)} does not apply to these {reading}. Leave it out.")
        if reading == "fills" and self.capital is None:
            raise InputError(
                f"Fills give a return only with the money at the start. Give {option('capital')}."
            )

    def costs(self, log: Log) -> Costs:
        """A log starts in cash and pays no fee, unless it or the user says otherwise."""
        fee = log.stated.get("fee_rate", 0.0) if self.fee is None else self.fee
        share = log.stated.get("starting_share", 0.0) if self.invested is None else self.invested
        return Costs(fee, self.gas, self.overdraft, share)

    def sentences(self, log: Log, prices: Prices | None) -> list[str]:
        """The terms in words, each with the option that changes it."""
        reading, costs = log.reading, self.costs(log)
        times = "" if self.scale == 1 else f", times {self.scale:g}"
        found = [f"It is taken as {reading}: {READINGS[reading]}{times}."]
        if self.capital:
            found.append(f"It starts with {self.capital:,.10g} in cash (--capital).")
        if any(abs(line.deposit) > 0 for line in log.lines[1:]):
            found.append("Its return is time-weighted: money paid in or out is no gain or loss.")
        if prices is None:
            return [*found, "With no prices (--prices), it is not compared with buy and hold."]
        fee = f"a fee of {100 * costs.fee:g}%" if costs.fee else "no fee"
        timing = prices.market.timing
        if reading in CURVES:
            valued = f"It is valued at each day's {timing} (--timing), net of its own costs."
            return [*found, f"{valued} Buy and hold pays {fee} (--fee)."]
        soon = {0: "its own day", 1: "the next trading day"}
        when = soon.get(self.delay, f"the day that is {self.delay} trading days later")
        if reading not in DECISIONS:
            unpriced = any(math.isnan(line.price) and math.isnan(line.cash) for line in log.lines)
            found += [f"Where it states no price or cash, it trades at the {timing}."] * unpriced
            return [
                *found,
                f"What it holds is valued from the {timing} of {when} (--timing, --delay). What a "
                "trade gains or loses against that price stands under fees.",
                f"On top of its own costs, it pays {fee} (--fee).",
            ]
        found.append(f"An entry fills at the {timing} of {when} (--timing, --delay).")
        if any(line.at.hour or line.at.minute for line in log.lines):
            found.append(
                f"That is taken to be {prices.clock} (--timezone). An entry with a later time "
                f"waits for the next {timing}."
            )
        gas = f" and {self.gas:g} units of the asset" if self.gas else ""
        overdraft = ", with an overdraft" if self.overdraft else ""
        words = ", or with the word hold," if reading == "positions" else ""
        start = f"with {costs.starting_share:.0%} in the asset" if costs.invested else "in cash"
        rest = (
            ". An asset that a day's rows leave out gets 0"
            if prices.market.is_basket
            else " (--invested)"
        )
        return [
            *found,
            f"A day with no row{words} {MISSING[self.missing]} (--missing).",
            f"Each trade pays {fee}{gas}{overdraft} (--fee, --gas).",
            f"It starts {start}{rest}.",
        ]
