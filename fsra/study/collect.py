"""Collect one asset's files into a folder, and write the study that names them.

A stored day never changes. Collecting again adds only what is lacking, on the stored scale.
"""

import io
import json
import re
import time
import warnings
from collections.abc import Sequence
from datetime import UTC, date, datetime
from itertools import chain, count
from pathlib import Path
from statistics import median_low

import pandas as pd

from fsra import paths, progress
from fsra.data.market import read_market
from fsra.data.public import OUTLETS, fetch_articles, fetch_prices, is_redirect, read_chain_export
from fsra.data.splits import SMALLEST_SPLIT
from fsra.errors import DataWarning, InputError, option, warn
from fsra.files import read_settings, read_text, settings_text, write_text
from fsra.market import DAY, DEFAULTS, LONGEST_CLOSURE, Market, Window, as_day
from fsra.market.coverage import COINS, base_symbol
from fsra.study import VALIDATION

HISTORY = 730 * DAY  # before the window, for indicators and for training forecasters
VALIDATION_DAYS = 60
PAUSE = 1.0  # seconds between requests for news
_LEGAL_FORM = re.compile(
    r"(,? (Inc|Corp|Corporation|& Co|Co|Ltd|Limited|plc|AG|SE|N\.V|S\.A)\.?)+$"
)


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
    if not re.fullmatch(r"\^?\w[\w.=&-]{0,30}", symbol):
        raise InputError(f"{symbol!r} is not a symbol. Give Yahoo's, such as BTC-USD or MSFT.")
    if not start < end <= datetime.now(UTC).date():
        raise InputError(f"The dates are {start} to {end}. End after the start, and by today.")
    if not 0 <= articles <= 100:  # above that, gnews ignores the dates
        raise InputError(f"{articles} articles a day is out of range. Give 0 to 100.")
    is_coin = re.search(r"-[A-Za-z]{3,4}$", symbol)
    kind = kind or ("index" if symbol[0] == "^" else "cryptocurrency" if is_coin else "stock")
    study, prices, imported, news, about_file = (
        Path(folder, paths.slug(symbol) + ending)
        for ending in (".toml", "_prices.csv", "_statistics.csv", "_news", "_about.json")
    )
    is_resumed = about_file.exists() or study.exists()
    chain_days = read_chain_export(statistics, symbol) if statistics else {}
    if statistics and imported.exists() and (not is_resumed or imported.samefile(statistics)):
        raise _not_ours(imported)
    days = _market(prices, symbol, kind).days if prices.exists() else ()
    if not (days and days[0] <= start - VALIDATION_DAYS * DAY and end <= days[-1]):
        if days and not is_resumed:
            raise _not_ours(prices)
        _collect_prices(symbol, start, end, prices, about_file)

    about = json.loads(read_text(about_file)) if about_file.exists() else {}
    currency, ticker = about.get("currency", ""), base_symbol(symbol)
    # As the news writes it: "Apple" for "Apple Inc.", and "Cardano" for "Cardano EUR".
    short_name = _LEGAL_FORM.sub("", about.get("name", "").removesuffix(f" {currency}"))
    name = name or COINS.get(ticker) or short_name
    asset = {"name": name, "kind": kind, "currency": currency, "prices": prices.name}
    if chain_days:
        add_days(imported, pd.DataFrame.from_dict(dict(chain_days), orient="index"))
        asset["statistics"] = imported.name
    market = _market(prices, symbol, kind)
    windows = _windows(market, start, end)
    if articles:
        wanted = market.news_days(*windows.values())
        wanted += market.fresh_days(market.index(windows["test"].end))  # `fsra forward` decides it
        _collect_news(news, name or ticker, wanted, outlets, articles, full_text)
    if any(news.glob("*.json")):
        asset["news"] = news.name
    if kind != "cryptocurrency" and any(day.weekday() > 4 for day in market.days):
        asset["stamped"] = "start"  # Yahoo's dates are the exchange's own, as in Riyadh
    return _write_study(study, ticker, asset, windows)


