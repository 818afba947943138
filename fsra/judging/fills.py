"""Orders and round trips in units, as entries that each buy or sell at a price and for a fee."""

from __future__ import annotations

import math
import re
from datetime import datetime

import numpy as np
import pandas as pd

from fsra.data import cells
from fsra.data.cells import plain, words_of
from fsra.data.sheet import Sheet
from fsra.errors import InputError, option
from fsra.judging.columns import WHEN, Layout, asset_among, is_percent
from fsra.judging.entries import filled_rows, several_runs, stamps, whose
from fsra.market import Floats

_UNITS = "(qty|quantity|size|unit|share|amount)"
_FILLED = f"(filled|fill|executed|exec|cum){_UNITS}|{_UNITS}(filled|executed)|filled|executed"
_SIZES = (
    _FILLED,
    "(order|trade)?(qty|quantity|unit|share|size)|成交数量",
    "amount|volume|vol|contract",
)
_PRICES = (
    "(avg|average)?(fill|filled|exec|executed|execution)(avg)?(price|px)|(avg|average)(price|px)?",
    "(trade|t|unit)?(price|px)|成交(价格|均价)",
    "rate|fill",
)
_ENTRY_PRICE = "(avg)?(entry|open|buy)(price|rate|px)|entry|pricein"
_EXIT_PRICE = "(avg)?(exit|close|sell)(price|rate|px)|exit|priceout"
_MONEY = (
    "(net|gross|total|trade|txn|order)?(amount|notional|proceed|dollar|cost|value)|total|netcash"
)
_PROFIT = "(net|gross|reali[sz]ed)?(pnl|pl|profit|profitloss)(abs|net|comm)?"
_BUYS = {"buy", "bought", "bot", "b", "cover", "purchase", "买入", "買入"}
_SELLS = {"sell", "sold", "sld", "s", "sale", "卖出", "賣出"}
_FLAGS = {"isshort|short": -1, "isbuy(er)?|buyer": 1}  # the side of a row in which it is true
_CURRENCY = "(B|FD)?USD[TC]?|EUR|GBP|JPY|CNY|CAD|AUD|CHF|HKD|INR|KRW|"
_DEAREST = 0.05  # of a trade's value: a larger difference is no fee


def without_coins(sheet: Sheet) -> Sheet:
    """The sheet with amounts such as 0.5BTC as numbers. A fee's coin gets a column of its own."""
    for column, heading in enumerate(map(plain, sheet.header)):
        if re.fullmatch("executed|filled|amount|(trading)?total|fee", heading):
            parts = pd.Series(sheet.column(column)).str.extract(r"^([\d.,]+) ?([A-Z]{2,})$")
            if parts[0].notna().all():
                sheet = sheet.with_column(column, sheet.heading(column), parts[0].tolist())
                if heading == "fee":
                    sheet = sheet.with_column(sheet.width, "Fee Coin", parts[1].tolist())
    return sheet


def orders(layout: Layout, fee_is_given: bool) -> pd.DataFrame:
    """An entry for each purchase or sale that was filled. A round trip gives two.

    Args:
        layout: Of a sheet `without_coins`. It is left with the rows that traded.
        fee_is_given: Whether the user has stated a fee, in place of a rate that the log has.
    """
    exits = layout.take("exit", layout.exit_column())
    layout.sheet = layout.sheet.only(_traded_rows(layout, bool(exits)))
    sizes = layout.amounts("size", *_SIZES)
    units = _sides(layout, sizes) * np.abs(np.nan_to_num(sizes))
    multipliers = layout.amounts("multiplier", "(contract)?multiplier")
    units *= np.where(multipliers > 0, multipliers, 1)
    prices = layout.amounts("price", *[_ENTRY_PRICE] * len(exits), *_PRICES)
    fees, exit_fees = _fees(layout, fee_is_given)
    entered, left = _times(layout)
    said = whose(layout, entered)
    expected = -units * prices
    if exits:
        exit_prices = layout.amounts("exitprice", _EXIT_PRICE)
        expected = np.where(np.isin(said["row"], [*left]), units * (exit_prices - prices), np.nan)
    else:
        said["cash"] = layout.amounts("cash")
    in_kind = fees * _is_in_kind(layout, said["asset"])
    fees = np.where(in_kind, in_kind * prices, fees)
    if _is_priced(layout):
        implied = _implied_fees(layout, expected, np.abs(units * prices))
        if implied.sum() > 1.05 * abs((fees + exit_fees).sum()):  # its money knows of more costs
            fees = np.where(np.isnan(expected), fees, implied - exit_fees)
    if not (units := units - in_kind).any():
        raise InputError(f"{layout.sheet.name} has no order that traded any units.")
    # Orders of one moment follow the file, which may have the newest first.
    numbers = said["row"] * (2 if np.sign(np.diff(said["moment"])).sum() >= 0 else -2)
    rows = pd.DataFrame(said | {"amount": units, "price": prices, "fee": fees, "number": numbers})
    if exits:
        closed = rows.iloc[own := [*left]].reset_index(drop=True).assign(**stamps([*left.values()]))
        ends = {"price": exit_prices[own], "fee": exit_fees[own], "number": numbers[own] + 1}
        rows = pd.concat([rows, closed.assign(amount=-units[own], **ends)] if own else [rows])
    else:
        _check_one_account(layout, rows[units != 0])
    return rows[rows.amount != 0]


