"""A log's rows as each run's lines: what was decided, held or owned at each moment."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fsra.data.hints import NO_HINTS, Hints
from fsra.data.sniff.headings import NO_COLUMNS, columns_option, plain, words_of
from fsra.data.sniff.sheet import Sheet, read_sheet
from fsra.data.sniff.sources import Source
from fsra.errors import InputError, option
from fsra.judging.columns import BOOKS, CURVES, DECISIONS, SOLE, Layout, asset_among, is_percent
from fsra.market import Floats

HOLD = math.inf  # stands for the word "hold" among positions, where it is no number
_WORDS: Mapping[str, Mapping[str, float]] = {
    "trades": {"buy": 1, "sell": -1, "hold": 0, "notrade": 0},
    "positions": {
        **{"long": 1, "flat": 0, "neutral": 0, "cash": 0, "short": -1},
        **{"buy": 1, "sell": -1, "hold": HOLD, "notrade": HOLD},
    },
}
_CASH = ("CASH", "$CASH", "USD", "USDT")  # as the ticker of a row
_FILLED = re.compile(
    r"(fully)?filled|fill|executed|completed?|done|closed|success(ful)?|ok|true|yes|"
)
_UNFILLED = re.compile(
    r"\w*(cancel|reject|expire|fail|pending|submit|insufficient)\w*"
    r"|new|accepted|created|margin|(un|not)filled|skipped|error|invalid|false|no"
)
_IN_UNITS = re.compile(r"unit|share|quantity|qty|contract|lot|amount|notional|value")


class Line(NamedTuple):
    """What a log says of one run at one moment. NaN is what it does not say."""

    at: datetime  # midnight stands for a date with no time
    values: Mapping[str, float]  # by asset, without the blanks. Those of a fill are units bought.
    row: int = 0
    cash: float = math.nan
    worth: float = math.nan
    deposit: float = math.nan
    margin: float = math.nan
    price: float = math.nan  # of a fill, like the fee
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


def log_sheet(source: Source, hints: Hints = NO_HINTS, with_columns: bool = True) -> Sheet:
    """A log's table. The hints on dates and numbers serve it as they serve the prices."""
    columns = hints.columns_of("log") if with_columns else NO_COLUMNS
    return read_sheet(source, Hints(**vars(hints) | {"sheet": None}), columns, "log: ", is_log=True)


def labels_in(sheet: Sheet, columns: Sequence[int]) -> list[str]:
    """Each row's name from these columns, as it was first spelt."""
    if not columns:
        return [""] * len(sheet.rows)
    texts = [", ".join(parts) for parts in zip(*map(sheet.labels, columns), strict=True)]
    first: dict[str, str] = {}
    spellings = {
        text: first.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), text)
        for text in dict.fromkeys(texts)
    }
    return [spellings[text] for text in texts]


def tickers_in(layout: Layout) -> list[str]:
    """Each row's asset, written as in the prices where it matches."""
    texts = labels_in(layout.sheet, layout.take("ticker", layout.ticker_column()))
    known = {text: asset_among(text, layout.assets) or text.upper() for text in set(texts) - {SOLE}}
    return [known.get(text, SOLE) for text in texts]


def runs_in(layout: Layout, rows: Iterable[int]) -> dict[tuple[str, int], list[int]]:
    """The rows of each run, by its name and the number of its repeat. No name is empty text."""
    sheet = layout.sheet

    def names_runs(column: int) -> bool:
        """It does not if it holds amounts, or gives each day a name of its own."""
        texts = sheet.labels(column)
        is_amount = sheet.has_numbers(column) and not all(map(str.isdecimal, set(texts)))
        is_unique = len(set(texts)) >= len(set(sheet.moments)) > max(2, len(texts) / 2)
        return not (is_amount or is_unique or column in layout.used.get("values", ()))

    found = {}
    for role in ("run", "repeat"):
        columns = layout.find(role)
        if role not in sheet.named:
            columns = [*filter(names_runs, columns)]
            columns = [i for i in columns if len(set(sheet.labels(i))) > 1] or columns[:1]
        found[role] = labels_in(sheet, layout.take(role, columns))
    repeats: dict[str, dict[str, int]] = defaultdict(dict)
    runs = defaultdict(list)
    for row in rows:
        own = repeats[name := found["run"][row]]
        runs[name, own.setdefault(found["repeat"][row], len(own))].append(row)
    return runs


def file_title(sheet: Sheet) -> str:
    """The name of a run that its log does not name."""
    return "Strategy" if sheet.form == "DataFrame" else Path(sheet.name.split(", sheet ")[0]).stem


