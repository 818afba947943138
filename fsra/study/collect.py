"""Collect one asset's files into a folder, and write the study that names them.

A stored day never changes. Collecting again adds only what is lacking, on the stored scale.
"""

import csv
import io
import json
import math
import re
import time
import warnings
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from itertools import chain, count
from pathlib import Path
from statistics import median_low

from fsra import paths, progress
from fsra.data.bars import SMALLEST_SPLIT
from fsra.data.market import read_market
from fsra.data.public import OUTLETS, fetch_articles, fetch_prices, is_redirect, read_chain_export
from fsra.errors import DataWarning, InputError, option, warn
from fsra.files import read_settings, read_text, settings_text, write_text
from fsra.market import DAY, DEFAULTS, LONGEST_CLOSURE, Window, as_day
from fsra.market.coverage import COINS, base_symbol
from fsra.study import VALIDATION

HISTORY = 730 * DAY  # before the window, for indicators and for training forecasters
VALIDATION_DAYS = 60
PAUSE = 1.0  # seconds between requests for news
_LEGAL_FORM = re.compile(
    r"(,? (Inc|Corp|Corporation|& Co|Co|Ltd|Limited|plc|AG|SE|N\.V|S\.A)\.?)+$"
)
_Rows = Mapping[date, Mapping[str, float]]
_PRICES = ("open", "high", "low", "close")


def collect(
    symbol: str,
    start: date | str,
    end: date | str,
    folder: str | Path = ".",
    *,
    name: str = "",
    kind: str | None = None,
    outlets: Sequence[str] = OUTLETS,
    articles: int = 10,
    full_text: bool = False,
    statistics: str | Path | None = None,
) -> Path:
    """Collect an asset's prices and news, and write a study of them.

    Whatever the folder already has is not fetched again, and no stored day changes.

    Args:
        symbol: Yahoo Finance's, such as "BTC-USD" or "MSFT".
        start: The day of the first decision.
        end: The day that values the portfolio.
        folder: Where the files go.
        name: The asset's name, which the news is searched for. The default is Yahoo's.
        kind: "cryptocurrency", "stock" or "index". The default is told from the symbol.
        outlets: The sites that news may come from. None at all allows any.
        articles: The most articles a day, up to 100. With 0, no news is collected.
        full_text: Also fetch each article's page for its text.
        statistics: The path of an export of Coin Metrics or Dune, to import.

    Returns:
        The path of the study file.
    """
    start, end = as_day(start), as_day(end)
    folder = Path(folder)
    stem = paths.slug(symbol)
    _check(symbol, start, end, articles)
    kind = kind or _kind_of(symbol)
    prices, about_file = folder / f"{stem}_prices.csv", folder / f"{stem}_about.json"
    files = {"prices": prices.name}
    study, imported = folder / f"{stem}.toml", folder / f"{stem}_statistics.csv"
    is_resumed = about_file.exists() or study.exists()
    days = read_chain_export(statistics, symbol) if statistics else {}
    if statistics and imported.exists() and (not is_resumed or imported.samefile(statistics)):
        raise _not_ours(imported)
    if not _covers(prices, kind, start, end):
        if prices.exists() and not is_resumed:
            raise _not_ours(prices)
        _collect_prices(symbol, start, end, prices, about_file)
    if days:
        add_days(imported, days)
        files["statistics"] = imported.name
    about = json.loads(read_text(about_file)) if about_file.exists() else {}
    currency = about.get("currency", "")
    name = name or COINS.get(base_symbol(symbol)) or _short_name(about.get("name", ""), currency)
    # Only the windows are wanted. A jump is judged when the study is run.
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        market = read_market(prices, asset=symbol, kind=kind, real_moves=True, stamped="start")
    windows = _windows(market.days, start, end)
    market.window(*windows["test"])
    news = folder / f"{stem}_news"
    if articles:
        wanted = market.news_days(*windows.values())
        wanted += market.fresh_days(market.index(windows["test"].end))  # `fsra forward` decides it
        _collect_news(news, name or base_symbol(symbol), wanted, outlets, articles, full_text)
    if any(news.glob("*.json")):
        files["news"] = news.name
    asset = {"name": name, "kind": kind, "currency": currency, **files}
    if kind != "cryptocurrency" and any(day.weekday() > 4 for day in market.days):
        asset["stamped"] = "start"  # Yahoo's dates are the exchange's own, as in Riyadh
    return _write_study(study, base_symbol(symbol), asset, windows)