def _traded_rows(layout: Layout, has_exits: bool) -> list[int]:
    """A filled quantity says more than a status: a cancelled order may have filled in part."""
    sheet = layout.sheet
    sizes = [] if "size" in sheet.named else layout.headed(_FILLED, numbers=True)
    rows: list[int] = np.flatnonzero(np.nan_to_num(layout.total(sizes[:1]))).tolist()
    if (numbers := layout.find("order")) and (status := layout.find("status")):
        names, states = sheet.column(numbers[0]), sheet.column(status[0])
        first: dict[str, str] = {}
        for row in (n for n in rows if first.setdefault(names[n], states[n]) != states[n]):
            raise InputError(
                f"{sheet.places[row]}: the order {names[row]} appears again with another status, "
                "so its quantities may overlap. Keep one row for each order or fill."
            )
    return rows or filled_rows(layout, open_is_filled=has_exits)


def _side(text: str) -> float | None:
    """1 to buy, -1 to sell, 0 to do nothing, and None for words that say none of these."""
    words = set(words_of(text))
    buys, sells = bool(words & _BUYS), bool(words & _SELLS)
    if buys or sells:
        return None if buys and sells else 1 if buys else -1
    if len(direction := words & {"long", "short"}) == 1:
        return (1 if "long" in direction else -1) * (-1 if words & {"close", "exit"} else 1)
    return 0 if plain(text) in ("hold", "none", "notrade", "noaction") else None


def _sides(layout: Layout, sizes: Floats) -> Floats:
    """Each row's `_side`: by its words, by a column of signs or flags, or by its size's sign."""
    sheet = layout.sheet
    if not layout.used["size"]:
        raise layout.refusal("has no clear column of units.", "size=HEADING")
    columns = [i for i in layout.find("side") if plain(sheet.heading(i)) != "signal"]
    worded = [i for i in columns if any(map(_side, set(sheet.column(i))))]
    if not worded and "side" not in sheet.named:  # whatever its heading
        short = layout.holding(lambda text: len(text) < 20 and _side(text) is not None)
        worded = [i for i in short if i not in layout.ticker_column()]
        worded = [i for i in worded if any(map(_side, sheet.column(i)))]
    flags = [(i, side) for pattern, side in _FLAGS.items() for i in layout.headed(pattern)]
    sides = np.sign(np.nan_to_num(sizes, nan=1))
    if worded:
        opens = [i for i in columns if {"open", "entry"} & {*map(plain, sheet.column(i))}]
        texts = map(sheet.column, layout.take("side", dict.fromkeys(worded + opens)))
        sides = np.array([_side(" ".join(row)) for row in zip(*texts, strict=True)], float)
    elif signs := [i for i in columns if set(sheet.column(i)) <= {"1", "-1"}]:
        sides = layout.total(layout.take("side", signs[:1]))
    elif flags:
        (column,), side = layout.take("side", flags[0][:1]), flags[0][1]
        sides = np.where([t.lower() in ("true", "1") for t in sheet.column(column)], side, -side)
    elif not (layout.used["exit"] or (sizes < 0).any() or "side" in sheet.named):
        known = [*layout.ticker_column(), *layout.fee_columns()]
        others = [i for i in layout.unused("run", "status", "price") if i not in known]
        if any(len(set(sheet.column(i))) == 2 < len(sheet.rows) for i in others):
            raise layout.refusal(
                "has no clear side, and no size is negative. If a column holds it, write buy and "
                "sell there. If all are purchases, name the side as none.",
                "side=HEADING",
            )
    for row in np.flatnonzero(np.isnan(sides)):
        raise InputError(
            f"{sheet.places[row]}: {layout.quoted(layout.used['side'])} says neither buy nor sell. "
            "Correct it. A log of fills has only trades: judge one with other payments as holdings."
        )
    is_negative = (sides > 0) & (sizes < 0) & (sizes > 0).any()
    for row in np.flatnonzero((sides != 0) & (np.isnan(sizes) | is_negative)):
        raise InputError(f"{sheet.places[row]}: the size is blank, or negative for a purchase.")
    return sides


