"""Read a log of someone's decisions, or of their net worth."""

from __future__ import annotations

import math
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, time
from pathlib import Path

from fsra.data.hints import NO_HINTS, Hints
from fsra.data.sniff import cells
from fsra.data.sniff.columns import NO_COLUMNS
from fsra.data.sniff.decisions import HOLD, Layout, asset_among, layout_of, values_in
from fsra.data.sniff.sheet import Sheet, read_sheet
from fsra.data.sniff.sources import Source
from fsra.errors import InputError, option, unknown
from fsra.market import as_day

READINGS = {
    "trades": "the share of cash to spend, or of holdings to sell",
    "positions": "the share of net worth to hold",
    "holdings": "the units that are held, with the cash",
    "equity": "net worth",
}
CASH = "CASH"
SOLE = ""  # stands for the asset of a log that names none
Series = dict[date, float]
Rows = Sequence[int]


@dataclass(frozen=True)
class Log:
    """One run's entries, as numbers. What they mean is its `reading`."""

    name: str
    reading: str
    values: Mapping[str, Series]  # by asset. NaN is a blank, and HOLD a position that is kept.
    cash: Series = field(default_factory=dict)
    worth: Series = field(default_factory=dict)  # as the log states it
    repeat: int = 0
    detected: str = ""  # how the file was read, for the user to check
    has_times: bool = False  # whether any entry is from later than the start of its day

    @property
    def days(self) -> list[date]:
        return sorted({day for series in self.values.values() for day in series} | {*self.cash})

    def on(self, day: date) -> dict[str, float]:
        """The values that are not blank on a day, by asset."""
        found = {asset: series.get(day, math.nan) for asset, series in self.values.items()}
        return {asset: value for asset, value in found.items() if not math.isnan(value)}


def log_sheet(source: Source, hints: Hints = NO_HINTS, with_columns: bool = True) -> Sheet:
    """A log may skip days, so their spacing cannot show whether the day or the month is first."""
    columns = hints.columns_of("log") if with_columns else NO_COLUMNS
    sheet = read_sheet(source, replace(hints, sheet=None), columns, "log: ")
    if hints.day_first is None:
        stamps = sheet.values(sheet.date_column)
        one, other = ([cells.moment(cell, order) for cell in stamps] for order in (False, True))
        if all(one) and all(other) and one != other:
            row = next(row for row in range(len(stamps)) if one[row] != other[row])
            raise InputError(
                f"{sheet.places[row]}: {stamps[row]!r} could have the day or the month first. "
                f"Say which with {option('day_first', False, flag='--month-first')} or "
                f"{option('day_first', True)}."
            )
    return sheet


def read_logs(sheet: Sheet, reading: str, assets: Collection[str] = ()) -> list[Log]:
    """A log for each run in a sheet. Its tickers are written as in `assets`, where they match."""
    if reading not in READINGS:
        raise unknown("reading", reading, READINGS)
    return _Reader(sheet, reading, assets).logs()


