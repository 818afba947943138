"""Orders and round trips in units, as lines that each buy or sell at a price and for a fee."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from fsra.data.sniff import cells
from fsra.data.sniff.headings import plain, words_of
from fsra.errors import InputError, option
from fsra.judging.columns import WHEN, Layout, asset_among, is_percent
from fsra.judging.logs import Line, Log
from fsra.judging.rows import file_title, filled_rows, runs_in, several_runs, tickers_in
from fsra.market import Floats

_UNITS = "(qty|quantity|size|unit|share|amount)"

_FILLED_SIZE = f"(filled|fill|executed|exec|cum){_UNITS}|{_UNITS}(filled|executed)|filled|executed"
_SIZES = (
    _FILLED_SIZE,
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
_CURRENCY = "(B|FD)?USD[TC]?|EUR|GBP|JPY|CNY|CAD|AUD|CHF|HKD|INR|KRW|"
_DEAREST = 0.05  # of a trade's value: a larger difference is no fee


def read_fills(layout: Layout, fee_is_given: bool = False) -> list[Log]:
    """Read a log of orders, or of round trips that each have an entry and an exit.

    Args:
        layout: Its columns.
        fee_is_given: Whether the user has stated a fee, in place of a rate that the log has.

    Returns:
        A log for each run, with a line for each purchase or sale that was filled.
    """
    exits = layout.take("exit", layout.exit_column())
    layout.sheet = layout.sheet.only(_traded_rows(layout, bool(exits)))
    sheet = layout.sheet
    units = _signed(layout, bool(exits))
    multipliers = layout.amounts("multiplier", "(contract)?multiplier")
    units *= np.where(multipliers > 0, multipliers, 1)
    prices = layout.amounts("price", *([_ENTRY_PRICE] if exits else []), *_PRICES)
    fees, exit_fees = _fees(layout, fee_is_given)
    entered, left = _moments(layout, exits)
    tickers = tickers_in(layout)
    exit_prices = layout.amounts("exitprice", _EXIT_PRICE) if exits else prices

    if exits:
        logged = layout.numeric(layout.headed(_PROFIT))
        expected = np.where([at is None for at in left], np.nan, units * (exit_prices - prices))
    else:
        logged, expected = layout.numeric(layout.headed(_MONEY)), -units * prices
    cash = np.full(len(units), np.nan) if exits else layout.amounts("cash")
    in_kind = _in_kind(layout, tickers, is_possible=not exits) * fees
    fees = np.where(in_kind, in_kind * prices, fees)
    if _is_priced(layout):
        implied = _reconciled(layout, logged, expected, np.abs(units * prices), bool(exits))
        if implied.sum() > 1.05 * abs((fees + exit_fees).sum()):  # its money knows of more costs
            fees = np.where(np.isnan(expected), fees, implied - exit_fees)
    units -= in_kind
    runs = runs_in(layout, np.flatnonzero(units).tolist())
    if len(runs) == 1 and not exits and "run" not in sheet.named:
        _check_one_account(layout, units, tickers, entered)
    logs = []
    for (name, repeat), rows in runs.items():
        lines = []
        for row in rows if entered[rows[0]] <= entered[rows[-1]] else reversed(rows):
            bought, sold = {tickers[row]: units[row]}, {tickers[row]: -units[row]}
            lines += [Line(entered[row], bought, row, cash[row], price=prices[row], fee=fees[row])]
            if at := left[row]:
                at = max(at, entered[row])  # its time of day may not be known
                lines += [Line(at, sold, row, price=exit_prices[row], fee=exit_fees[row])]
        lines.sort(key=lambda line: line.at)
        logs.append(Log(name or file_title(sheet), "fills", lines, repeat))
    if not logs:
        raise InputError(f"{sheet.name} has no order that was filled, so there is none to judge.")
    return logs


def _is_priced(layout: Layout) -> bool:
    """A log with no prices fills at the market's, unless an unknown column may hold them."""
    sheet = layout.sheet
    lacking = [role for role in ("price", "exitprice") if layout.used.get(role) == []]
    known = [*layout.taken, *layout.find("worth")]
    for column in (i for i in layout.numeric(layout.filled) if i not in known):
        if (
            lacking
            and lacking[0] not in sheet.named
            and (np.nan_to_num(sheet.spare_numbers(column)) % 1).any()
        ):
            problem = (
                f"{sheet.name} has no clear column for the {lacking[0]} of its fills. If it has "
                "none, name that as none, and they fill at the market's prices."
            )
            raise layout.refusal(problem, f"{lacking[0]}=HEADING")
    return not lacking


