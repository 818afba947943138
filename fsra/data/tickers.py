"""Which assets a file is about, and the part of it that is about one. Tickers are never spliced.

A stacked file names them in a column, and a wide one in its headings. A file of one asset is
refused if it says that it is another's, or is named after another known coin.
"""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

from fsra.data import cells
from fsra.data.cells import action_of, columns_meaning, has_meaning, is_adjusted, plain, words_of
from fsra.data.hints import NONE, columns_option
from fsra.data.sheet import Sheet
from fsra.errors import InputError, nearest, option, warn
from fsra.market import UNNAMED
from fsra.market.coverage import COINS, bare_symbol, matching

Wide = dict[str, dict[int, str]]  # each ticker's columns, with their headings less the ticker
_FIELDS = ("open", "high", "low", "close", "price", "volume")
_ROLES = {"O": "open", "H": "high", "L": "low", "C": "close", "V": "volume"}
_ROLES |= {"OPEN": "open", "HIGH": "high", "LOW": "low"}
_TICKER = re.compile(r"\^?[A-Z\d][A-Z\d.&=/:-]{0,15}( [A-Z]{2} \w+| Index| Curncy)?")
_BREAK = re.compile(r"[\s_.,:()'\"]+")
# These stand where a ticker could, and give a unit or a kind of total.
_NOT_TICKERS = {"USD", "USDT", "EUR", "GBP", "JPY", "NTV", "NATIVE", "BID", "ASK", "MID"}
_NOT_TICKERS |= {"TOTAL", "SUM", "AVG", "AVERAGE", "MEAN", "MEDIAN", "MIN", "MAX", "DAILY"}
# Plain headings of a column of tickers, and of one that may be.
HEADINGS = re.compile(
    r"(stock|asset|related|trading)?(symbol|ticker|tic)s?|(stock|asset|coin|instrument)s?|pair"
    r"|stockname|tscode"
)
_MAYBE = re.compile(r"(company|security|coin|asset)?(name|code|id)|company|security|isin|permno")
_CODE = re.compile(r"\d{4,6}(\.[A-Za-z]{1,4})?")  # as exchanges in Asia number their companies
_QUOTED_IN = "USD[TC]?|ZUSD|BUSD|FDUSD|EUR|GBP|JPY|KRW|CAD|AUD|TRY|BRL|BTC|ETH|PERP"
_NO_TICKERS = f"ticker={NONE}"
_MORE_ROWS = 1.05  # rows for each time, beyond what a few duplicates would explain


class _Split(NamedTuple):
    """One way to read a heading."""

    column: int
    ticker: str
    field: str
    ticker_first: bool


def tickers_of(sheet: Sheet) -> list[str]:
    """The tickers that a sheet of prices or statistics names, in alphabetical order."""
    return sorted(_stacked(sheet) or _wide(sheet, UNNAMED))


def select(sheet: Sheet, asset: str, name: str = "") -> Sheet:
    """The rows or the columns of one asset. A file of several needs `asset` to name one."""
    if len(rows := _stacked(sheet)) > 1:
        return sheet.only(rows[_chosen(sheet, rows, asset, name)])
    if not rows and (wide := _wide(sheet, asset)):
        return _own_columns(sheet, wide, _chosen(sheet, wide, asset, name))
    if asset != UNNAMED and sheet.named.get("ticker") != NONE:
        _check_same(sheet, min(rows, default="") or _said(sheet, asset), asset, name)
    return sheet


def choice_needed(where: str, tickers: Collection[str], asset: str, file: str) -> InputError:
    """The error for a file whose `tickers` do not single out `asset`."""
    listed = ", ".join(sorted(tickers)[:30])
    if len(tickers) > 30:
        listed += f" and {len(tickers) - 30:,} more"
    problem = "" if asset == UNNAMED else f" Which is {asset}?{nearest(asset, tickers)}"
    return InputError(
        f"{where} is about {listed}.{problem} Choose one with {option('asset')}. If these are "
        f"not tickers, give {columns_option(_NO_TICKERS, file)}."
    )


def _chosen(sheet: Sheet, tickers: Collection[str], asset: str, name: str) -> str:
    exact = [ticker for ticker in tickers if ticker.upper() == asset.upper()]
    found = exact or matching(tickers, asset, name)
    if len(found) != 1:
        raise choice_needed(sheet.name, found or tickers, asset, sheet.file)
    return found[0]