def _kind_of(symbol: str) -> str:
    if symbol.startswith("^"):
        return "index"
    return "cryptocurrency" if re.search(r"-[A-Za-z]{3,4}$", symbol) else "stock"


def _short_name(name: str, currency: str) -> str:
    """As the news writes it: "Apple" for "Apple Inc.", and "Cardano" for "Cardano EUR"."""
    return _LEGAL_FORM.sub("", name.removesuffix(f" {currency}"))


def _check(symbol: str, start: date, end: date, articles: int) -> None:
    if not re.fullmatch(r"\^?\w[\w.=&-]{0,30}", symbol):
        raise InputError(f"{symbol!r} is not a symbol. Give Yahoo's, such as BTC-USD or MSFT.")
    if not start < end <= datetime.now(UTC).date():
        raise InputError(f"The dates are {start} to {end}. End after the start, and by today.")
    if not 0 <= articles <= 100:  # above that, gnews ignores the dates
        raise InputError(f"{articles} articles a day is out of range. Give 0 to 100.")


def _covers(path: Path, kind: str, start: date, end: date) -> bool:
    if not path.exists():
        return False
    days = read_market(path, kind=kind, stamped="start").days
    return days[0] <= start - VALIDATION_DAYS * DAY and end <= days[-1]


def _windows(days: Sequence[date], start: date, end: date) -> dict[str, Window]:
    """Each begins and ends on a day with a price."""
    test = [day for day in days if start <= day <= end]
    if len(test) < 2:
        raise InputError(f"The prices run from {days[0]} to {days[-1]}. Choose dates within those.")
    earlier = [day for day in days if test[0] - VALIDATION_DAYS * DAY <= day < test[0]]
    validation = {VALIDATION: Window(earlier[0], test[0])} if earlier else {}
    return {**validation, "test": Window(test[0], test[-1])}


def _collect_prices(symbol: str, start: date, end: date, path: Path, about: Path) -> None:
    """The name and the currency are kept too, so that a resumed run writes the same study."""
    stored = sorted(_stored_rows(path))
    # Reaching into the stored days gives the scale, and leaves no gap beside them.
    first, last = min([start - HISTORY, *stored[-5:]]), max([end + LONGEST_CLOSURE, *stored[:5]])
    frame = fetch_prices(symbol, first, last)
    today = datetime.now(UTC).date()
    bars = {}
    for at, row in frame.rename(columns=str.lower).iterrows():
        bar = {name: float(value) for name, value in row.items() if math.isfinite(value)}
        if "open" in bar:
            bars[at.date()] = bar if at.date() < today else {"open": bar["open"]}  # not closed yet
    if not about.exists():
        write_text(about, json.dumps(frame.attrs) + "\n")
    add_days(path, _on_stored_scale(path, bars))


def _stored_rows(path: Path) -> dict[date, dict[str, str]]:
    """Each day's cells as they are written. A file in another layout is someone else's."""
    if not path.exists():
        return {}
    rows = list(csv.DictReader(io.StringIO(read_text(path))))
    try:
        by_day = {date.fromisoformat(row["date"]): row for row in rows if None not in row}
    except (KeyError, TypeError, ValueError):
        by_day = {}
    if not rows or len(by_day) < len(rows):
        raise _not_ours(path)
    return by_day


def _not_ours(path: Path) -> InputError:
    return InputError(
        f"{path} is not as collecting writes it, so it is left alone. Move it, or collect into "
        "another folder."
    )


