"""Which assets a file is about, and the part of it that is about one. Tickers are never spliced."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from fsra.data.sniff import cells
from fsra.data.sniff.columns import NONE, columns_option
from fsra.data.sniff.headings import names_a_time, plain, words_of
from fsra.data.sniff.sheet import Sheet
from fsra.data.sniff.wide import is_surely_a_ticker, sole_ticker, tickers_in_headings
from fsra.errors import InputError, nearest, option, warn
from fsra.market import UNNAMED
from fsra.market.symbols import COINS, bare_symbol, matching

# Plain headings of a column of tickers, and of one that may be.
HEADINGS = re.compile(
    r"(stock|asset|related|trading)?(symbol|ticker|tic)s?|(stock|asset|coin|instrument)s?|pair"
    r"|stockname|tscode"
)
_MAYBE = re.compile(r"(company|security|coin|asset)?(name|code|id)|company|security|isin|permno")
_CODE = re.compile(r"\d{4,6}(\.[A-Za-z]{1,4})?")  # as exchanges in Asia number their companies
_QUOTED_IN = "USD[TC]?|ZUSD|BUSD|FDUSD|EUR|GBP|JPY|KRW|CAD|AUD|TRY|BRL|BTC|ETH|PERP"
_MORE_ROWS = 1.05  # rows for each time, beyond what a few duplicates would explain


def choice_needed(where: str, tickers: Collection[str], asset: str, label: str) -> InputError:
    listed = ", ".join(sorted(tickers)[:30])
    if len(tickers) > 30:
        listed += f" and {len(tickers) - 30:,} more"
    problem = "" if asset == UNNAMED else f" Which is {asset}?{nearest(asset, tickers)}"
    return InputError(
        f"{where} is about {listed}.{problem} Choose one with {option('asset')}. If these are "
        f"not tickers, give {columns_option(f'{label}ticker={NONE}')}."
    )


def tickers_of(sheet: Sheet, prices: bool = True) -> list[str]:
    """The tickers that a sheet of prices, or else of statistics, names, in alphabetical order."""
    if rows := _stacked(sheet):
        return sorted(rows)
    return sorted(tickers_in_headings(sheet, UNNAMED, prices))


def select(sheet: Sheet, asset: str, name: str = "", prices: bool = True) -> Sheet:
    """The rows or the columns of one asset. A file of several needs `asset` to name one."""
    label = "" if prices else "statistics: "
    if len(rows := _stacked(sheet)) > 1:
        return sheet.only(rows[_chosen(sheet, rows, asset, name, label)])
    if rows or not (wide := tickers_in_headings(sheet, asset, prices)):
        if asset != UNNAMED and sheet.named.get("ticker") != NONE:
            said = min(rows, default="") or (_said(sheet, asset) if prices else "")
            _check_same(sheet, said, asset, name, label)
        return sheet
    own = wide[_chosen(sheet, wide, asset, name, label)]
    others = set().union(*wide.values()) - own.keys()
    if not prices and not all(map(is_surely_a_ticker, wide)):
        left_out = ", ".join(sheet.header[i] for i in sorted(others)[:10])
        warn(
            f"{sheet.name}: {left_out} are taken as other assets' and left out.",
            f"To keep them, give {columns_option(f'{label}ticker={NONE}')}.",
        )
    dates = _own_dates(sheet, others, min(own))
    kept = [i for i in range(sheet.width) if i not in others]
    part = replace(
        sheet,
        header=[own.get(i, sheet.header[i]) for i in kept if i < len(sheet.header)],
        rows=[[row[i] if i < len(row) else "" for i in kept] for row in sheet.rows],
        date_column=kept.index(dates),
        whole=sheet,
    )
    if dates == sheet.date_column:
        return part
    return part.only([i for i, stamp in enumerate(sheet.values(dates)) if stamp != ""])


def _said(sheet: Sheet, asset: str) -> str:
    """What a file of one asset's prices says that it is. Its name counts only among known coins."""
    words = words_of(Path(sheet.name).name)
    coins = [c for c in COINS if any(matching([word], c) for word in words)]
    by_name = coins[0] if coins and bare_symbol(asset) in COINS.keys() - coins else ""
    return sheet.stated or sole_ticker(sheet) or by_name


