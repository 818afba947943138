"""A log as each run's lines: what was decided, held or owned at each moment, and on what terms."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fsra.data.hints import NO_HINTS, Hints
from fsra.data.sniff.headings import NO_COLUMNS
from fsra.data.sniff.sheet import Sheet, read_sheet
from fsra.data.sniff.sources import Source
from fsra.errors import InputError, option, unknown
from fsra.judging.columns import BOOKS, CURVES, DECISIONS, SOLE, Layout
from fsra.judging.rows import (
    deposits_in,
    file_title,
    filled_rows,
    runs_in,
    several_runs,
    stated_terms,
    tickers_in,
    values_in,
)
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
    "delay": (*DECISIONS, *BOOKS, "fills"),
    "capital": (*BOOKS, "fills", "equity"),
}
_CASH = ("CASH", "$CASH", "USD", "USDT")  # as the ticker of a row


class Line(NamedTuple):
    """What a log says of one run at one moment. NaN is what it does not say."""

    at: datetime  # midnight stands for a date with no time
    values: Mapping[str, float]  # by asset, without the blanks. Those of a fill are units bought.
    row: int = 0
    cash: float = math.nan
    worth: float = math.nan
    deposit: float = math.nan
    margin: float = math.nan
    price: float = math.nan  # of a fill, or of a lone asset that is held
    fee: float = 0.0


@dataclass(frozen=True)
class Log:
    """One run's lines in order of time. What their values mean is its `reading`."""

    name: str
    reading: str
    lines: Sequence[Line]
    repeat: int = 0
    stated: Mapping[str, float] = field(default_factory=dict)  # its fee_rate and starting_share

    @property
    def assets(self) -> set[str]:
        """All that it names."""
        return set().union(*(line.values for line in self.lines))

    @property
    def held(self) -> set[str]:
        """Those of which it ever has or trades any."""
        return {asset for line in self.lines for asset, value in line.values.items() if value}

    @property
    def worth(self) -> dict[date, float]:
        """Net worth by day, where the log states it."""
        return {line.at.date(): line.worth for line in self.lines if not math.isnan(line.worth)}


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
                f"Fills give a return only with the money at the start. Give {option('capital')}."
            )

    def costs(self, log: Log) -> Costs:
        """A log starts in cash and pays no fee, unless it or the user says otherwise."""
        fee = log.stated.get("fee_rate", 0.0) if self.fee is None else self.fee
        share = log.stated.get("starting_share", 0.0) if self.invested is None else self.invested
        return Costs(fee, self.gas, self.overdraft, share)


def deposits_of(lines: Sequence[Line], misfit: Callable[[Floats], float]) -> Floats:
    """The money paid in with each line after the first.

    A column has each line's own, or their running total. It is the one with the smaller `misfit`.
    """
    stated = [line.deposit for line in lines]

    def latest(old: float, new: float) -> float:
        return old if math.isnan(new) else new

    running = np.nan_to_num([*accumulate(stated, latest)])
    each = np.nan_to_num([0, *stated[1:]])
    return min(each, np.diff(running, prepend=running[0]), key=misfit)


def log_sheet(source: Source, hints: Hints = NO_HINTS, with_columns: bool = True) -> Sheet:
    """A log's table. The hints on dates and numbers serve it as they serve the prices."""
    columns = hints.columns_of("log") if with_columns else NO_COLUMNS
    return read_sheet(source, replace(hints, sheet=None), columns, "log: ", is_log=True)