class _Reader:
    """Each column is read as a whole, so that all runs agree on its dates and its decimal mark."""

    def __init__(self, sheet: Sheet, reading: str, assets: Collection[str]) -> None:
        self._sheet = sheet
        self._reading = reading
        self._assets = assets
        self._layout = layout_of(sheet, reading, assets)
        roles = self._layout.roles
        self._labels = {role: _labels(sheet, roles.get(role)) for role in ("run", "repeat")}
        tickers = _labels(sheet, None if reading == "equity" else roles.get("ticker"))
        known = {text: asset_among(text, assets) or text.upper() for text in set(tickers) - {SOLE}}
        self._labels["ticker"] = [known.get(text, SOLE) for text in tickers]
        stated = ("cash", "worth") if reading == "holdings" else ("worth",)
        self._stated = {role: sheet.amounts(roles[role]) for role in stated if role in roles}
        self._values = {column: self._sized(column) for column in self._layout.values}

    def _sized(self, column: int) -> list[float]:
        sides = values_in(self._sheet, column, self._reading)
        if "size" not in self._layout.roles:
            return sides
        sizes = values_in(self._sheet, self._layout.roles["size"], self._reading)
        pairs = zip(sides, sizes, strict=True)
        return [side if side in (0, HOLD) else side * abs(size) for side, size in pairs]

    def _grouped(self, rows: Rows, role: str) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for row in rows:
            groups[self._labels[role][row]].append(row)
        return groups

    def logs(self) -> list[Log]:
        sheet, layout = self._sheet, self._layout
        runs = {name: {column: SOLE} for column, name in layout.values.items()}
        found = []
        for name, own in self._grouped(range(len(sheet.rows)), "run").items():
            for repeat, rows in enumerate(self._grouped(own, "repeat").values()):
                for run, columns in ({"": layout.values} if layout.of_assets else runs).items():
                    found.append(self._log(name or run or _stem(sheet), repeat, rows, columns))
        return found

    def _log(self, name: str, repeat: int, rows: Rows, columns: Mapping[int, str]) -> Log:
        sheet = self._sheet
        values = {
            asset or ticker: self._by_day(own, self._values[column], self._reading == "trades")
            for ticker, own in self._grouped(rows, "ticker").items()
            for column, asset in columns.items()
        }
        cash_rows = {} if CASH in self._assets else values.pop(CASH, {})
        cash = self._statements(rows, "cash") or cash_rows
        if self._reading == "holdings" and not cash:
            raise sheet.refusal(f"{sheet.name} has no cash beside its holdings.", "log: cash=3")
        return Log(
            name=name,
            reading=self._reading,
            values=values,
            cash={day: amount for day, amount in cash.items() if not math.isnan(amount)},
            worth=self._statements(rows, "worth"),
            repeat=repeat,
            detected=_described(sheet, self._layout),
            has_times=any(sheet.moments[row].time() != time() for row in rows),
        )

    def _statements(self, rows: Rows, role: str) -> Series:
        """Cash or net worth, which may stand in only one of a day's rows."""
        if (numbers := self._stated.get(role)) is None:
            return {}
        return self._by_day([row for row in rows if not math.isnan(numbers[row])], numbers)

    def _by_day(self, rows: Rows, values: Sequence[float], adds_up: bool = False) -> Series:
        """Of several times in a day, the last counts. Trades add up, so a day may have just one."""
        moments = [self._sheet.moments[row] for row in rows]
        stamps = moments if any(at.time() != time() for at in moments) else map(as_day, moments)
        in_order = self._sheet.only(rows).by_day([*stamps], [values[row] for row in rows])
        found: Series = {}
        for stamp, (value, place) in in_order.items():
            day = as_day(stamp)
            if not (adds_up and abs(found.get(day, 0)) > 0):
                found[day] = value
            elif abs(value) > 0:
                raise InputError(
                    f"{place} is a second trade on {day}, and the ledger makes one a day. Give the "
                    "positions or the holdings that the trades led to."
                )
        return found


def _stem(sheet: Sheet) -> str:
    return "Strategy" if sheet.form == "DataFrame" else Path(sheet.name.split(", sheet ")[0]).stem


def _labels(sheet: Sheet, column: int | None) -> list[str]:
    """A column's names, each as it was first spelt. A blank goes with the row above."""
    if column is None:
        return [""] * len(sheet.rows)
    texts = sheet.column(column)
    label = next(filter(None, texts), "")
    spellings: dict[str, str] = {}
    labels = []
    for text in texts:
        label = text or label
        key = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        labels.append(spellings.setdefault(key, label))
    return labels


def _described(sheet: Sheet, layout: Layout) -> str:
    headings = [repr(sheet.heading(column)) for column in layout.values]
    values = ", ".join(headings) if len(headings) <= 6 else f"{len(headings)} columns"
    if len(headings) > 1:
        values += f" (one for each {'asset' if layout.of_assets else 'run'})"
    roles = "".join(f", {role} in {sheet.heading(i)!r}" for role, i in layout.roles.items())
    dates = sheet.heading(sheet.date_column)
    return f"{sheet.form} with dates in {dates!r}, values in {values}{roles}"
