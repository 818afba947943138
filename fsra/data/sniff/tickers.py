"""Which assets a file is about, and the part of it that is about one. Tickers are never spliced."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain

from fsra.data.sniff import cells
from fsra.data.sniff.columns import NONE
from fsra.data.sniff.headings import plain
from fsra.data.sniff.sheet import Sheet
from fsra.data.sniff.wide import is_surely_a_ticker, tickers_in_headings
from fsra.errors import InputError, nearest, option, warn
from fsra.market import UNNAMED
from fsra.market.symbols import matching

# Plain headings of a column of tickers, and of one that may be.
HEADINGS = re.compile(
    r"(stock|asset|related|trading)?(symbol|ticker|tic)s?|(stock|asset|coin|instrument)s?|pair"
    r"|stockname|tscode"
)
_MAYBE = re.compile(r"(company|security|coin|asset)?(name|code|id)|company|security|isin|permno")
_MORE_ROWS = 1.05  # rows for each time, beyond what a few duplicates would explain


def choice_needed(where: str, tickers: Collection[str], asset: str, label: str) -> InputError:
    listed = ", ".join(sorted(tickers)[:30])
    if len(tickers) > 30:
        listed += f" and {len(tickers) - 30:,} more"
    problem = "" if asset == UNNAMED else f" Which is {asset}?{nearest(asset, tickers)}"
    return InputError(
        f"{where} is about {listed}.{problem} Choose one with {option('asset')}. If these are "
        f'not tickers, give --columns "{label}ticker={NONE}".'
    )


def tickers_of(sheet: Sheet, prices: bool = True) -> list[str]:
    """The tickers that a sheet of prices, or else of statistics, names, in alphabetical order."""
    if (column := _ticker_column(sheet)) is not None:
        return sorted(_rows_by_ticker(sheet, column))
    return sorted(tickers_in_headings(sheet, UNNAMED, prices))


def select(sheet: Sheet, asset: str, name: str = "", prices: bool = True) -> Sheet:
    """The rows or the columns of one asset. A file of several needs `asset` to name one."""
    label = "" if prices else "statistics: "
    if (column := _ticker_column(sheet)) is not None:
        rows = _rows_by_ticker(sheet, column)
        if len(rows) > 1:
            sheet = sheet.only(rows[_chosen(sheet, rows, asset, name, label)])
        elif asset != UNNAMED and not matching(rows, asset, name):
            warn(f"{sheet.name} is about {min(rows)}, and is used for {asset}.")
        return sheet
    if not (wide := tickers_in_headings(sheet, asset, prices)):
        return sheet
    own = wide[_chosen(sheet, wide, asset, name, label)]
    others = {i for columns in wide.values() for i in columns} - own.keys()
    if not prices and not all(map(is_surely_a_ticker, wide)):
        left_out = ", ".join(sheet.header[i] for i in sorted(others)[:10])
        warn(
            f"{sheet.name}: {left_out} are taken as other assets' and left out. To keep them, "
            f'give --columns "{label}ticker={NONE}".'
        )
    header = ["" if i in others else own.get(i, h) for i, h in enumerate(sheet.header)]
    blanked = [["" if i in others else cell for i, cell in enumerate(row)] for row in sheet.rows]
    sheet = replace(sheet, header=header, rows=blanked)
    return _with_own_dates(sheet, min(others, default=0), min(own))


def _with_own_dates(sheet: Sheet, after: int, before: int) -> Sheet:
    """Tables that stand side by side may each have their own dates, just left of their prices."""
    for column in range(before - 1, after, -1):
        stamps = sheet.values(column)
        if cells.is_moment(stamps[0]) and not cells.is_bare_number(stamps[0]):
            dated = [i for i, stamp in enumerate(stamps) if stamp != ""]
            return replace(sheet, date_column=column).only(dated)
    return sheet


def _chosen(sheet: Sheet, tickers: Collection[str], asset: str, name: str, label: str) -> str:
    exact = [ticker for ticker in tickers if ticker.upper() == asset.upper()]
    found = exact or matching(tickers, asset, name)
    if len(found) != 1:
        raise choice_needed(sheet.name, found or tickers, asset, label)
    return found[0]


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
    return "symbol" in heading or "tic" in heading or not sheet.has_numbers(column)


def _behaves_like_tickers(sheet: Sheet, column: int) -> bool:
    may_be = _MAYBE.fullmatch(plain(sheet.heading(column)))
    is_text = not sheet.has_numbers(column)
    if not (is_text or may_be):
        return False
    values = sheet.column(column)
    if len(set(values) - {""}) < 2 or not _repeats(values):
        return False
    if is_text and (cells.is_moment(values[0]) or ":" in values[0][:3]):
        return False
    stamps = sheet.values(sheet.date_column)
    tells_apart = len(set(zip(stamps, values, strict=True))) >= _MORE_ROWS * len(set(stamps))
    return tells_apart or bool(may_be and is_text)