def filled_rows(layout: Layout, open_is_filled: bool = False) -> list[int]:
    """The rows whose status, if they have one, says that they traded."""
    sheet = layout.sheet
    columns = [i for i in layout.find("status") if not sheet.has_numbers(i)]
    if not columns and "status" not in sheet.named:  # whatever its heading
        columns = layout.holding(
            lambda text: any(own.fullmatch(plain(text)) for own in (_FILLED, _UNFILLED))
        )
        columns = [
            i for i in columns if re.search("cancel|reject", "".join(sheet.column(i)).lower())
        ]
    columns = layout.take("status", layout.one("status", columns))
    rows = []
    for row, text in enumerate(sheet.column(columns[0]) if columns else [""] * len(sheet.rows)):
        status = plain(text.rpartition(".")[2])  # as in OrderStatus.FILLED
        if _FILLED.fullmatch(status) or (status == "open" and open_is_filled):
            rows.append(row)
        elif status != "open" and not _UNFILLED.fullmatch(status):
            if layout.reading == "positions":  # whose status may be about anything
                rows.append(row)
                continue
            raise InputError(
                f"{sheet.places[row]}: the status {text!r} does not say how much was traded. Write "
                "filled or cancelled, or add a column filled_qty to a log of fills."
            )
    if not rows:
        raise InputError(f"{sheet.name} has no order that was filled, so there is none to judge.")
    return rows


def _numbers(sheet: Sheet, column: int, reading: str) -> Floats:
    """A column's numbers, with words and percentages as fractions, and NaN for a blank."""
    words = _WORDS.get(reading, {})
    texts = sheet.values(column)
    spoken: dict[object, str] = {cell: plain(cell) for cell in set(texts) if isinstance(cell, str)}
    spoken = {cell: word for cell, word in spoken.items() if word in _WORDS["positions"]}
    found = np.array([words.get(spoken.get(cell, ""), np.nan) for cell in texts], float)
    if strangers := [
        row for row, cell in enumerate(texts) if cell in spoken and np.isnan(found[row])
    ]:
        raise InputError(
            f"{sheet.places[strangers[0]]}: {texts[strangers[0]]!r} has no meaning in a log of "
            f"{reading}. Read it as another kind of log, or correct it."
        )
    rows = [row for row, cell in enumerate(texts) if cell not in spoken]
    try:
        found[rows] = sheet.only(rows).amounts(column)
    except InputError as error:
        known = f" The known words are {', '.join(words)}." if words and spoken else ""
        raise InputError(f"{error}{known}") from None
    if words or reading == "returns":
        in_percent = is_percent(sheet.heading(column))
        found[[row for row in rows if in_percent or "%" in str(texts[row])]] /= 100
    return found


def _values(layout: Layout, column: int) -> Floats:
    """The numbers of a column of values, with any size or side that stands beside it."""
    sheet, reading = layout.sheet, layout.reading
    if reading == "equity" and "value" not in sheet.named and (parts := layout.named("worth")):
        return layout.total(layout.take("values", parts))
    values = _numbers(sheet, column, reading)
    if reading in CURVES or len(layout.used["values"]) > 1:
        return values
    if reading in DECISIONS and (not sheet.has_numbers(column) or "size" in sheet.named):
        sizes = layout.numeric(i for i in layout.find("size") if i != column)
        _check_shares(layout, sizes, "size")
        for size in layout.take("size", layout.one("size", sizes)):
            is_sized = (values != 0) & (values != HOLD)
            values[is_sized] *= np.abs(_numbers(sheet, size, reading))[is_sized]
        return values
    if reading in DECISIONS:
        sizes = layout.headed("unit|share|quantity|qty|size|amount")
        _check_shares(layout, [column] if column in sizes else [], "value")
    for side in (i for i in layout.find("side") if i != column and not sheet.has_numbers(i)):
        negative = "sell" if reading == "trades" else "short"
        if (flipped := np.array([plain(text) == negative for text in sheet.column(side)])).any():
            layout.take("side", [side])
            values = np.where(flipped, -np.abs(values), values)
    return values


def _check_shares(layout: Layout, sizes: Sequence[int], role: str) -> None:
    """An order of 0.16 units is not one of 16% of the cash."""
    for column in () if role in layout.sheet.named else sizes:
        heading = layout.sheet.heading(column)
        is_priced = plain(heading).endswith("size") and layout.find("price")
        if not is_percent(heading) and (_IN_UNITS.search(plain(heading)) or is_priced):
            raise InputError(
                f"{layout.sheet.name}: {heading!r} is in units or money, and {layout.reading} are "
                f"shares of the account. Judge orders in units with {_as_fills()}, where N is the "
                "money at the start. If it does hold shares of the account, head it 'fraction'."
            )