def read_logs(layout: Layout, fee_is_given: bool = False) -> list[Log]:
    """Read any log but one of fills.

    Args:
        layout: Its columns. Each is read as a whole, so all runs agree on its dates and numbers.
        fee_is_given: Whether the user has stated a fee, in place of any that the log has.

    Returns:
        A log for each run.
    """
    sheet, reading = layout.sheet, layout.reading
    stated = stated_terms(layout, fee_is_given) if reading in DECISIONS else {}
    columns, of_assets = layout.values()
    layout.take("values", columns)
    values = {label: values_in(layout, column).tolist() for column, label in columns.items()}
    reader = _Lines(layout, is_long=not of_assets and reading not in CURVES)
    rows = filled_rows(layout, reading == "positions") if reading in DECISIONS else None
    runs = runs_in(layout, rows or range(len(sheet.rows)))
    _check_one_account(layout, runs.values(), reader.tickers, values.values())
    logs = []
    for (name, repeat), own in runs.items():
        if of_assets or SOLE in values:
            lines = reader.of(own, values)
            logs.append(Log(name or file_title(sheet), reading, lines, repeat, stated))
        elif name or reading in BOOKS:
            problem = f"{sheet.name}: {layout.quoted(columns)} could each hold its {reading}."
            hint = " An asset's column is headed by its ticker." if reading in BOOKS else ""
            raise layout.refusal(problem + hint, "value=HEADING")
        else:
            for label, numbers in values.items():
                lines = _trimmed(reader.of(own, {SOLE: numbers}), reading)
                logs.append(Log(label, reading, lines, repeat, stated))
    return logs


def _trimmed(lines: list[Line], reading: str) -> list[Line]:
    """A run beside longer ones is blank before and after its own days."""
    known = [n for n, line in enumerate(lines) if line.values]
    return lines[known[0] : known[-1] + 1] if known and reading in DECISIONS else lines


def _check_one_account(
    layout: Layout, runs: Iterable[list[int]], tickers: list[str], values: Iterable[list[float]]
) -> None:
    """Refuse a column that tells apart the rows of each day, and is not known to name runs."""
    sheet = layout.sheet
    if "run" in sheet.named:
        return
    table = np.array([*values]).T
    is_blank = np.isnan(table).all(axis=1).tolist()
    owners = {
        row: (n, tickers[row]) for n, own in enumerate(runs) for row in own if not is_blank[row]
    }
    days = [at.date() for at in sheet.moments]
    if len({(days[row], owner) for row, owner in owners.items()}) == len(owners):
        return
    said = [row.tobytes() for row in table]
    known = [*layout.taken, *layout.find("status")]
    if layout.reading not in CURVES:  # in which a row may describe the order that led to it
        known += [*layout.find("side"), *layout.find("size"), *layout.find("order")]
        known += layout.ticker_column()

    def count(*parts: Sequence[Hashable]) -> int:
        return len({(owner, *(part[row] for part in parts)) for row, owner in owners.items()})

    for stamps in (sheet.moments, days):
        moments, clashes = count(stamps), count(stamps, said) - count(stamps)
        busiest = max(Counter((stamps[row], owner) for row, owner in owners.items()).values())
        for column in (i for i in layout.filled if i not in known) if clashes > 1 else ():
            labels = sheet.labels(column)
            most = busiest if layout.has_numbers(column) else len(owners) / 2
            if len(set(labels)) <= most and count(stamps, labels) >= moments + 0.9 * clashes:
                raise several_runs(sheet, column)