def _market(prices: Path, symbol: str, kind: str) -> Market:
    """Only its days are wanted. A jump is judged when the study is run."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return read_market(prices, asset=symbol, kind=kind, real_moves=True, stamped="start")


def _windows(market: Market, start: date, end: date) -> dict[str, Window]:
    """Each begins and ends on a day with a price."""
    days = market.days
    if len(test := [day for day in days if start <= day <= end]) < 2:
        raise InputError(f"The prices run from {days[0]} to {days[-1]}. Choose dates within those.")
    earlier = [day for day in days if test[0] - VALIDATION_DAYS * DAY <= day < test[0]]
    validation = {VALIDATION: Window(earlier[0], test[0])} if earlier else {}
    return {**validation, "test": market.window(test[0], test[-1])}


def _collect_prices(symbol: str, start: date, end: date, path: Path, about: Path) -> None:
    """Yahoo rescales its history after each dividend or split. New days take the file's scale."""
    stored = _stored(path)
    # Reaching into the stored days gives the scale, and leaves no gap beside them.
    first = min([start - HISTORY, *stored.index[-5:]])
    last = max([end + LONGEST_CLOSURE, *stored.index[:5]])
    fetched = fetch_prices(symbol, first, last)
    bars = fetched.rename(columns=str.lower, index=lambda at: at.date()).dropna(subset="open")
    bars = bars[~bars.index.duplicated(keep="last")].astype(float)
    bars.loc[bars.index >= datetime.now(UTC).date(), "high":] = None  # it has not closed yet
    if len(stored):
        try:
            ratios = (stored["open"].map(float) / bars["open"][bars["open"] > 0]).dropna()
        except (KeyError, ValueError):
            raise _not_ours(path) from None
        if ratios.empty:
            raise InputError(
                f"The new prices share no day with {path}, so they cannot be joined to it. Collect "
                "into another folder."
            )
        # A median, since a single day may have been corrected.
        scale = pd.Series(median_low(ratios.iloc[-5:]), bars.index)
        scale[bars.index < stored.index[0]] = median_low(ratios.iloc[:5])
        shares = (1 / scale).where((scale > SMALLEST_SPLIT) | (1 / scale > SMALLEST_SPLIT), 1)
        bars = bars.mul(scale, axis=0).assign(volume=bars["volume"] * shares)
    if not about.exists():  # the name and the currency, so that a resumed run writes the same study
        write_text(about, json.dumps(fetched.attrs) + "\n")
    add_days(path, bars)


def _stored(path: Path) -> pd.DataFrame:
    """The cells as they are written, by day. A file in another layout is someone else's."""
    if not path.exists():
        return pd.DataFrame()
    text = io.StringIO(read_text(path))
    try:
        table = pd.read_csv(text, dtype=object, keep_default_na=False, na_values=[""])
        table = table.set_index("date").rename(index=date.fromisoformat).sort_index()
    except (KeyError, TypeError, ValueError):
        raise _not_ours(path) from None
    if table.empty or table.index.has_duplicates:
        raise _not_ours(path)
    return table


def _not_ours(path: Path) -> InputError:
    return InputError(
        f"{path} is not as collecting writes it, so it is left alone. Move it, or collect into "
        "another folder."
    )


def add_days(path: Path, fetched: pd.DataFrame) -> None:
    """Add the days that a CSV file lacks, and finish a last day that had only opened."""
    stored = _stored(path)
    is_open = "close" in stored and pd.isna(stored["close"].iloc[-1])
    new = fetched.drop(stored.index[:-1] if is_open else stored.index, errors="ignore")
    table = stored.combine_first(new.astype(object))[stored.columns.union(new.columns, sort=False)]
    write_text(path, table.sort_index().to_csv(index_label="date", lineterminator="\n"))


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
    texts: list[str] = []
    with progress.bar("News", len(lacking), "days") as bar:
        for day in lacking:
            if found := fetch_articles(query, day, outlets, most, full_text, PAUSE):
                are_unread = full_text and all(is_redirect(own["url"]) for own in found)
                if are_unread and not any(folder.glob("*.json")):  # or all would be saved so
                    raise InputError(
                        "Google News gives links that only a browser can follow, so no text was "
                        'fetched. Run `pip install "gnews[playwright]"` and `playwright install '
                        f"chromium`, or leave out {option('full_text', True)}."
                    )
                write_text(folder / f"{day}.json", json.dumps(found, indent=1) + "\n")
                texts += [article["content"] for article in found]
            bar.update()
            time.sleep(PAUSE)
    if empty := sum(not (folder / f"{day}.json").exists() for day in lacking):
        warn(
            f"{empty} of {len(days)} days had no news of {query}. Run the same command to ask for "
            "them again, or allow more outlets."
        )
    if full_text and "" in texts:
        warn(
            f"{texts.count('')} of {len(texts)} articles have only their headline, since a paywall "
            f"or a redirect hid their page. To ask for a day again, delete its file in {folder}."
        )
