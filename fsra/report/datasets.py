"""Tables about a study's data: its windows, and its news."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from fsra.baselines.rules import Rule
from fsra.data.sniff.sheet import read_sheet
from fsra.market.coverage import daily_articles, naming, share
from fsra.protocol import RELEASED
from fsra.report import names, printed
from fsra.report.exhibit import study_table
from fsra.report.printed import Row, where
from fsra.report.table import Table
from fsra.run.metrics import total_return
from fsra.simulator import simulate
from fsra.study import Study, fetch_news

# For each study, the paper and number of each table that prints its windows.
_PRINTED = {"fsra": [("fsra", 2)], "cryptotrade": [("cryptotrade", 1), ("fsra", 8)]}


def splits_tables(study: Study) -> list[Table]:
    """Tabulate a study's windows, beside the printed ones if it is a paper's.

    Args:
        study: From `load_study`, or `lab.study`.

    Returns:
        A table for each printed table of these windows, or else just one. Trends are in percent.
    """
    if study.paper not in _PRINTED:
        records = [_split(study, s, n) for s, a in study.assets.items() for n in a.windows]
        return [study_table(study, "splits", "Windows", records)]
    note = (
        "Trend, recomputed, runs from the start day's open to the end day's open, as the backtests "
        "do; after costs, it is buying and holding. A printed price is traced to the price in the "
        "data that is within a cent of it."
    )
    return [
        Table.plain(
            f"{paper}_table_{number}",
            f"Windows ({printed.PAPERS[paper]}'s Table {number})",
            _compared(study, where(printed.splits(), paper=paper, table=number)),
            [note],
        )
        for paper, number in _PRINTED[study.paper]
    ]


def _split(study: Study, symbol: str, name: str) -> dict[str, Any]:
    market, window = study.market(symbol), study.window(symbol, name)
    first, last = (market.prices[market.index(day)] for day in window)
    return {
        "data": names.data_label(study),
        "asset": symbol,
        "split": name,
        "start": window.start,
        "end": window.end,
        "days": len(market.span(window)),
        "trend_recomputed": 100 * (last / first - 1),
    }


def _compared(study: Study, rows: Sequence[Row]) -> list[dict[str, Any]]:
    quotes = {symbol: _quotes(study, symbol) for symbol in study.assets}
    records = []
    for row in rows:
        record = _split(study, row["asset"], row["split"])
        market, window = study.market(row["asset"]), study.window(row["asset"], row["split"])
        held = simulate(market, Rule("buy_and_hold"), window, RELEASED.costs).entries
        record["trend_after_costs"] = total_return([entry.net_worth for entry in held])
        record["trend_printed"] = row["trend"]
        record["trend_of_printed_prices"] = total_return([row["open"], row["close"]])
        for price, edge in (("open", "start"), ("close", "end")):
            record[f"{price}_printed"] = row[price]
            record[f"{price}_printed_is"] = _origin(
                row[price], quotes[row["asset"]], record[edge], edge
            )
        records.append(record)
    return records


def _quotes(study: Study, symbol: str) -> list[tuple[date, str, float]]:
    sheet = read_sheet(study.file(study.asset(symbol).prices))
    days = [moment.date() for moment in sheet.moments]
    return [
        (day, name, price)
        for name in ("open", "close", "high", "low")
        if (column := sheet.find([name])) is not None
        for day, price in zip(days, sheet.numbers(column), strict=True)
    ]


def _origin(
    price: float, quotes: Sequence[tuple[date, str, float]], expected: date, edge: str
) -> str:
    """Which price in the data a printed one is. An open wins over the close just before it."""
    found = [(day, name) for day, name, value in quotes if abs(value - price) < 0.011]
    if not found:
        return "not in the data"
    day, name = min(
        found,
        key=lambda f: (
            f[0] != expected,
            abs((f[0] - expected).days) > 3,
            f[1] != "open",
            abs(f[0] - expected),
        ),
    )
    return f"{edge} day's {name}" if day == expected else f"{name} of {day}"


def news_table(study: Study) -> Table:
    """Count each window's news, and how much of it names its own asset or another.

    Args:
        study: From `load_study`, or `lab.study`.

    Returns:
        A row for each asset and window. Shares are in percent.
    """
    records = []
    for symbol, asset in study.assets.items():
        market = study.market(symbol)
        fetch_news(market, list(asset.windows.values()))
        for name, window in asset.windows.items():
            daily = daily_articles(market, window)
            articles = [article for day in daily for article in day]
            texts = [f"{article.title} {article.body}" for article in articles]
            titles = [article.title or article.body for article in articles]
            record = {
                "asset": symbol,
                "split": name,
                "days": len(daily),
                "days_without_news": daily.count([]),
                "articles_a_day": len(articles) / len(daily),
                "articles_naming_it": share(texts, naming(symbol, asset.name)),
            }
            for other in study.assets.values():
                pattern = naming(other.symbol, other.name)
                record[f"titles_naming_{other.symbol}"] = share(titles, pattern)
            records.append(record)
    note = (
        "Shares are percentages of each day's distinct articles. A text names an asset if it has "
        "its name or its symbol as a word."
    )
    title = f"News coverage and relevance: {study.title}"
    return study_table(study, "news", title, records, [note])
