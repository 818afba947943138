"""Collect one asset's files into a folder, and write the study that names them."""

import json
import re
import time
from collections.abc import Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from fsra import paths, progress
from fsra.collect import clients
from fsra.collect.chain import read_chain_export
from fsra.data.market import read_market
from fsra.errors import InputError, warn
from fsra.files import read_text, write_text
from fsra.market import DAY, LONGEST_CLOSURE, Window, as_day
from fsra.market.symbols import COINS, base_symbol
from fsra.report.table import Table
from fsra.study import VALIDATION

HISTORY = 730 * DAY  # before the window, for indicators and for training forecasters
VALIDATION_DAYS = 60
PAUSE = 1.0  # seconds between requests for news


def collect(
    symbol: str,
    start: date | str,
    end: date | str,
    folder: str | Path = ".",
    *,
    name: str = "",
    kind: str | None = None,
    outlets: Sequence[str] = clients.OUTLETS,
    articles: int = 10,
    full_text: bool = False,
    statistics: str | Path | None = None,
) -> Path:
    """Returns the study file. Whatever the folder already has is not fetched again.

    `symbol` is Yahoo's, and `name` is what the news is searched for. `articles` is the most a day.
    """
    start, end, folder, stem = as_day(start), as_day(end), Path(folder), paths.slug(symbol)
    _check(symbol, start, end, articles)
    kind = kind or (
        "index"
        if symbol[0] == "^"
        else "cryptocurrency"
        if re.search(r"-[A-Za-z]{3,4}$", symbol)
        else "stock"
    )
    name = name or COINS.get(base_symbol(symbol), "")
    asset = {"name": name, "kind": kind, "prices": f"{stem}_prices.csv"}
    if statistics:
        asset["statistics"] = f"{stem}_statistics.csv"
        days = read_chain_export(statistics, symbol)
        _write_csv(folder / asset["statistics"], [{"date": d, **row} for d, row in days.items()])
    if not _covers(folder / asset["prices"], kind, start, end):
        frame = clients.fetch_prices(symbol, start - HISTORY, end + LONGEST_CLOSURE)
        today = datetime.now(UTC).date()
        rows = [  # today has not closed
            {"date": at.date(), "open": float(o), "close": float(c) if at.date() < today else None}
            for at, o, c in frame.itertuples()
        ]
        _write_csv(folder / asset["prices"], rows)
    market = read_market(folder / asset["prices"], asset=symbol, kind=kind)
    windows = _windows(market.days, start, end)
    market.window(*windows["test"])
    news, wanted = folder / f"{stem}_news", market.news_days(*windows.values()) if articles else []
    _collect_news(news, name or base_symbol(symbol), wanted, outlets, articles, full_text)
    if any(news.glob("*.json")):
        asset["news"] = news.name
    return _write_study(folder / f"{stem}.toml", base_symbol(symbol), asset, windows)


def _check(symbol: str, start: date, end: date, articles: int) -> None:
    if not re.fullmatch(r"\^?\w[\w.=&-]{0,30}", symbol):
        raise InputError(f"{symbol!r} is not a symbol. Give Yahoo's, such as BTC-USD or MSFT.")
    if not start < end <= datetime.now(UTC).date():
        raise InputError(f"The dates are {start} to {end}. End after the start, and by today.")
    if not 0 <= articles <= 100:  # above that, gnews ignores the dates
        raise InputError(f"{articles} articles a day is out of range. Give 0 to 100.")


def _write_csv(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    write_text(path, Table.plain("", "", rows).to_csv(decimals=None))


def _covers(path: Path, kind: str, start: date, end: date) -> bool:
    if not path.exists():
        return False
    days = read_market(path, kind=kind).days
    return days[0] <= start - VALIDATION_DAYS * DAY and end <= days[-1]


def _windows(days: Sequence[date], start: date, end: date) -> dict[str, Window]:
    """Each begins and ends on a day with a price."""
    test = [day for day in days if start <= day <= end]
    if len(test) < 2:
        raise InputError(f"The prices run from {days[0]} to {days[-1]}. Choose dates within those.")
    earlier = [day for day in days if test[0] - VALIDATION_DAYS * DAY <= day < test[0]]
    validation = {VALIDATION: Window(earlier[0], test[0])} if earlier else {}
    return {**validation, "test": Window(test[0], test[-1])}


def _collect_news(folder: Path, query: str, days: Sequence[date], *how: Any) -> None:
    """An empty reply leaves no file, since a refusal looks the same. The next run asks again."""
    lacking, empty = [day for day in days if not (folder / f"{day}.json").exists()], 0
    if not lacking:
        return
    with progress.bar("News", len(lacking), "days") as bar:
        for day in lacking:
            if found := clients.fetch_articles(query, day, *how):
                write_text(folder / f"{day}.json", json.dumps(found, indent=1) + "\n")
            empty += not found
            bar.update()
            time.sleep(PAUSE)
    if empty:
        warn(
            f"{empty} of {len(days)} days had no news of {query}. Run the same command to ask for "
            "them again, or allow more outlets."
        )


def _write_study(
    path: Path, symbol: str, asset: dict[str, str], windows: dict[str, Window]
) -> Path:
    """A study that is already there may have been edited, so another one gets a new name."""
    lines = ["format = 1", "", f"[assets.{json.dumps(symbol, ensure_ascii=False)}]"]
    lines += [
        f"{key} = {json.dumps(text, ensure_ascii=False)}" for key, text in asset.items() if text
    ]
    lines += [f"windows.{name} = [{start}, {end}]" for name, (start, end) in windows.items()]
    text, stem, number = "\n".join(lines) + "\n", path.stem, 1
    while path.exists() and read_text(path) != text:
        path = path.with_stem(f"{stem}_{(number := number + 1)}")
    write_text(path, text)
    return path
