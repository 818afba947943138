"""A log's entries gathered into each run's lines, and the terms that a log does not state."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fsra.data.hints import NO_HINTS, Hints
from fsra.errors import InputError, option, unknown
from fsra.judging.columns import BALANCES, DECISIONS, Layout
from fsra.judging.entries import stated
from fsra.judging.fills import orders
from fsra.market import Floats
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
    "delay": (*DECISIONS, *BALANCES, "fills"),
    "capital": (*BALANCES, "fills", "equity"),
}
Lines: TypeAlias = Any  # a NumPy record array, which each run slices far faster than a DataFrame
_ACCOUNT = ["cash", "margin", "worth", "deposit", "price"]  # on which one line's rows must agree
_TERMS = ["fee", "fee_rate", "starting_share"]
_FIELDS = ["run", "row", "stamp", "day", "moment", "number", "amount", "money", *_ACCOUNT, *_TERMS]


@dataclass(frozen=True, eq=False)
class Log:
    """What a log says of one run.

    Args:
        name: The run's.
        reading: What its amounts mean. Those of fills are the units that are bought.
        lines: A record for each moment, in order: its `stamp`, `day` and `row` in the sheet, its
            `amount`, and the `cash`, `margin`, `worth`, `deposit`, `price`, `fee`, `fee_rate` and
            `starting_share` that stand beside it. NaN is what the log does not say.
        amounts: For each line, the amount of each of the `assets`, or NaN.
        assets: All that its file names.
        repeat: Its number among the runs of that name.
    """

    name: str
    reading: str
    lines: Lines
    amounts: Floats
    assets: list[str]
    repeat: int = 0

    def only(self, is_kept: np.ndarray) -> Log:
        """The log of some of its lines, or of all if that leaves none."""
        rows = is_kept | ~is_kept.any()
        return replace(self, lines=self.lines[rows], amounts=self.amounts[rows])

    @property
    def is_held(self) -> np.ndarray:
        """For each line and asset, whether it has or trades any."""
        return np.abs(self.amounts) > 0

    def by_day(self, field: str) -> dict[date, float]:
        """Each day's last number in a field of the lines."""
        known = self.lines[~np.isnan(self.lines[field])]
        return dict(zip(known.day, known[field].tolist(), strict=True))


@dataclass(frozen=True)
class Terms:
    """What a log does not say, as `fsra.judge` describes it. None is left to the log."""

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
                f"Fills need the money at the start. Give it with {option('capital')}."
            )

    def costs(self, log: Log) -> Costs:
        """A log starts in cash and pays no fee, unless it or the user says otherwise."""
        lines = log.lines
        rates, shares = (own[~np.isnan(own)] for own in (lines.fee_rate, lines.starting_share))
        fee = rates[0] if self.fee is None and len(set(rates)) == 1 else self.fee
        if fee is None and log.reading in DECISIONS and (lines.fee > 0).any():
            raise InputError(
                f"{log.name} has a column of fees, and {log.reading} do not say how large the "
                f"account is. Give the fee as a share of each trade with {option('fee')}."
            )
        share = float(shares[0]) if self.invested is None and len(shares) else self.invested
        return Costs(fee or 0.0, self.gas, self.overdraft, share or 0.0)


def deposits_of(lines: Lines, misfit: Callable[[Floats], float]) -> Floats:
    """The money paid in with each line after the first.

    A column has each line's own, or their running total. It is the one with the smaller `misfit`.
    """
    each, running = map(np.nan_to_num, ([0, *lines.deposit[1:]], pd.Series(lines.deposit).ffill()))
    return min(each, np.diff(running, prepend=running[0]), key=misfit)