def _own_columns(sheet: Sheet, wide: Wide, ticker: str) -> Sheet:
    """The sheet less the other tickers' columns, and with this one's headed as if it were alone."""
    own = wide[ticker]
    others = set().union(*wide.values()) - own.keys()
    if sheet.file == "statistics" and not all(map(_is_surely_a_ticker, wide)):
        left_out = ", ".join(sheet.header[i] for i in sorted(others)[:10])
        warn(
            f"{sheet.name}: {left_out} are taken as other assets' and left out.",
            f"To keep them, give {columns_option(_NO_TICKERS, sheet.file)}.",
        )
    # Tables that stand side by side may each have their own dates, just left of their prices.
    left = (i for i in range(min(own) - 1, min(others, default=0), -1) if i not in others)
    dates = next((i for i in left if _is_written_date(sheet.rows[0, i])), sheet.date_column)
    kept = [i for i in range(len(sheet.header)) if i not in others]
    header, rows = [own.get(i, sheet.header[i]) for i in kept], sheet.rows[:, kept]
    part = replace(sheet, header=header, rows=rows, date_column=kept.index(dates), whole=sheet)
    if dates == sheet.date_column:
        return part
    return part.only([row for row, stamp in enumerate(sheet.values(dates)) if stamp != ""])


def _is_written_date(cell: cells.Cell) -> bool:
    return cells.is_moment(cell) and not cells.is_bare_number(cell)


def _said(sheet: Sheet, asset: str) -> str:
    """What a file of one asset's prices says that it is. Its name counts only among known coins."""
    if sheet.file != "prices":
        return ""
    words = words_of(Path(sheet.name).name)
    coins = [c for c in COINS if any(matching([word], c) for word in words)]
    by_name = coins[0] if coins and bare_symbol(asset) in COINS.keys() - coins else ""
    return sheet.stated or _sole_ticker(sheet) or by_name


def _check_same(sheet: Sheet, said: str, asset: str, name: str) -> None:
    pair = rf"(^|:)X?{re.escape(bare_symbol(asset))}[-/_]?({_QUOTED_IN})"
    is_pair = re.search(pair, said.upper().replace("XBT", "BTC"))
    if not said or is_pair or matching([said], asset, name) or matching([asset], said):
        return
    if not sheet.hints.lenient:
        raise InputError(
            f"{sheet.name} is about {said}, not {asset}. Give a file of {asset}, or correct the "
            f"symbol. If both are one asset, give {columns_option(_NO_TICKERS, sheet.file)}."
        )
    warn(f"{sheet.name} is about {said}, and is used for {asset}.")


def _stacked(sheet: Sheet) -> dict[str, list[int]]:
    """Each ticker's rows, if a column names tickers."""
    if "stacked" not in sheet.memo:
        column = _ticker_column(sheet)
        rows: dict[str, list[int]] = defaultdict(list)
        for i, ticker in enumerate(() if column is None else sheet.labels(column)):
            rows[unicodedata.normalize("NFKC", ticker).upper()].append(i)
        sheet.memo["stacked"] = rows
    return sheet.memo["stacked"]


def _ticker_column(sheet: Sheet) -> int | None:
    """One that is headed so, or else one whose values tell apart the rows of each day."""
    if (named := sheet.named.get("ticker")) == NONE:
        return None
    columns = range(sheet.width) if named is None else [sheet.locate(named)]
    filled = [i for i in columns if i != sheet.date_column and any(map(str, sheet.rows[:, i]))]
    if named is not None:
        return next(iter(filled), None)
    headed = (i for i in filled if _is_headed_as_tickers(sheet, i))
    others = (i for i in filled if _behaves_like_tickers(sheet, i))
    return next(chain(headed, others), None)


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
    first = cells.shown(sheet.rows[0, column])
    if cells.names_a_time(sheet.heading(column)) or not _CODE.fullmatch(first):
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


def _wide(sheet: Sheet, asset: str) -> Wide:
    """Each ticker's columns, if the headings name several and the user has named no column."""
    prices = sheet.file == "prices"
    if sheet.named.keys() - {"date", "time", "list"} or (prices and sheet.hints.price_column):
        return {}
    if not prices:
        return _of_statistics(sheet, asset)
    if "wide" not in sheet.memo:
        sheet.memo["wide"] = _of_prices(sheet, UNNAMED)
    is_known = asset == UNNAMED or asset in sheet.memo["wide"]
    return sheet.memo["wide"] if is_known else _of_prices(sheet, asset)


