"""Any log as one frame of entries: the run, the stamp, the asset, the amount, and the rest.

`stated` reads a log whose rows state a decision, a balance or a point of a curve. `fills.py` reads
orders into the same frame.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Sequence
from datetime import date, datetime, time
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from fsra.data.cells import plain, words_of
from fsra.data.hints import columns_option
from fsra.errors import InputError
from fsra.judging.columns import (
    BALANCES,
    CURVES,
    DECISIONS,
    SOLE,
    Layout,
    asset_among,
    is_percent,
    read_as,
)
from fsra.market import Floats

HOLD = math.inf  # stands for the word "hold" among positions, where it is no number
_WORDS: dict[str, dict[str, float]] = {
    "trades": {"buy": 1, "sell": -1, "hold": 0, "notrade": 0},
    "positions": {"long": 1, "flat": 0, "neutral": 0, "cash": 0, "short": -1}
    | {"buy": 1, "sell": -1, "hold": HOLD, "notrade": HOLD},
}
_FILLED = "(fully)?filled|fill|executed|completed?|done|closed|success(ful)?|ok|true|yes|"
_UNFILLED = (
    r"\w*(cancel|reject|expire|fail|pending|submit|insufficient)\w*"
    r"|open|new|accepted|created|margin|(un|not)filled|skipped|error|invalid|false|no"
)
_CASH = ("CASH", "$CASH", "USD", "USDT")  # as the ticker of a row


def stamps(moments: Sequence[datetime]) -> dict[str, Any]:
    """Times as the columns `stamp`, each in its own zone, `day`, and `moment` to sort by."""
    days, seconds = [at.date() for at in moments], [at.timestamp() for at in moments]
    return {"stamp": pd.Series(moments, dtype=object), "day": days, "moment": seconds}


def whose(layout: Layout, moments: Sequence[datetime], with_tickers: bool = True) -> dict[str, Any]:
    """The columns `row`, `asset`, `run` and `repeat` of each row of the sheet, and its `stamps`."""
    tickers = _labels(layout, "ticker", layout.ticker_column() if with_tickers else [])
    known = {text: asset_among(text, layout.assets) or text.upper() for text in {*tickers} - {SOLE}}
    found = stamps(moments)
    found |= {"row": np.arange(len(tickers)), "asset": [known.get(own, SOLE) for own in tickers]}
    for role in ("run", "repeat"):
        columns = layout.find(role)
        if role not in layout.sheet.named:
            columns = [i for i in columns if _names_runs(layout, i, found["day"])]
        if role not in layout.sheet.named and len(columns) > 1:
            columns = [i for i in columns if len(set(layout.sheet.labels(i))) > 1] or columns[:1]
        found[role] = _labels(layout, role, columns)
    return found


def _labels(layout: Layout, role: str, columns: list[int]) -> list[str]:
    """Each row's name from these columns, as it was first spelt."""
    parts = zip(*map(layout.sheet.labels, layout.take(role, columns)), strict=True)
    texts = [*map(", ".join, parts)] or [SOLE] * len(layout.sheet.rows)
    first: dict[str, str] = {}
    spellings = {
        text: first.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), text)
        for text in dict.fromkeys(texts)
    }
    return [spellings[text] for text in texts]


def _names_runs(layout: Layout, column: int, dates: list[date]) -> bool:
    """It does not if it holds amounts, or only what one account is called on each day."""
    names = set(labels := layout.sheet.labels(column))
    is_amount = column in layout.numeric and not all(map(str.isdecimal, names))
    if is_amount or column in layout.used.get("values", ()):
        return False
    days = sorted(set(zip(dates, labels, strict=True)))
    comes_back = len([*groupby(name for _, name in days)]) > len(names)
    is_sparse = layout.reading in ("trades", "fills")  # so that runs may never share a day
    is_one = len(names) == len(days) > 2 or (comes_back and not is_sparse)
    return len(days) > len(dict(days)) or not is_one