def _check_same(sheet: Sheet, said: str, asset: str, name: str, label: str) -> None:
    pair = rf"(^|:)X?{re.escape(bare_symbol(asset))}[-/_]?({_QUOTED_IN})"
    is_pair = re.search(pair, said.upper().replace("XBT", "BTC"))
    if not said or is_pair or matching([said], asset, name) or matching([asset], said):
        return
    if not sheet.hints.lenient:
        raise InputError(
            f"{sheet.name} is about {said}, not {asset}. Give a file of {asset}, or correct the "
            f"symbol. If both are one asset, give {columns_option(f'{label}ticker={NONE}')}."
        )
    warn(f"{sheet.name} is about {said}, and is used for {asset}.")


def _own_dates(sheet: Sheet, others: Collection[int], before: int) -> int:
    """Tables that stand side by side may each have their own dates, just left of their prices."""
    for column in range(before - 1, min(others, default=0), -1):
        if column not in others and column < len(sheet.rows[0]):
            first = sheet.rows[0][column]
            if cells.is_moment(first) and not cells.is_bare_number(first):
                return column
    return sheet.date_column


def _chosen(sheet: Sheet, tickers: Collection[str], asset: str, name: str, label: str) -> str:
    exact = [ticker for ticker in tickers if ticker.upper() == asset.upper()]
    found = exact or matching(tickers, asset, name)
    if len(found) != 1:
        raise choice_needed(sheet.name, found or tickers, asset, label)
    return found[0]


def _stacked(sheet: Sheet) -> dict[str, list[int]]:
    """Each ticker's rows, if a column names tickers."""
    if "stacked" not in sheet.memo:
        column = _ticker_column(sheet)
        sheet.memo["stacked"] = {} if column is None else _rows_by_ticker(sheet, column)
    return sheet.memo["stacked"]


def _rows_by_ticker(sheet: Sheet, column: int) -> dict[str, list[int]]:
    """A row with no ticker goes with the one above, as under a merged cell."""
    texts = sheet.column(column)
    ticker = next(filter(None, texts))
    rows: dict[str, list[int]] = {}
    for i, text in enumerate(texts):
        ticker = text or ticker
        rows.setdefault(unicodedata.normalize("NFKC", ticker).upper(), []).append(i)
    return rows


def _ticker_column(sheet: Sheet) -> int | None:
    """One that is headed so, or else one whose values tell apart the rows of each day."""
    if (named := sheet.named.get("ticker")) == NONE:
        return None
    columns = range(sheet.width) if named is None else [sheet.locate(named)]
    filled = [i for i in columns if i != sheet.date_column and _has_values(sheet, i)]
    if named is not None:
        return next(iter(filled), None)
    headed = (i for i in filled if _is_headed_as_tickers(sheet, i))
    others = (i for i in filled if _behaves_like_tickers(sheet, i))
    return next(chain(headed, others), None)


def _has_values(sheet: Sheet, column: int) -> bool:
    return any(row[column] != "" for row in sheet.rows if column < len(row))


def _repeats(values: Sequence[str]) -> bool:
    return 2 * len(set(values)) <= len(values)


def _is_headed_as_tickers(sheet: Sheet, column: int) -> bool:
    """Under "assets" or "coins", numbers are amounts. Under "ticker", they are tickers."""
    if not HEADINGS.fullmatch(heading := plain(sheet.heading(column))):
        return False
    is_sure = any(word in heading for word in ("symbol", "tic", "code"))
    return is_sure or not sheet.has_numbers(column) or _has_codes(sheet, column)


def _has_codes(sheet: Sheet, column: int) -> bool:
    """Whether numbers such as 600519 or 7203.T tell apart all the rows of each day."""
    first = next((row[column] for row in sheet.rows if column < len(row)), "")
    if names_a_time(sheet.heading(column)) or not _CODE.fullmatch(cells.shown(first)):
        return False
    values, stamps = sheet.column(column), sheet.values(sheet.date_column)
    is_key = _MORE_ROWS * len(set(zip(stamps, values, strict=True))) >= len(values)
    return is_key and len(set(stamps)) < len(values) and _repeats(values)


def _behaves_like_tickers(sheet: Sheet, column: int) -> bool:
    may_be = _MAYBE.fullmatch(plain(sheet.heading(column)))
    is_text = not sheet.has_numbers(column)
    if not (is_text or may_be or _has_codes(sheet, column)):
        return False
    values = sheet.column(column)
    if len(set(values) - {""}) < 2 or not _repeats(values):
        return False
    if is_text and (cells.is_moment(values[0]) or ":" in values[0][:3]):
        return False
    stamps = sheet.values(sheet.date_column)
    tells_apart = len(set(zip(stamps, values, strict=True))) >= _MORE_ROWS * len(set(stamps))
    return tells_apart or bool(may_be and is_text)
