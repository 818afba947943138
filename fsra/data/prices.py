"""Read daily prices as the price at the start of each day."""

import math
from dataclasses import dataclass
from datetime import date, time
from pathlib import Path

from fsra.data.sheet import Sheet, plain, read_sheet
from fsra.errors import InputError
from fsra.market import DAY

_OPENS = (
    "open",
    "openprice",
    "priceopen",
    "openusd",
    "openpriceusd",
    "opening",
    "openingprice",
    "eroffn",
    "eroffnung",
)
_CLOSES = (
    "close",
    "closeprice",
    "priceclose",
    "closeusd",
    "closepriceusd",
    "closing",
    "closingprice",
    "closelast",
    "zuletzt",
    "adjclose",
)


@dataclass(frozen=True)
class Prices:
    opens: dict[date, float]
    detected: str  # how the file was read, for the user to check


def read_prices(
    path: str | Path,
    *,
    price_at: str | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
    trades_daily: bool = True,
) -> Prices:
    """Opens by day. `price_at` says whether a lone `price` column is the "open" or the "close".

    Where the market never closes, the last close is also the next day's open.
    """
    sheet = read_sheet(Path(path))
    opens, closes = _columns(sheet, price_at, path)
    times = sheet.moments(day_first)
    if plain(_heading(sheet, sheet.date_column)) == "snappedat":
        # CoinGecko ends its file with a quote taken during the day, which is not that day's open.
        latest = max(times)
        kept = [i for i, at in enumerate(times) if at != latest or at.time() == time()]
        sheet, times = sheet.only(kept), [times[i] for i in kept]
    days = [moment.date() for moment in times]
    if len(set(days)) < len(set(times)):
        raise InputError(f"{path} has several times for one day. Give one row a day.")

    def read(column: int) -> dict[date, float]:
        values = sheet.by_day(days, sheet.numbers(column, decimal))
        return {day: value for day, value in values.items() if not math.isnan(value)}

    if opens is not None:
        prices, how = read(opens), f"opens from {_heading(sheet, opens)!r}"
        last = max(prices, default=date.max)
        if closes is not None and trades_daily and (close := read(closes).get(last, 0)) > 0:
            prices[last + DAY] = close
            how += f", and the last close as the open of {last + DAY}"
    else:
        assert closes is not None
        closed = read(closes)
        following = [day + DAY for day in closed] if trades_daily else list(closed)[1:]
        prices = dict(zip(following, closed.values(), strict=False))
        how = f"closes from {_heading(sheet, closes)!r}, each moved to the next day's open"
    if len(prices) < 2:
        raise InputError(f"{path} has fewer than two prices. Give at least two days.")
    return Prices(prices, f"{how}; {len(prices)} prices from {min(prices)} to {max(prices)}")


def _heading(sheet: Sheet, column: int) -> str:
    return sheet.header[column] if column < len(sheet.header) else f"column {column + 1}"


def _columns(sheet: Sheet, price_at: str | None, path: str | Path) -> tuple[int | None, int | None]:
    """The columns of the open and the close. At least one is found."""
    if price_at not in (None, "open", "close"):
        raise InputError(f"price_at is {price_at!r}. Give 'open' or 'close'.")
    start = sheet.date_column
    if not sheet.header and len(sheet.rows[0]) >= start + 5:
        o, high, low, c = (sheet.numbers(start + n) for n in range(1, 5))
        if all(
            b <= min(x, y) <= max(x, y) <= t for x, t, b, y in zip(o, high, low, c, strict=True)
        ):
            return start + 1, start + 4
    opens, closes = sheet.find(_OPENS), sheet.find(_CLOSES)
    lone = sheet.find(("price", "priceusd")) if sheet.header else None
    if opens is not None or closes is not None:
        return opens, lone if closes is None else closes
    stamp = plain(_heading(sheet, start))
    if lone is not None and price_at is None:
        coin_metrics = (
            stamp in ("time", "date")
            and plain(sheet.header[lone]) == "priceusd"
            and len(sheet.header) > 2
        )
        price_at = "open" if stamp == "snappedat" else "close" if coin_metrics else None
    if lone is None and start == 0 and not any(cell for row in sheet.rows for cell in row[2:]):
        lone = 1
    if lone is None:
        raise InputError(
            f"{path} has no opens or closes among {', '.join(sheet.header) or 'its cells'}. "
            "Head one of them 'open' or 'close'."
        )
    if price_at is None:
        raise InputError(
            f"{path}: {_heading(sheet, lone)!r} could be each day's open or its close, and a close "
            "taken for an open leaks a day of the future. Say which with --price-at."
        )
    return (lone, None) if price_at == "open" else (None, lone)