def several_runs(layout: Layout, column: int) -> InputError:
    """The error for a column that seems to name runs, under a heading that does not say so."""
    heading = layout.headings[column]
    return InputError(
        f"{layout.sheet.name} seems to hold several runs, told apart by {heading!r}. Judge each "
        f"with {columns_option(f'log: run={heading}')}. If all are one account's, delete it."
    )


def filled_rows(layout: Layout, open_is_filled: bool) -> list[int]:
    """The rows whose status, if they have one, says that they traded."""
    sheet = layout.sheet
    is_status = re.compile(f"{_FILLED}|{_UNFILLED}").fullmatch
    columns = [i for i in layout.find("status") if i not in layout.numeric]
    if not columns and "status" not in sheet.named:  # whatever its heading
        columns = layout.holding(lambda text: is_status(plain(text)))
        columns = [i for i in columns if re.search("(?i)cancel|reject", "".join(sheet.column(i)))]
    columns = layout.take("status", layout.one("status", columns))
    texts = sheet.column(columns[0]) if columns else [""] * len(sheet.rows)
    unfilled = set()
    for text in dict.fromkeys(texts):
        status = plain(text.rpartition(".")[2])  # as in OrderStatus.FILLED
        if re.fullmatch(_UNFILLED, status) and not (status == "open" and open_is_filled):
            unfilled.add(text)
        elif not is_status(status) and layout.reading != "positions":  # it may be about anything
            raise InputError(
                f"{sheet.places[texts.index(text)]}: the status {text!r} does not say how much was "
                "traded. Write filled or cancelled, or add a column filled_qty to a log of fills."
            )
    if not (rows := [row for row, text in enumerate(texts) if text not in unfilled]):
        raise InputError(f"{sheet.name} has no order that was filled, so there is none to judge.")
    return rows


def stated(layout: Layout) -> pd.DataFrame:
    """The entries of any log but one of fills: one for each row and each column of values."""
    reading = layout.reading
    if reading in DECISIONS and (exits := layout.exit_column()):
        raise InputError(
            f"{layout.sheet.name} has round trips, with their exits in {layout.quoted(exits)}. "
            f"With units and prices, judge them with {read_as('fills')}. Otherwise give each exit "
            "a row of its own."
        )
    across, names = layout.value_columns()
    amounts = np.column_stack([_values(layout, i) for i in layout.take("values", names)])
    is_wide = SOLE not in names.values()
    said = whose(layout, layout.sheet.moments, across == "run" and reading not in CURVES)
    rows = pd.DataFrame(said | _beside(layout, said))
    if reading in DECISIONS:
        rows = rows.iloc[filled_rows(layout, open_is_filled=reading == "positions")]
    _check_one_account(layout, rows, amounts := amounts[rows.row])
    if is_wide and across == "run" and (reading in BALANCES or layout.used["run"]):
        problem = f"could have its {reading} in each of {layout.quoted(names)}."
        hint = " An asset's column is headed by its ticker." * (reading in BALANCES)
        raise layout.refusal(problem + hint, "value=HEADING")
    found = rows.iloc[np.arange(len(rows)).repeat(len(names))].assign(amount=amounts.ravel())
    if is_wide:
        found[across] = [*names.values()] * len(rows)
    if layout.used["ticker"]:
        is_cash = found.asset.isin(set(_CASH) - set(layout.assets))
        found["cash"] = found.cash if layout.used.get("cash") else found.amount.where(is_cash)
        found["amount"] = found.amount.mask(is_cash | found.asset.eq("TOTAL"))
    if is_wide and across == "run" and reading in DECISIONS:  # a shorter run is blank at its ends
        known = found.assign(at=found.moment.where(found.amount.notna())).groupby(["run", "repeat"])
        first, last = map(known["at"].transform, ("min", "max"))
        return found[~((found.moment < first) | (found.moment > last))]
    return found