def read_logs(layout: Layout, fee_is_given: bool = False) -> list[Log]:
    """Read each run of a log. The entries of one moment are one line, and must agree.

    Args:
        layout: Its columns. Each is read as a whole, so all runs agree on its dates and numbers.
        fee_is_given: Whether the user has stated a fee, in place of a rate that the log has.
    """
    sheet, reading = layout.sheet, layout.reading
    frame = orders(layout, fee_is_given) if reading == "fills" else stated(layout)
    entries = frame.reindex(columns=_FIELDS).to_records(index=False)
    codes, assets = pd.factorize(frame.asset)
    runs = pd.factorize(frame.run + "\n" + frame.repeat)[0]
    when = np.c_[runs, entries.moment, np.nan_to_num(entries.number)]
    order = np.lexsort(when.T[::-1])
    # A turn is one moment of one run. A line has one turn, or in a long portfolio a whole day's,
    # whose assets may be stamped seconds apart.
    entries, codes, runs, turn = entries[order], codes[order], runs[order], _numbered(when[order])
    is_long = layout.used["ticker"] and len(assets) > 1 and reading not in ("trades", "fills")
    line = _numbered(np.c_[runs, entries.day]) if is_long else turn
    if reading in BALANCES:
        is_opening = _is_opening(entries, runs, line)
        turn, line = (_numbered(np.c_[own, is_opening]) for own in (turn, line))
    for field in ("amount", *_ACCOUNT):
        _settle(entries, field, turn * len(assets) + codes * (field == "amount"), layout)

    def gathered(field: str, columns: np.ndarray) -> Floats:
        """For each line and column, the last number that its entries have in a field."""
        table, known = np.full((line[-1] + 1, columns.max() + 1), np.nan), ~np.isnan(entries[field])
        table[line[known], columns[known]] = entries[field][known]
        return table

    ends, amounts = np.diff(line, append=-1) != 0, gathered("amount", codes)
    lines, runs = entries[ends], runs[ends]
    for field in ("amount", *_ACCOUNT, *_TERMS):
        lines[field] = gathered(field, 0 * codes)[:, 0]
    if "money" in frame and np.isnan(lines.worth).all():  # it shows at which prices units count
        money = np.where(amounts < 0, np.nan, gathered("money", codes))
        lines.worth = lines.cash + money.sum(axis=1, where=~np.isnan(amounts))
    title = "Strategy" if sheet.form == "DataFrame" else Path(sheet.name.split(", sheet ")[0]).stem
    logs: list[Log] = []
    for own in np.split(np.arange(len(runs)), np.flatnonzero(np.diff(runs)) + 1):
        name = lines.run[own[0]] or title
        repeat = sum(log.name == name for log in logs)
        logs.append(Log(name, reading, lines[own], amounts[own], [*assets], repeat))
    return logs


def _numbered(keys: np.ndarray) -> np.ndarray:
    """A number for each row, which goes up by one wherever the row differs from the one before."""
    return np.append(0, (keys[1:] != keys[:-1]).any(axis=1).cumsum())


def _is_opening(entries: Lines, runs: np.ndarray, line: np.ndarray) -> np.ndarray:
    """Whether an entry is of a run's first row, with only cash, which its own line then spends."""
    found = np.zeros(len(entries), bool)
    for start in np.flatnonzero(np.diff(runs, prepend=-1)):
        own = entries[line == line[start]]
        first, later = own[own.row == own.row[0]], own.cash[own.row != own.row[0]]
        is_spent = (np.abs(later - own.cash[0]) > 0).any() and own.cash[0] not in later
        found[start : start + len(first)] = is_spent and not (np.abs(first.amount) > 0).any()
    return found


def _settle(entries: Lines, field: str, keys: np.ndarray, layout: Layout) -> None:
    """Refuse two numbers in a field for one key, unless `keep` says which of them counts."""
    sheet, reading, known = layout.sheet, layout.reading, np.flatnonzero(~np.isnan(entries[field]))
    _, firsts, groups = np.unique(keys[known], return_index=True, return_inverse=True)
    earlier, values = known[firsts[groups]], entries[field]
    if sheet.hints.keep == "first":
        values[known] = values[earlier]
    adds_up = ~np.isin(values[known], (-1, 0, 1)) & (field == "amount" and reading == "trades")
    clashes = (values[known] != values[earlier]) | (adds_up & (known != earlier))
    for n in () if sheet.hints.keep else np.flatnonzero(clashes):
        cure = f"Only if one row replaces the other, choose it with {option('keep')}."
        if reading == "trades":
            cure = "If both were traded, give each its time of day. If not, delete one."
        elif reading in BALANCES:
            cure = "If they follow one another, give each its time, or a number under 'id'."
        elif 3 < len(known) >= 2 * len(firsts) - 1:
            cure = "If they follow one another, give each its time of day."
        here, there = (sheet.places[entries.row[own[n]]] for own in (known, earlier))
        raise InputError(
            f"{here}: {entries.day[known[n]]} appears twice, here and in "
            f"{there.rpartition(', ')[2]}. If they are of different runs or assets, add a column "
            f"'run' or 'ticker'. {cure}"
        )