def _fees(layout: Layout, fee_is_given: bool) -> tuple[Floats, Floats]:
    """Each row's fees at its entry, and at its exit."""
    sheet = layout.sheet
    headings = {i: sheet.heading(i).lower() for i in layout.fee_columns()}
    is_rate = re.compile("%|pct|percent|rate|bps").search
    rates = [i for i in headings if is_rate(headings[i]) or "%" in "".join(sheet.column(i))]
    if rates == [*headings] and not fee_is_given and any(layout.spare(i).any() for i in rates):
        raise InputError(
            f"{sheet.name} has no fees in money, only {layout.quoted(rates)}. Give that as "
            f"a share of each trade with {option('fee')}: 0.001 is 0.1%."
        )
    is_sum = re.compile("cum|pnl|net(?!work)").search
    columns = [i for i in headings if i not in rates and not is_sum(headings[i])]
    paid = np.zeros((2, len(sheet.rows)))
    for i in layout.take("fee", [i for i in columns if "total" in headings[i]][:1] or columns):
        own = np.nan_to_num(layout.total([i]))
        # A broker may write charges as negative. It always does for a swap, which can be earned.
        sign = -1 if own.sum() < 0 or "swap" in headings[i] else 1
        paid[1 if layout.used["exit"] and re.search("exit|close", headings[i]) else 0] += sign * own
    return paid[0], paid[1]


def _is_in_kind(layout: Layout, assets: list[str]) -> Floats:
    """1 for each row whose fee is paid in the coin that it trades. A third coin has no price."""
    sheet, fees = layout.sheet, layout.used["fee"]
    patterns = [r"\w*(fee|commission)(currency|ccy|asset|coin)"]
    patterns += ["currency"] * any(sheet.heading(i).startswith("fee.") for i in fees)
    can_be = layout.used["price"] and not layout.used["exit"]
    found, charged = np.zeros(len(assets)), np.flatnonzero(np.nan_to_num(layout.total(fees)))
    for coins in map(sheet.column, layout.headed(*patterns)):
        for row in (n for n in charged if not re.fullmatch(_CURRENCY, coins[n].upper())):
            if not can_be or asset_among(coins[row], layout.assets) != assets[row]:
                raise InputError(
                    f"{sheet.places[row]}: the fee is in {coins[row]}. Give it in the prices' "
                    "currency, and name that beside it."
                )
            found[row] = 1
    return found