def _numeric(sheet: Sheet) -> dict[int, str]:
    return {
        i: heading for i, heading in enumerate(sheet.header) if heading and sheet.has_numbers(i)
    }


def _of_prices(sheet: Sheet, asset: str) -> Wide:
    numeric = _numeric(sheet)
    if _only_look_like_fields(sheet, numeric, asset):
        return {h: {i: "Price" if _is_field(h) else h} for i, h in numeric.items()}
    wide = _beside_fields(_splits(sheet))
    taken = {i for own in wide.values() for i in own} if len(wide) > 1 else set()
    rest = [heading for i, heading in numeric.items() if i not in taken]
    closes = [rest[i] for meaning in ("close", "price") for i in columns_meaning(rest, meaning)]
    if taken and not any(map(_is_field, closes)):  # else other assets stand beside its own close
        return wide
    return {} if closes else _alone(numeric, asset, prices=True)


def _only_look_like_fields(sheet: Sheet, numeric: Mapping[int, str], asset: str) -> bool:
    """C, O, L, OPEN and LOW are companies too. Their prices do not move as one bar's do."""
    headings = list(numeric.values())
    is_named = bool(matching(headings, asset))
    written = (h.upper() if is_named and not _is_field(h) else h for h in headings)
    if not all(map(_TICKER.fullmatch, written)):
        return False
    roles = {role: i for i, h in numeric.items() if (role := _ROLES.get(h.upper()))}
    if roles.keys() <= {"volume"} or len(headings) < 2 or "CLOSE" in map(str.upper, headings):
        return False
    if len(roles) == 1 or ("close" not in roles and not all(map(_is_field, headings))):
        dates = sheet.heading(sheet.date_column)
        return is_named or (len(headings) > 2 and not dates.isupper())
    sample = sheet.only(sorted(range(len(sheet.rows)), key=sheet.moments.__getitem__)[-200:])
    return not _is_a_bar({role: sample.spare_numbers(i) for role, i in roles.items()})


def _is_a_bar(columns: dict[str, list[float]]) -> bool:
    """A high and a low hold the other prices, an open follows its close, and volume is a count."""
    volumes = columns.pop("volume", [])
    if len(columns) == 1:
        return all(volume.is_integer() for volume in volumes if volume > 0)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    bars = [bar for bar in rows if all(price > 0 for price in bar.values())]
    held = [
        bar.get("high", math.inf) >= 0.99 * top and bar.get("low", 0) <= 1.01 * bottom
        for bar in bars
        if (top := max(bar.values())) < 2 * (bottom := min(bar.values()))
    ]
    if sum(held) < 0.8 * len(bars):
        return False
    if {"high", "low"} <= columns.keys() or not {"open", "close"} <= columns.keys():
        return True
    nights = sum(abs(math.log(b["open"] / a["close"])) for a, b in pairwise(bars))
    return nights <= sum(abs(math.log(b["close"] / a["close"])) for a, b in pairwise(bars))


def _sole_ticker(sheet: Sheet) -> str:
    """The ticker in the headings of one asset's prices: a known coin's, or one in every heading."""
    numeric = _numeric(sheet)
    if len(numeric) == 1 and bare_symbol(*numeric.values()) in COINS:
        return str(*numeric.values())
    splits = (split for split in _splits(sheet) if split.column in numeric)
    wide = _by_ticker([s for s in splits if _is_field(s.field) and _may_be_ticker(s)])
    for ticker, own in wide.items():
        fields = list(own.values())
        is_sure = len(own) == len(numeric) and bool(columns_meaning(fields, "volume"))
        rest = [heading for i, heading in numeric.items() if i not in own]
        is_sure = is_sure or (bare_symbol(ticker) in COINS and not columns_meaning(rest, "close"))
        if is_sure and columns_meaning(fields, "close"):
            return ticker
    return ""


def _splits(sheet: Sheet) -> list[_Split]:
    """Every way to cut each heading into a ticker and the rest."""
    splits = []
    for column, heading in enumerate(sheet.header):
        text = "" if column == sheet.date_column else heading.strip("()'\" ")[:80]
        for found in _BREAK.finditer(text):
            left, right = text[: found.start()], text[found.end() :]
            for ticker, field, first in ((left, right, True), (right, left, False)):
                is_ticker = _TICKER.fullmatch(ticker) or _TICKER.fullmatch(ticker.upper())
                if is_ticker and ticker.upper() not in _NOT_TICKERS:
                    splits.append(_Split(column, ticker, field, first))
    return splits