def _check_one_account(
    layout: Layout, units: Floats, tickers: list[str], moments: list[datetime]
) -> None:
    """Refuse a column under whose names the same asset is bought and sold in separate accounts."""
    known = [*layout.taken, *layout.find("order"), *layout.find("side")]
    rows = sorted(np.flatnonzero(units), key=moments.__getitem__)
    for column in (i for i in layout.holding(bool) if i not in known):
        labels = layout.sheet.column(column)
        held: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        overlap = oversold = False
        for row in rows:
            own = held[tickers[row]]
            own[labels[row]] += units[row]
            overlap |= sum(count > 1e-9 for count in own.values()) > 1
            oversold |= own[labels[row]] < -1e-9
            if oversold:
                break
        sellers = {labels[row] for row in rows if units[row] < 0}
        if overlap and not oversold and len(sellers) > 1:
            raise several_runs(layout.sheet, column)


def _traded_rows(layout: Layout, has_exits: bool) -> list[int]:
    """A filled quantity says more than a status: a cancelled order may have filled in part."""
    sheet = layout.sheet
    sizes = [] if "size" in sheet.named else layout.numeric(layout.headed(_FILLED_SIZE))
    if not sizes:
        return filled_rows(layout, open_is_filled=has_exits)
    rows = np.flatnonzero(np.nan_to_num(layout.total(sizes[:1]))).tolist()
    if (numbers := layout.find("order")) and (status := layout.find("status")):
        orders, states = sheet.column(numbers[0]), sheet.column(status[0])
        first: dict[str, int] = {}
        for row in rows:
            if states[first.setdefault(orders[row], row)] != states[row]:
                raise InputError(
                    f"{sheet.places[row]}: the order {orders[row]} appears again with another "
                    "status, so its quantities may overlap. Keep one row for each order or fill."
                )
    return rows or filled_rows(layout, has_exits)


def _side(text: str) -> float | None:
    """1 to buy, -1 to sell, 0 to do nothing, and None for words that say none of these."""
    words = set(words_of(text))
    buys, sells = bool(words & _BUYS), bool(words & _SELLS)
    if buys or sells:
        return None if buys and sells else 1 if buys else -1
    if len(direction := words & {"long", "short"}) == 1:
        return (1 if "long" in direction else -1) * (-1 if words & {"close", "exit"} else 1)
    return 0 if plain(text) in ("hold", "none", "notrade", "noaction") else None