def _beside(layout: Layout, said: dict[str, Any]) -> dict[str, Floats]:
    """What else each row says of its account. A `number` orders the rows of one moment."""
    reading, values, found = layout.reading, layout.used["values"], {}
    if reading in DECISIONS:
        for role in ("fee_rate", "starting_share"):
            for column in layout.take(role, layout.one(role, layout.find(role))):
                found[role] = _numbers(layout, column)
        if fees := [np.abs(layout.spare(i)) for i in layout.fee_columns()]:
            found["fee"] = np.where(sum(fees), sum(fees), np.nan)
    if reading == "trades":  # one with a time of day is an order of its own
        found["number"] = np.where([at.time() != time() for at in said["stamp"]], said["row"], 0)
    if reading in BALANCES:
        found = {role: layout.amounts(role) for role in ("cash", "margin")}
        found["number"] = layout.total([i for i in layout.find("order") if i in layout.numeric][:1])
    if reading not in CURVES:
        totals = layout.find("worth")
        is_clear = len(totals) == 1 and totals[0] not in values
        found["worth"] = layout.total(layout.take("worth", totals if is_clear else []))
    if reading == "holdings":
        if len(values) == 1 and len(set(said["asset"])) == 1:
            found["price"] = layout.total(layout.headed("price|last|close", numbers=True)[:1])
        for column in layout.headed("(market|mkt)(value|val)", numbers=True)[:1]:
            found["money"] = np.divide(layout.sheet.spare_numbers(column), len(values))
    if reading == "equity" or reading in BALANCES:
        columns = layout.take("deposit", layout.find("deposit"))
        is_out = re.compile("(?!.*deposit).*(withdraw|outflow)").match
        out = [i for i in columns if is_out(plain(layout.sheet.heading(i)))]
        found["deposit"] = layout.total(layout.one("deposit", [i for i in columns if i not in out]))
        if out:
            taken = np.abs(layout.total(layout.one("deposit", out)))
            found["deposit"] = np.nan_to_num(found["deposit"]) - np.nan_to_num(taken)
    return found


def _check_one_account(layout: Layout, rows: pd.DataFrame, amounts: Floats) -> None:
    """Refuse a column that tells apart the rows of each day, and is not known to name runs."""
    days = [rows[key].to_numpy() for key in ("run", "repeat", "asset", "day")]
    if "run" in layout.sheet.named or len(set(zip(*days, strict=True))) == len(rows):
        return
    rows = rows.assign(said=[own.tobytes() for own in amounts])[~np.isnan(amounts).all(axis=1)]
    # A row may describe the order that led to it.
    orders = () if layout.reading in CURVES else ("side", "size", "order", "ticker")
    others = [i for i in layout.unused("status", *orders) if i not in layout.ticker_column()]
    for when in ("moment", "day"):
        keys = ["run", "repeat", "asset", when]
        sizes = rows.value_counts(keys)
        clashes = len(rows.value_counts([*keys, "said"])) - len(sizes)
        for column in others if clashes > 1 else ():
            labels = np.array(layout.sheet.labels(column))
            told = len(rows.assign(label=labels[rows.row]).value_counts([*keys, "label"]))
            most = sizes.max() if column in layout.numeric else len(rows) / 2
            if len(set(labels)) <= most and told >= len(sizes) + 0.9 * clashes:
                raise several_runs(layout, column)