class _Lines:
    """Gathers a run's rows into lines. Rows of one moment are one line, and must agree."""

    def __init__(self, layout: Layout, is_long: bool) -> None:
        self._sheet = sheet = layout.sheet
        self._reading = reading = layout.reading
        self.tickers = tickers_in(layout) if is_long else [SOLE] * len(sheet.rows)
        self._cash_tickers = [name for name in _CASH if name not in layout.assets]
        self._is_long = len(set(self.tickers)) > 1 and reading != "trades"
        said = {}
        if reading in BOOKS:
            said = {role: layout.amounts(role) for role in ("cash", "margin")}
        if reading == "holdings" and len(layout.used["values"]) == 1 and not self._is_long:
            said["price"] = layout.total(layout.numeric(layout.headed("price|last|close"))[:1])
        if reading not in CURVES:
            totals = layout.numeric(layout.find("worth"))
            is_clear = len(totals) == 1 and totals[0] not in layout.used["values"]
            said["worth"] = layout.total(layout.take("worth", totals if is_clear else []))
        if reading == "equity" or reading in BOOKS:
            said["deposit"] = deposits_in(layout)
        self._said = {role: own.tolist() for role, own in said.items() if not np.isnan(own).all()}
        is_valued = reading == "holdings" and "worth" not in self._said
        valued = layout.numeric(layout.headed("(market|mkt)(value|val)"))[:1] if is_valued else []
        self._money = sheet.spare_numbers(valued[0]) if valued else []
        numbered = layout.numeric(layout.find("order")) if reading in BOOKS else []
        self._numbers = np.nan_to_num(layout.total(numbered[:1])).tolist()

    def of(self, rows: Sequence[int], values: Mapping[str, Sequence[float]]) -> list[Line]:
        """The lines of these rows, given each asset's column of values."""
        moments = self._sheet.moments
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for row in sorted(rows, key=self._order):
            # A day's rows are one portfolio, even if its assets are stamped seconds apart.
            key: Hashable = moments[row].date() if self._is_long else self._order(row)
            if self._reading == "trades" and moments[row].time() != time():
                key = row  # each is an order of its own
            groups[key].append(row)
        ordered = list(groups.values())
        if self._reading in BOOKS and self._is_opening(ordered[0], values):
            ordered[:1] = [ordered[0][:1], ordered[0][1:]]
        return [self._line(own, values) for own in ordered]

    def _order(self, row: int) -> tuple[datetime, float]:
        return self._sheet.moments[row], self._numbers[row]

    def _is_opening(self, rows: list[int], values: Mapping[str, Sequence[float]]) -> bool:
        """Whether the first of these rows has only cash, which a later one has spent."""
        alone = [self._line([row], values) for row in rows]
        later = {line.cash for line in alone[1:] if not math.isnan(line.cash)}
        is_cash = not math.isnan(alone[0].cash) and not any(alone[0].values.values())
        return is_cash and bool(later) and alone[0].cash not in later

    def _line(self, rows: list[int], values: Mapping[str, Sequence[float]]) -> Line:
        held: dict[str, tuple[float, int]] = {}
        said: dict[str, tuple[float, int]] = {}
        for row in rows:
            ticker = self.tickers[row]
            for asset, column in values.items():
                if ticker in self._cash_tickers and "cash" not in self._said:
                    self._add(said, "cash", column[row], row)
                elif ticker not in (*self._cash_tickers, "TOTAL"):
                    self._add(held, asset or ticker, column[row], row)
            for role, column in self._said.items():
                self._add(said, role, column[row], row)
        if self._money and "cash" in said and all(units >= 0 for units, _ in held.values()):
            # What its assets are worth shows whether it counts at the open or at the close.
            money = sum(self._money[row] for row in {row for _, row in held.values()})
            said["worth"] = said["cash"][0] + money, rows[-1]
        return Line(
            self._sheet.moments[rows[-1]],
            {asset: value for asset, (value, _) in held.items()},
            rows[-1],
            **{role: value for role, (value, _) in said.items()},
        )

    def _add(self, found: dict[str, tuple[float, int]], key: str, value: float, row: int) -> None:
        """A later time or number replaces an earlier one. At the same one, `keep` decides."""
        if math.isnan(value):
            return
        earlier, other = found.setdefault(key, (value, row))
        if other == row:
            return
        keep = self._sheet.hints.keep
        is_later = self._order(row) > self._order(other)
        counts_twice = self._reading == "trades" and key not in self._said and 0 < abs(value) < 1
        if is_later or keep == "last":
            found[key] = value, row
        elif keep is None and (earlier != value or counts_twice):
            raise self._clash(row, other)

    def _clash(self, row: int, other: int) -> InputError:
        sheet = self._sheet
        cure = f"Only if one row replaces the other, choose it with {option('keep')}."
        if self._reading == "trades":
            cure = "If both were traded, give each its time of day. If not, delete one."
        elif self._reading in BOOKS:
            cure = "If they follow one another, give each its time, or a number under 'id'."
        elif 3 < len(sheet.rows) >= 2 * len(set(sheet.moments)) - 1 and not self._is_long:
            cure = "If they follow one another, give each its time of day."
        return InputError(
            f"{sheet.places[row]}: {sheet.moments[row].date()} appears twice, here and in "
            f"{sheet.places[other].rpartition(', ')[2]}. If they are of different runs or assets, "
            f"add a column 'run' or 'ticker'. {cure}"
        )