def _signed(layout: Layout, has_exits: bool) -> Floats:
    """The units that each row buys. A sale is negative, by its side or by its own sign."""
    sheet = layout.sheet
    sizes = layout.amounts("size", *_SIZES)
    if not layout.used["size"]:
        raise layout.refusal(f"{sheet.name} has no clear column of units.", "size=HEADING")
    columns = [i for i in layout.find("side") if plain(sheet.heading(i)) != "signal"]
    worded = [i for i in columns if any(_side(text) for text in set(sheet.column(i)))]
    if not worded and "side" not in sheet.named:  # whatever its heading
        worded = layout.holding(lambda text: len(text) < 20 and _side(text) is not None)
        worded = [
            i
            for i in worded
            if i not in layout.ticker_column() and any(map(_side, sheet.column(i)))
        ]
    signs = [i for i in layout.numeric(columns) if set(sheet.column(i)) <= {"1", "-1"}]
    sides: list[float | None] = [*np.sign(np.nan_to_num(sizes, nan=1))]
    if worded:
        extra = [i for i in columns if {"open", "entry"} & {*map(plain, sheet.column(i))}]
        joined = layout.take("side", dict.fromkeys(worded + extra))
        sides = [_side(" ".join(row)) for row in zip(*map(sheet.column, joined), strict=True)]
    elif signs:
        sides = [*layout.total(layout.take("side", signs[:1]))]
    elif shorts := layout.take("side", layout.headed("isshort|short")):
        sides = [-1 if text.lower() in ("true", "1") else 1 for text in sheet.column(shorts[0])]
    elif buys := layout.take("side", layout.headed("isbuy(er)?|buyer")):
        sides = [1 if text.lower() in ("true", "1") else -1 for text in sheet.column(buys[0])]
    elif not has_exits and not (sizes < 0).any() and "side" not in sheet.named:
        _check_no_side(layout)
    for side, size, place in zip(sides, sizes, sheet.places, strict=True):
        if side is None:
            raise InputError(
                f"{place}: {layout.quoted(layout.used['side'])} says neither buy nor sell. Correct "
                "it. A log of fills has only trades: judge one with other payments as holdings."
            )
        if side and (math.isnan(size) or (side > 0 > size and (sizes > 0).any())):
            raise InputError(f"{place}: the size is blank, or negative for a purchase. Correct it.")
    return np.array(sides) * np.abs(np.nan_to_num(sizes))


def _check_no_side(layout: Layout) -> None:
    """With no side and no sign, all are purchases, unless another column could say otherwise."""
    sheet = layout.sheet
    known = [*layout.ticker_column(), *layout.find("run"), *layout.find("status")]
    for column in (i for i in layout.filled if i not in known):
        if len(set(sheet.column(column))) == 2 < len(sheet.rows):
            problem = (
                f"{sheet.name} has no clear side, and no size is negative. If a column such as "
                f"{layout.quoted([column])} holds it, write buy and sell there. If all are "
                "purchases, name the side as none."
            )
            raise layout.refusal(problem, "side=HEADING")


def _fees(layout: Layout, fee_is_given: bool) -> tuple[Floats, Floats]:
    """Each row's fees at its entry, and at its exit."""
    sheet = layout.sheet
    columns = layout.fee_columns()
    headings = {i: " ".join(words_of(sheet.heading(i))) for i in columns}
    rates = [
        i for i in columns if is_percent(sheet.heading(i)) or re.search("rate|bps", headings[i])
    ]
    if rates and rates == columns and not fee_is_given and np.nan_to_num(layout.total(rates)).any():
        raise InputError(
            f"{sheet.name} has no fees in money, only {layout.quoted(rates)}. Give that as a share "
            f"of each trade with {option('fee')}: 0.001 is 0.1%."
        )
    columns = [i for i in columns if i not in rates and not re.search("cum|pnl|net", headings[i])]
    columns = layout.take("fee", [i for i in columns if "total" in headings[i]][:1] or columns)
    paid = {i: np.nan_to_num(layout.total([i])) for i in columns}
    # A broker may write charges as negative. It always does for a swap, which can be earned.
    paid = {i: -own if own.sum() < 0 or "swap" in headings[i] else own for i, own in paid.items()}
    late = [i for i in columns if re.search("exit|close", headings[i])]
    nothing = np.zeros(len(sheet.rows))
    at_entry = sum((paid[i] for i in columns if i not in late), nothing)
    return at_entry, sum((paid[i] for i in late), nothing)