def _as_fills() -> str:
    return option("reading", "fills", flag="--as fills --capital N")


def _check_orders(layout: Layout, fee_is_given: bool) -> dict[str, float]:
    """Refuse what decisions would have to ignore, and give the terms that their log states."""
    sheet = layout.sheet
    if exits := layout.exit_column():
        raise InputError(
            f"{sheet.name} has round trips, with their exits in {layout.quoted(exits)}. With units "
            f"and prices, judge them with {_as_fills()}. Otherwise give each exit a row of its own."
        )
    stated = {}
    for role in ("fee_rate", "starting_share"):
        numbers = layout.amounts(role)
        if len(known := set(numbers[~np.isnan(numbers)])) == 1:
            stated[role] = float(known.pop())
    fees = [i for i in layout.fee_columns() if np.nan_to_num(sheet.spare_numbers(i)).any()]
    if fees and not fee_is_given and "fee_rate" not in stated:
        raise InputError(
            f"{sheet.name} has fees in {layout.quoted(fees)}, and {layout.reading} do not say how "
            f"large the account is. Give the fee as a share of each trade with {option('fee')}."
        )
    return stated


def read_logs(layout: Layout, fee_is_given: bool = False) -> list[Log]:
    """Read any log but one of fills.

    Args:
        layout: Its columns. Each is read as a whole, so all runs agree on its dates and numbers.
        fee_is_given: Whether the user has stated a fee, in place of any that the log has.

    Returns:
        A log for each run.
    """
    sheet, reading = layout.sheet, layout.reading
    stated = _check_orders(layout, fee_is_given) if reading in DECISIONS else {}
    columns, of_assets = layout.values()
    layout.take("values", columns)
    values = {label: _values(layout, column).tolist() for column, label in columns.items()}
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
    known = [i for own in layout.used.values() for i in own] + layout.find("status")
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
            most = busiest if sheet.has_numbers(column) else len(owners) / 2
            if len(set(labels)) <= most and count(stamps, labels) >= moments + 0.9 * clashes:
                raise several_runs(sheet, column)


def several_runs(sheet: Sheet, column: int) -> InputError:
    """The error for a column that seems to name runs, under a heading that does not say so."""
    heading = sheet.heading(column)
    return InputError(
        f"{sheet.name} seems to hold several runs, told apart by {heading!r}. Judge each with "
        f"{columns_option(f'log: run={heading}')}. If all are one account's, delete that column."
    )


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
        if reading not in CURVES:
            totals = layout.numeric(layout.find("worth"))
            is_clear = len(totals) == 1 and totals[0] not in layout.used["values"]
            said["worth"] = layout.total(layout.take("worth", totals if is_clear else []))
        if reading == "equity" or reading in BOOKS:
            said["deposit"] = _deposits(layout)
        self._said = {role: own.tolist() for role, own in said.items() if not np.isnan(own).all()}
        numbered = layout.numeric(layout.find("order")) if reading in BOOKS else []
        self._numbers = np.nan_to_num(layout.total(numbered[:1])).tolist()

    def of(self, rows: Sequence[int], values: Mapping[str, Sequence[float]]) -> list[Line]:
        """The lines of these rows, given each asset's column of values."""
        moments, numbers = self._sheet.moments, self._numbers
        rows = sorted(rows, key=lambda row: (moments[row], numbers[row]))
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for row in rows:
            # A day's rows are one portfolio, even if its assets are stamped seconds apart.
            key: Hashable = moments[row].date() if self._is_long else (moments[row], numbers[row])
            if self._reading == "trades" and moments[row].time() != time():
                key = row  # each is an order of its own
            groups[key].append(row)
        ordered = list(groups.values())
        if self._reading in BOOKS and self._is_opening(ordered[0], values):
            ordered[:1] = [ordered[0][:1], ordered[0][1:]]
        return [self._line(own, values) for own in ordered]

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
        sheet, keep = self._sheet, self._sheet.hints.keep
        is_later = (sheet.moments[row], self._numbers[row]) > (
            sheet.moments[other],
            self._numbers[other],
        )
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


def _deposits(layout: Layout) -> Floats:
    """The money paid in, less that taken out."""
    columns = layout.take("deposit", layout.numeric(layout.find("deposit")))
    headings = {i: " ".join(words_of(layout.sheet.heading(i))) for i in columns}
    out = [i for i in columns if re.search("withdraw|outflow", headings[i])]
    out = [i for i in out if "deposit" not in headings[i]]
    paid_in = layout.total(layout.one("deposit", [i for i in columns if i not in out]))
    if not out:
        return paid_in
    return np.nan_to_num(paid_in) - np.abs(np.nan_to_num(layout.total(layout.one("deposit", out))))