def add_days(path: Path, fetched: _Rows) -> None:
    """Add the days that the file lacks, and finish a last day that had only opened."""
    rows = _stored_rows(path)
    unfinished = [day for day in sorted(rows)[-1:] if rows[day].get("close") == ""]
    for day, numbers in fetched.items():
        if day not in rows or day in unfinished:
            kept = {name: cell for name, cell in rows.get(day, {}).items() if cell}
            rows[day] = {"date": str(day), **{k: repr(v) for k, v in numbers.items()}, **kept}
    text = io.StringIO()
    names = list(dict.fromkeys(name for row in rows.values() for name in row))
    writer = csv.DictWriter(text, names, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows[day] for day in sorted(rows))
    write_text(path, text.getvalue())


def _on_stored_scale(path: Path, fetched: _Rows) -> _Rows:
    """Yahoo rescales its history after each dividend or split. New days take the file's scale."""
    stored = _stored_rows(path)
    if not stored:
        return fetched
    try:
        scales = [
            float(row["open"]) / fetched[day]["open"]
            for day, row in sorted(stored.items())
            if row["open"] and fetched.get(day, {}).get("open", 0) > 0
        ]
    except (KeyError, ValueError):
        raise _not_ours(path) from None
    if not scales:
        raise InputError(
            f"The new prices share no day with {path}, so they cannot be joined to it. Collect "
            "into another folder."
        )
    # A median, since a single day may have been corrected.
    first, before, after = min(stored), median_low(scales[:5]), median_low(scales[-5:])
    return {day: _scaled(bar, before if day < first else after) for day, bar in fetched.items()}


def _scaled(bar: Mapping[str, float], scale: float) -> dict[str, float]:
    shares = 1 / scale if max(scale, 1 / scale) > SMALLEST_SPLIT else 1
    return {name: value * (scale if name in _PRICES else shares) for name, value in bar.items()}


def _write_study(
    path: Path, symbol: str, asset: dict[str, str], windows: dict[str, Window]
) -> Path:
    """A study that is already there may have been edited, so another one gets a new name.

    It keeps the first one's format, so that the replies bought for that one still serve.
    """
    first = read_settings(path, newest=DEFAULTS) if path.exists() else {}
    days = {name: list(window) for name, window in windows.items()}
    table = {key: text for key, text in asset.items() if text} | {"windows": days}
    settings = {"format": first.get("format", DEFAULTS), "assets": {symbol: table}}
    for free in chain([path], (path.with_stem(f"{path.stem}_{number}") for number in count(2))):
        if not free.exists():
            write_text(free, settings_text(settings))
        if read_settings(free, newest=DEFAULTS) == settings:
            break
    return free


def _collect_news(
    folder: Path,
    query: str,
    days: Sequence[date],
    outlets: Sequence[str],
    most: int,
    full_text: bool,
) -> None:
    """An empty reply leaves no file, since a refusal looks the same. The next run asks again."""
    lacking = [day for day in days if not (folder / f"{day}.json").exists()]
    if not lacking:
        return
    empty = 0
    texts: list[str] = []
    with progress.bar("News", len(lacking), "days") as bar:
        for day in lacking:
            if found := fetch_articles(query, day, outlets, most, full_text, PAUSE):
                if full_text and not texts:
                    _check_links([article["url"] for article in found], folder)
                write_text(folder / f"{day}.json", json.dumps(found, indent=1) + "\n")
                texts += [article["content"] for article in found]
            else:
                empty += 1
            bar.update()
            time.sleep(PAUSE)
    if empty:
        warn(
            f"{empty} of {len(days)} days had no news of {query}. Run the same command to ask for "
            "them again, or allow more outlets."
        )
    if full_text and "" in texts:
        warn(
            f"{texts.count('')} of {len(texts)} articles have only their headline, since a paywall "
            f"or a redirect hid their page. To ask for a day again, delete its file in {folder}."
        )


def _check_links(urls: Sequence[str], folder: Path) -> None:
    """Stop before a whole collection is saved without the texts that were asked for."""
    if all(map(is_redirect, urls)) and not any(folder.glob("*.json")):
        raise InputError(
            "Google News gives links that only a browser can follow, so no text was fetched. Run "
            '`pip install "gnews[playwright]"` and `playwright install chromium`, or leave out '
            f"{option('full_text', True)}."
        )