def _times(layout: Layout) -> tuple[list[datetime], dict[int, datetime]]:
    """When each row was filled, and by row, when each round trip that is not open was closed."""
    sheet = layout.sheet
    fills = [] if "date" in sheet.named else layout.headed(f"(fill|exec|execute|execution){WHEN}")
    fills = [i for i in fills if all(map(cells.any_moment, sheet.values(i)))]
    starts = sheet.values(*layout.take("dates", fills[:1] or [sheet.date_column]))
    status = [plain(text) for i in layout.used.get("status", ()) for text in sheet.column(i)]
    ends = {
        row: cell
        for column in layout.used["exit"]
        for row, cell in enumerate(sheet.values(column))
        if status[row : row + 1] != ["open"] and cell != "NaT"
        if not math.isnan(cells.number(cell, ".") or 0)  # as a blank is
    }
    # Both are read as one column, so that they agree on whether the day or the month is first.
    both = sheet.only([*range(len(starts)), *ends])
    moments = both.with_column(sheet.date_column, "", [*starts, *ends.values()]).moments
    left = dict(zip(ends, moments[len(starts) :], strict=True))
    for row in (row for row, at in left.items() if at.date() < moments[row].date()):
        raise InputError(f"{sheet.places[row]}: it exits before it enters. Correct its dates.")
    # An exit's time of day may not be known.
    return moments[: len(starts)], {row: max(at, moments[row]) for row, at in left.items()}


def _is_priced(layout: Layout) -> bool:
    """A log with no prices fills at the market's, unless an unknown column may hold them."""
    lacking = [role for role in ("price", "exitprice") if layout.used.get(role) == []]
    others = [layout.spare(i) % 1 for i in layout.unused("worth") if i in layout.numeric]
    if lacking and lacking[0] not in layout.sheet.named and np.any(others):
        raise layout.refusal(
            f"has no clear column for the {lacking[0]} of its fills. If it has none, name that as "
            "none, and they fill at the market's prices.",
            f"{lacking[0]}=HEADING",
        )
    return not lacking


def _implied_fees(layout: Layout, expected: Floats, traded: Floats) -> Floats:
    """Check each row's money or profit against its units and prices. What it lacks is fees."""
    sheet, is_profit = layout.sheet, bool(layout.used["exit"])
    fees, listed = np.zeros(len(expected)), np.abs(np.nan_to_num(layout.total(layout.used["fee"])))
    # Such a heading may be the whole account's, or the units that were ordered.
    other = "(total)?(value)?" + "|amount" * bool(layout.headed(_FILLED))
    for column in layout.headed(_PROFIT if is_profit else _MONEY, numbers=True):
        heading, logged = sheet.heading(column), np.array(sheet.spare_numbers(column))
        is_read = column in (*layout.used["size"], *layout.used["fee"])
        if is_read or is_percent(heading) or "%" in "".join(sheet.column(column)):
            continue
        lacking = np.nan_to_num(expected - (logged if is_profit else np.copysign(logged, expected)))
        wrong = np.abs(lacking) > _DEAREST * traded + listed
        wrong |= is_profit & (lacking < -0.005 * traded - 0.01)
        if plain(heading) == "cost" and (np.abs(logged) < _DEAREST * traded).any():
            lacking, wrong = np.nan_to_num(np.abs(logged)), np.abs(logged) > _DEAREST * traded
        if wrong.mean() > 0.5 and re.fullmatch(other, plain(heading)):
            continue
        for row in np.flatnonzero(wrong):
            raise InputError(
                f"{sheet.places[row]}: on {sheet.moments[row].date()}, {heading!r} is "
                f"{logged[row]:,.2f}, but the units and prices give {expected[row]:,.2f}. Correct "
                "one of them. Give contracts and lots as the units that they stand for."
            )
        layout.used.setdefault("money", []).append(column)
        fees = lacking if lacking.sum() > fees.sum() else fees
    return fees


def _check_one_account(layout: Layout, rows: pd.DataFrame) -> None:
    """Refuse a column under whose names the same asset is bought and sold in separate accounts."""
    others = [i for i in layout.unused("order", "side") if i not in layout.numeric]
    if not others or "run" in layout.sheet.named or len(rows.value_counts(["run", "repeat"])) > 1:
        return
    rows = rows.sort_values("moment", kind="stable")
    for column in others:
        labels = np.array(layout.sheet.column(column))[rows.row]
        held = rows.amount.groupby([rows.asset, labels]).cumsum()
        opened = (held > 1e-9).astype(int) - (held - rows.amount > 1e-9)
        overlaps = opened.groupby(rows.asset).cumsum().max() > 1
        if overlaps and held.min() > -1e-9 and len(set(labels[rows.amount < 0])) > 1:
            raise several_runs(layout, column)