def _numbers(layout: Layout, column: int) -> Floats:
    """A column's numbers, with words and percentages as fractions, and NaN for a blank."""
    sheet, reading, heading = layout.sheet, layout.reading, layout.sheet.heading(column)
    if reading not in (*DECISIONS, "returns"):
        return layout.total([column])
    words = _WORDS.get(reading, {})
    cells: list[Any] = sheet.values(column)
    texts = {cell: words.get(plain(cell), np.nan) for cell in set(cells) if isinstance(cell, str)}
    found: Floats = np.array([texts.get(cell, np.nan) for cell in cells], np.float64)
    rows = np.flatnonzero(np.isnan(found)).tolist()
    try:
        found[rows] = sheet.only(rows).amounts(column)
    except InputError as error:
        known = f" The words of {reading} are {', '.join(words)}." * bool(words)
        raise InputError(f"{error}{known}") from None
    marked = {text for text in texts if "%" in text}
    found[[row for row in rows if is_percent(heading) or cells[row] in marked]] /= 100
    # Programs write fractions under "pct_change" and "position_pct" as often as percentages.
    sizes = np.abs(found[np.isfinite(found) & (found != 0)])
    if is_percent(heading) and sizes.size and not marked and "%" not in heading:
        is_small = len(layout.used["values"]) == 1 and sizes.max() <= 0.01
        if np.median(sizes) < 0.0005 if reading == "returns" else is_small:
            raise InputError(
                f"{sheet.name}: {heading!r} speaks of percent, but its numbers are as small as "
                "fractions. If 0.01 means 1%, take that word out of the heading. If it means "
                "0.01%, put % in the heading."
            )
    return found / 1e4 if {"bp", "bps"} & {*words_of(heading)} else found


def _values(layout: Layout, column: int) -> Floats:
    """The numbers of a column of values, with any size or side that stands beside it."""
    sheet, reading = layout.sheet, layout.reading
    if reading == "equity" and "value" not in sheet.named and (parts := layout.named("worth")):
        return layout.total(layout.take("values", parts))
    values = _numbers(layout, column)
    if reading in CURVES or len(layout.used["values"]) > 1:
        return values
    if reading in DECISIONS:
        is_sign = reading == "trades" and column in layout.find("side") and not any(values % 1 > 0)
        if is_sign or column not in layout.numeric or "size" in sheet.named:
            is_sized = (values != 0) & (values != HOLD)
            return values * np.where(is_sized, _sizes(layout, column, values), 1)
        if column in layout.headed("unit|share|quantity|qty|size|amount"):
            _check_share(layout, column, "value")
    for side in (i for i in layout.find("side") if i != column and i not in layout.numeric):
        negative = "sell" if reading == "trades" else "short"
        if any(flipped := [plain(text) == negative for text in sheet.column(side)]):
            layout.take("side", [side])
            values = np.where(flipped, -np.abs(values), values)
    return values


def _sizes(layout: Layout, column: int, sides: Floats) -> Floats | float:
    """The share of the account that goes with each word or sign. A bare BUY spends everything."""
    sizes = [i for i in layout.find("size") if i != column]
    for size in sizes:
        _check_share(layout, size, "size")
    if sizes or layout.reading != "trades" or "size" in layout.sheet.named:
        shares = [_numbers(layout, i) for i in layout.take("size", layout.one("size", sizes))]
        return np.abs(np.prod(shares, axis=0))
    for other in (i for i in layout.numeric if i != column):
        may_be = layout.is_unknown(other) or other in layout.headed("usdt?")
        if may_be and ((layout.spare(other) != 0) == (np.abs(sides) > 0)).all():
            raise layout.refusal(
                f"may have the size of each trade in {layout.quoted([other])}. If that is in "
                f"units, judge the log with {read_as('fills')}. If it is a share of the account, "
                "name it as the size, and if it is no size, name that as none.",
                "size=HEADING",
            )
    return 1.0


def _check_share(layout: Layout, column: int, role: str) -> None:
    """An order of 0.16 units is not one of 16% of the cash."""
    heading = layout.sheet.heading(column)
    units = "unit|share|quantity|qty|contract|lot|amount|notional|value"
    units += "|size$" * bool(layout.find("price"))
    if re.search(units, plain(heading)) and not is_percent(heading) and not layout.named(role):
        raise InputError(
            f"{layout.sheet.name}: {heading!r} is in units or money, and {layout.reading} are "
            f"shares of the account. Judge orders in units with {read_as('fills')}. If it does "
            "hold shares of the account, head it 'fraction'."
        )