def _by_ticker(splits: list[_Split]) -> Wide:
    wide: Wide = {}
    for split in splits:
        wide.setdefault(split.ticker, {})[split.column] = split.field
    return wide


def _beside_fields(splits: list[_Split]) -> Wide:
    """From "Close AAPL", "AAPL.Close" or "('Close', 'AAPL')"."""
    splits = [s for s in splits if (_is_field(s.field) or action_of(s.field)) and _may_be_ticker(s)]
    sides = Counter(split.ticker_first for split in splits)
    wide = _by_ticker([s for s in splits if s.ticker_first == (sides[True] > sides[False])])
    # Each has an open or a close that another has too, which "Prev Close" and "Open" do not.
    traded = Counter(
        field
        for own in wide.values()
        for field in own.values()
        if any(has_meaning(field, meaning) for meaning in ("open", "close", "price"))
    )
    return {t: own for t, own in wide.items() if any(traded[field] > 1 for field in own.values())}


def _may_be_ticker(split: _Split) -> bool:
    """There is one in "Close LOW", but none in "Close Price", "prev_close" or "close_1"."""
    if split.ticker.isupper() and not split.field.isupper():
        return True
    is_lag = split.ticker.isdecimal() and len(split.ticker) < 4
    is_qualifier = not has_meaning(f"{re.sub(r'[^a-zA-Z]', ' ', split.ticker)} close", "close")
    return not (is_lag or is_qualifier or _is_field(split.ticker))


def _is_field(text: str) -> bool:
    """Whether every word is about a price's field, as in "Adj Close" and "PX_LAST"."""
    words = [word for word in _BREAK.split(text) if plain(word) != "px"]
    return all(is_adjusted(w) or any(has_meaning(w, field) for field in _FIELDS) for w in words)


def _of_statistics(sheet: Sheet, asset: str) -> Wide:
    """From "btc_fees" and "eth_fees": the same statistics under several names."""
    numeric = _numeric(sheet)
    splits = [s for s in _splits(sheet) if s.ticker.isupper() or len(s.ticker) <= 5]
    written = {split.ticker for split in splits}
    known = matching(written, asset) or [t for t in written if t.upper() in COINS]
    shared = {(split.field, split.ticker_first) for split in splits if split.ticker in known}
    if not shared:  # then it takes tickers in capitals that share two statistics
        capitals = (s for s in splits if s.ticker.isupper() and not s.field.isupper())
        uses = Counter((split.field, split.ticker_first) for split in capitals)
        shared = {field for field, count in uses.items() if count > 1}
        shared = shared if len(shared) > 1 else set()
    tickers = {split.ticker for split in splits if (split.field, split.ticker_first) in shared}
    wide = _by_ticker([split for split in splits if split.ticker in tickers])
    if sum(map(len, wide.values())) != len(numeric):
        # Among other statistics, "gas_price" beside "eth_price" is not a ticker's.
        sure = [t for t in wide if t in known or _is_surely_a_ticker(t) or len(wide[t]) > 1]
        wide = {ticker: wide[ticker] for ticker in sure}
    return wide if len(wide) > 1 else _alone(numeric, asset, prices=False)


def _is_surely_a_ticker(text: str) -> bool:
    return text.isupper() or text.upper() in COINS


def _alone(header: Mapping[int, str], asset: str, prices: bool) -> Wide:
    """From headings that are each a ticker and no more."""
    wide = {heading: {i: heading} for i, heading in header.items()}
    whole = [
        h for h in wide if _TICKER.fullmatch(h.upper()) or bare_symbol(h) == bare_symbol(asset)
    ]
    if own := matching(whole, asset):
        if not prices:  # a heading that is written otherwise than the asset's is a statistic
            alike = [
                h for h in wide if h.isupper() == own[0].isupper() and len(h) <= len(own[0]) + 2
            ]
            wide = {heading: wide[heading] for heading in alike}
    elif not {*map(bare_symbol, wide)} <= COINS.keys():
        fields = sum(any(has_meaning(h, field) for field in _FIELDS) for h in wide)
        all_tickers = all(_TICKER.fullmatch(heading) for heading in wide)
        by_letter = {"o", "h", "l"} <= {*map(plain, wide)}
        if not prices or not all_tickers or by_letter or 4 * fields >= len(wide):
            return {}
    return wide if len(wide) > 1 else {}
