"""What each row of a log says: whose it is, of which asset, whether it traded, and how much."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from fsra.data.sniff.headings import columns_option, plain, words_of
from fsra.data.sniff.sheet import Sheet
from fsra.errors import InputError, option
from fsra.judging.columns import CURVES, DECISIONS, SOLE, Layout, asset_among, is_percent, read_as
from fsra.market import Floats

HOLD = math.inf  # stands for the word "hold" among positions, where it is no number
_WORDS: Mapping[str, Mapping[str, float]] = {
    "trades": {"buy": 1, "sell": -1, "hold": 0, "notrade": 0},
    "positions": {
        **{"long": 1, "flat": 0, "neutral": 0, "cash": 0, "short": -1},
        **{"buy": 1, "sell": -1, "hold": HOLD, "notrade": HOLD},
    },
}
_FILLED = re.compile(
    r"(fully)?filled|fill|executed|completed?|done|closed|success(ful)?|ok|true|yes|"
)
_UNFILLED = re.compile(
    r"\w*(cancel|reject|expire|fail|pending|submit|insufficient)\w*"
    r"|new|accepted|created|margin|(un|not)filled|skipped|error|invalid|false|no"
)
_IN_UNITS = re.compile(r"unit|share|quantity|qty|contract|lot|amount|notional|value")


def _labels(sheet: Sheet, columns: Sequence[int]) -> list[str]:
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
    texts = _labels(layout.sheet, layout.take("ticker", layout.ticker_column()))
    known = {text: asset_among(text, layout.assets) or text.upper() for text in set(texts) - {SOLE}}
    return [known.get(text, SOLE) for text in texts]


def runs_in(layout: Layout, rows: Iterable[int]) -> dict[tuple[str, int], list[int]]:
    """The rows of each run, by its name and the number of its repeat. No name is empty text."""
    sheet = layout.sheet

    def names_runs(column: int) -> bool:
        """It does not if it holds amounts, or only what one account is called on each day."""
        texts = sheet.labels(column)
        names = set(texts)
        is_amount = layout.has_numbers(column) and not all(map(str.isdecimal, names))
        if is_amount or column in layout.used.get("values", ()):
            return False
        days = sorted(set(zip((at.date() for at in sheet.moments), texts, strict=True)))
        if len(days) > len(dict(days)):
            return True
        comes_back = len([*groupby(name for _, name in days)]) > len(names)
        is_sparse = layout.reading in ("trades", "fills")  # so that runs may never share a day
        return not (len(names) == len(days) > 2 or (comes_back and not is_sparse))

    found = {}
    for role in ("run", "repeat"):
        columns = layout.find(role)
        if role not in sheet.named:
            columns = [*filter(names_runs, columns)]
            columns = [i for i in columns if len(set(sheet.labels(i))) > 1] or columns[:1]
        found[role] = _labels(sheet, layout.take(role, columns))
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
    columns = [i for i in layout.find("status") if not layout.has_numbers(i)]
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
    return found / 1e4 if {"bp", "bps"} & {*words_of(sheet.heading(column))} else found


def _check_percent(sheet: Sheet, column: int, fractions: Floats, reading: str) -> None:
    """Programs write fractions under "pct_change" and "position_pct" as often as percentages."""
    heading = sheet.heading(column)
    sizes = np.abs(fractions[np.isfinite(fractions) & (fractions != 0)])
    if (
        not is_percent(heading)
        or not sizes.size
        or "%" in "".join([heading, *sheet.column(column)])
    ):
        return
    if np.median(sizes) < 0.0005 if reading == "returns" else sizes.max() <= 0.01:
        raise InputError(
            f"{sheet.name}: {heading!r} speaks of percent, but its numbers are as small as "
            "fractions. If 0.01 means 1%, take that word out of the heading. If it means 0.01%, "
            "put % in the heading."
        )


def values_in(layout: Layout, column: int) -> Floats:
    """The numbers of a column of values, with any size or side that stands beside it."""
    sheet, reading = layout.sheet, layout.reading
    if reading == "equity" and "value" not in sheet.named and (parts := layout.named("worth")):
        return layout.total(layout.take("values", parts))
    values = _numbers(sheet, column, reading)
    if reading == "returns" or (reading in DECISIONS and len(layout.used["values"]) == 1):
        _check_percent(sheet, column, values, reading)
    if reading in CURVES or len(layout.used["values"]) > 1:
        return values
    is_a_sign = reading == "trades" and column in layout.find("side") and not (values % 1 > 0).any()
    if reading in DECISIONS and (
        is_a_sign or not layout.has_numbers(column) or "size" in sheet.named
    ):
        sizes = layout.numeric(i for i in layout.find("size") if i != column)
        _check_shares(layout, sizes, "size")
        if reading == "trades" and not sizes and "size" not in sheet.named:
            _check_unsized(layout, column, values)
        for size in layout.take("size", layout.one("size", sizes)):
            is_sized = (values != 0) & (values != HOLD)
            shares = np.abs(_numbers(sheet, size, reading))
            _check_percent(sheet, size, shares, reading)
            values[is_sized] *= shares[is_sized]
        return values
    if reading in DECISIONS:
        sizes = layout.headed("unit|share|quantity|qty|size|amount")
        _check_shares(layout, [column] if column in sizes else [], "value")
    for side in (i for i in layout.find("side") if i != column and not layout.has_numbers(i)):
        negative = "sell" if reading == "trades" else "short"
        if (flipped := np.array([plain(text) == negative for text in sheet.column(side)])).any():
            layout.take("side", [side])
            values = np.where(flipped, -np.abs(values), values)
    return values


def _check_unsized(layout: Layout, column: int, trades: Floats) -> None:
    """A bare BUY spends everything. So a number that comes only with trades must be explained."""
    for other in layout.numeric(i for i in layout.filled if i != column):
        is_given = np.nan_to_num(layout.sheet.spare_numbers(other)) != 0
        may_be = layout.is_unknown(other) or other in layout.headed("usdt?")
        if may_be and (is_given == (np.abs(trades) > 0)).all():
            problem = (
                f"{layout.sheet.name}: {layout.quoted([other])} may be the size of each trade. If "
                f"it is in units, judge the log with {read_as('fills')}. If it is a share of the "
                "account, name it as the size, and if it is no size, name that as none."
            )
            raise layout.refusal(problem, "size=HEADING")


def _check_shares(layout: Layout, sizes: Sequence[int], role: str) -> None:
    """An order of 0.16 units is not one of 16% of the cash."""
    for column in () if role in layout.sheet.named else sizes:
        heading = layout.sheet.heading(column)
        is_priced = plain(heading).endswith("size") and layout.find("price")
        if not is_percent(heading) and (_IN_UNITS.search(plain(heading)) or is_priced):
            raise InputError(
                f"{layout.sheet.name}: {heading!r} is in units or money, and {layout.reading} are "
                f"shares of the account. Judge orders in units with {read_as('fills')}. If it "
                "does hold shares of the account, head it 'fraction'."
            )


def stated_terms(layout: Layout, fee_is_given: bool) -> dict[str, float]:
    """The terms that a log of decisions states. What they would have to ignore is refused."""
    sheet = layout.sheet
    if exits := layout.exit_column():
        raise InputError(
            f"{sheet.name} has round trips, with their exits in {layout.quoted(exits)}. With units "
            f"and prices, judge them with {read_as('fills')}. Otherwise give each exit a row of "
            "its own."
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


def several_runs(sheet: Sheet, column: int) -> InputError:
    """The error for a column that seems to name runs, under a heading that does not say so."""
    heading = sheet.heading(column)
    return InputError(
        f"{sheet.name} seems to hold several runs, told apart by {heading!r}. Judge each with "
        f"{columns_option(f'log: run={heading}')}. If all are one account's, delete that column."
    )


def deposits_in(layout: Layout) -> Floats:
    """The money paid in, less that taken out."""
    columns = layout.take("deposit", layout.numeric(layout.find("deposit")))
    headings = {i: " ".join(words_of(layout.sheet.heading(i))) for i in columns}
    out = [i for i in columns if re.search("withdraw|outflow", headings[i])]
    out = [i for i in out if "deposit" not in headings[i]]
    paid_in = layout.total(layout.one("deposit", [i for i in columns if i not in out]))
    if not out:
        return paid_in
    return np.nan_to_num(paid_in) - np.abs(np.nan_to_num(layout.total(layout.one("deposit", out))))