def _in_kind(layout: Layout, tickers: list[str], is_possible: bool) -> Floats:
    """1 for each row whose fee is paid in the coin that it trades. A third coin has no price."""
    sheet, fees = layout.sheet, layout.used["fee"]
    found = np.zeros(len(tickers))
    patterns = [r"\w*(fee|commission)(currency|ccy|asset|coin)"]
    patterns += ["currency"] * any(sheet.heading(i).startswith("fee.") for i in fees)
    charged = np.nan_to_num(layout.total(fees)) != 0
    for column in layout.headed(*patterns):
        for row, text in enumerate(sheet.column(column)):
            if charged[row] and not re.fullmatch(_CURRENCY, text.upper()):
                is_own = asset_among(text, layout.assets) == tickers[row]
                if not (is_own and is_possible and layout.used["price"]):
                    raise InputError(
                        f"{sheet.places[row]}: the fee is in {text}. Give it in the prices' "
                        "currency, and name that beside it."
                    )
                found[row] = 1
    return found


def _moments(layout: Layout, exits: list[int]) -> tuple[list[datetime], Sequence[datetime | None]]:
    """When each row was filled, and when it was closed. An open trade has no exit."""
    sheet = layout.sheet
    fills = [] if "date" in sheet.named else layout.headed(f"(fill|exec|execute|execution){WHEN}")
    fills = [i for i in fills if all(map(cells.any_moment, sheet.values(i)))]
    (start,) = layout.take("dates", fills[:1] or [sheet.date_column])
    rows = [*enumerate(sheet.values(start))]
    if exits:
        status = [plain(text) for i in layout.used.get("status", ()) for text in sheet.column(i)]
        rows += [
            (row, cell)
            for row, cell in enumerate(sheet.values(exits[0]))
            if status[row : row + 1] != ["open"]
            if cell != "NaT" and not math.isnan(cells.number_or_none(cell, ".") or 0)
        ]
    # Both are read as one column, so that they agree on whether the day or the month is first.
    places = [sheet.places[row] for row, _ in rows]
    moments = replace(
        sheet, rows=[[cell] for _, cell in rows], places=places, date_column=0
    ).moments
    count = len(sheet.rows)
    left = {row: at for (row, _), at in zip(rows[count:], moments[count:], strict=True)}
    for row, at in left.items():
        if at.date() < moments[row].date():
            raise InputError(f"{sheet.places[row]}: it exits before it enters. Correct its dates.")
    return moments[:count], [left.get(row) for row in range(count)]


def _reconciled(
    layout: Layout, columns: list[int], expected: Floats, traded: Floats, is_profit: bool
) -> Floats:
    """Check each row's money against its units and prices, and give the fees that this implies."""
    sheet = layout.sheet
    fees = np.zeros(len(expected))
    listed = np.abs(np.nan_to_num(layout.total(layout.used["fee"])))
    # Such a heading may be the whole account's, or the units that were ordered.
    other = "(total)?(value)?" + "|amount" * bool(layout.headed(_FILLED_SIZE))
    for column in (i for i in columns if i not in (*layout.used["size"], *layout.used["fee"])):
        heading = sheet.heading(column)
        logged = np.array(sheet.spare_numbers(column))
        if is_percent(heading) or any("%" in text for text in sheet.column(column)):
            continue
        lacking = np.nan_to_num(expected - (logged if is_profit else np.copysign(logged, expected)))
        wrong = np.abs(lacking) > _DEAREST * traded + listed
        if is_profit:
            wrong |= lacking < -0.005 * traded - 0.01
        if plain(heading) == "cost" and (np.abs(logged) < _DEAREST * traded).any():
            lacking, wrong = np.nan_to_num(np.abs(logged)), np.abs(logged) > _DEAREST * traded
        if wrong.mean() > 0.5 and re.fullmatch(other, plain(heading)):
            continue
        if wrong.any():
            row = int(np.argmax(wrong))
            raise InputError(
                f"{sheet.places[row]}: on {sheet.moments[row].date()}, {heading!r} is "
                f"{logged[row]:,.2f}, but the units and prices give {expected[row]:,.2f}. Correct "
                "one of them. Give contracts and lots as the units that they stand for."
            )
        layout.used.setdefault("money", []).append(column)
        fees = lacking if lacking.sum() > fees.sum() else fees
    return fees
