"""A user's files as a Market."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import compress, pairwise
from pathlib import Path
from typing import Any

from fsra import paths
from fsra.data import tickers
from fsra.data.days import Clock
from fsra.data.hints import NO_HINTS, Hints
from fsra.data.news import Texts
from fsra.data.prices import read_prices
from fsra.data.sheet import Sheet, read_sheet
from fsra.data.statistics import read_statistics
from fsra.data.tables import Source
from fsra.errors import InputError, noting, option, unknown, warn
from fsra.market import DAY, DEFAULTS, UNNAMED, Article, Basket, Market, check_kind_and_timing

_ENDINGS = re.compile(r"(\.(csv|tsv|txt|dat|jsonl?|ndjson|xls[xm]?|parquet|pq|gz|zip))+$", re.I)


def read_market(
    prices: Source | Sheet,
    *,
    news: Source | None = None,
    statistics: Source | None = None,
    filings: Source | None = None,
    asset: str = UNNAMED,
    name: str = "",
    kind: str = "cryptocurrency",
    timing: str = "open",
    allow_gaps: bool = False,
    synthetic: bool = False,
    currency: str = "USD",
    opened: dict[Any, Any] | None = None,
    **hints: Any,
) -> Market:
    """Read one asset's files, as they were exported.

    Each source is a DataFrame, or the path of a CSV, Excel, Parquet or JSON file. News, statistics
    and filings may also be a folder of daily files. A file that could be read in two ways is
    refused, with the option that settles it. So is a window across prices that cannot be true.
    What else a reader should know gives a `DataWarning`, and joins the notes of each result.

    Args:
        prices: Daily or intraday rows with a date, and an open or a close.
        news: Dated articles, each with a title, a text or both.
        statistics: A date and named numbers in each row.
        filings: Dated 10-Q and 10-K texts.
        asset: The ticker. It names the asset in prompts, and selects from files of several.
            Without it, results are named after the file, and prompts say "ASSET".
        name: The asset's full name, such as "Bitcoin".
        kind: "cryptocurrency", which trades every day, or "stock" or "index".
        timing: Whether decisions are made at each day's "open" or at its "close".
        allow_gaps: Pass over days with no price, or none above zero.
        synthetic: Mark the data as invented.
        currency: The code of the prices' currency.
        opened: To read many assets from the same files, give each call the same empty dictionary.
            Each file is then parsed once.
        **hints: Any of these, for a file that needs it:
            columns: Columns by heading or by number, as in "date=1,open=4,close=5", or
                "news: text=Tweet; statistics: list=values", or the same as a dictionary.
                "date,_,close" gives the roles in the file's order, and "date=Year+Month+Day" joins
                columns. Every file has the roles date, time, ticker ("none" if it is all one
                asset's) and list (one of several in JSON). Prices add open, high, low, close,
                adjusted, price, volume, dividend and split. News adds title, text and sentiment,
                and filings add text and form. Any other role of statistics is a statistic's name.
            adjust: Dividends and splits count if the file shows them. False takes the prices as
                they stand, and True insists that they are adjusted.
            real_moves: The days, or True for all, on which a jump or a price outside its bar
                is true, as in "2024-03-11" or a list.
            defaults: 1 reads and trades as a study of format 1 does, to replay older runs.
            timezone: The zone of the market's days and of times that state none, such as
                "America/New_York".
            stamped: Whether a bar's time is its "start", its "end", or the "eve" of its day.
            price_at: Whether a lone price column is the "open" or the "close".
            price_column: The heading or the number of that column, as text.
            day_first: Whether 01/02 is 1 February.
            decimal: The decimal mark, "." or ",".
            keep: Whether the "first" or the "last" of two rows for one time counts.
            sheet: The sheet of a workbook of prices.

    Returns:
        The market. Its `detected` says how the prices were read.
    """
    check_kind_and_timing(kind, timing)
    how, closes = _hints(hints), kind != "cryptocurrency"
    sources = [_located(source) for source in (prices, news, statistics, filings)]
    prices, news, statistics, filings = sources
    with noting() as notes:
        parse = partial(_parsed_once, {} if opened is None else opened, notes)
        sheet = parse(read_sheet, prices, how, "prices")
        fields, zone, moved = read_prices(tickers.select(sheet, asset, name), timing, not closes)
        clock = Clock(zone, closes and timing == "close", how.lenient)
        if statistics is not None:
            table = parse(read_sheet, statistics, how, "statistics")
            fields["statistics"] = read_statistics(table, asset, name, clock)
        if news is not None:
            fields["news"] = parse(Texts, news, how, "news", clock).news(asset, name)
        if filings is not None:
            texts = parse(Texts, filings, how, "filings", Clock(lenient=how.lenient))
            fields["filings"] = texts.filings(asset, name)
        if closes and fields.keys() & {"statistics", "news", "filings"}:
            _say_what_waits(sheet.name, moved, timing, how.lenient)
    title = ""
    if asset == UNNAMED and isinstance(prices, Path) and not how.lenient:
        title = min(tickers.tickers_of(sheet), default=file_symbol(prices))
    if allow_gaps:
        usable = [price > 0 for price in fields["prices"]]
        fields |= {key: list(compress(fields[key], usable)) for key in ("days", "prices")}
    market = Market(
        asset=title or asset,
        name=name,
        kind=kind,
        timing=timing,
        allow_gaps=allow_gaps,
        synthetic=synthetic,
        currency=currency,
        notes=_without_folders(notes, [*sources, sheet.name]),
        defaults=how.defaults or DEFAULTS,
        named_after=title,
        **fields,
    )
    return _after_the_close(market) if moved and closes and not how.lenient else market


def _parsed_once(
    opened: dict[Any, Any], notes: list[str], parse: Callable[..., Any], source: Any, *how: Any
) -> Any:
    """A source, parsed or else taken from `opened`. What was said of it then joins the `notes`."""
    key = source if isinstance(source, Path) else id(source), repr(how)
    if key not in opened:
        with noting() as said:
            opened[key] = parse(source, *how), said, source  # which keeps its id
    parsed, said, _ = opened[key]
    notes += said
    return parsed


def _say_what_waits(file: str, closes_only: bool, timing: str, lenient: bool) -> None:
    if closes_only and lenient:
        warn(
            f"{file} has closes only, so defaults 1 trade news from after a close at that close.",
            f"Add opens, or decide at the close with {option('timing', 'close')}.",
        )
    elif closes_only:
        warn(f"{file} has closes only, so each day's news waits for the next close.")
    elif timing == "close" and lenient:
        warn("Under defaults 1, news with a date and no time is traded at that day's close.")


def _after_the_close(market: Market) -> Market:
    """Each decision trades at the close before it, so it must not see what came after that."""
    days = market.days

    def following(day: date) -> date:
        position = bisect_right(days, day)
        return days[position] if days[0] - DAY <= day < days[-1] else day + (position > 0) * DAY

    news: dict[date, list[Article]] = {}
    for day in sorted(market.news):
        news.setdefault(following(day), []).extend(market.news[day])
    steps = pairwise([days[0] - DAY, *days])
    return replace(
        market,
        news=news,
        statistics={after: row for day, after in steps if (row := market.statistics.get(day))},
        filings=[replace(filing, day=following(filing.day)) for filing in market.filings],
    )


def _without_folders(notes: list[str], sources: list[Any]) -> tuple[str, ...]:
    """A result is shared, and must read the same wherever its files lie."""
    files = [Path(own) for own in sources if isinstance(own, str | Path)]
    for path in sorted(files, key=lambda path: -len(str(path))):
        notes = [note.replace(str(path), path.name) if path.name else note for note in notes]
    return tuple(dict.fromkeys(notes))


def file_symbol(path: str | Path) -> str:
    """BRK.B for "prices/BRK.B.csv.gz"."""
    return _ENDINGS.sub("", Path(path).name) or Path(path).name


def list_tickers(prices: Source | Sheet, **hints: Any) -> list[str]:
    """List the tickers in a price file, whether it has rows or columns for each.

    Args:
        prices: A path or a DataFrame, as for `read_market`.
        **hints: The same options as there.

    Returns:
        The tickers in alphabetical order. Each can be given to `read_market` as its `asset`.
        The list is empty if the file names none.
    """
    return tickers.tickers_of(read_sheet(_located(prices), _hints(hints)))


def _located(source: Any) -> Any:
    return paths.locate(source) if isinstance(source, str | Path) else source


def _hints(hints: dict[str, Any]) -> Hints:
    if strangers := hints.keys() - vars(NO_HINTS).keys():
        raise unknown("option", min(strangers), vars(NO_HINTS))
    return Hints(**hints)


def read_basket(
    prices: Source | Sequence[Source], assets: Sequence[str] | None = None, **options: Any
) -> Basket:
    """Read several assets for a portfolio.

    Args:
        prices: Paths or DataFrames, as for `read_market`. One may hold several tickers.
        assets: For one source, the tickers to take from it. For several, each one's symbol. The
            default is every ticker, and the file's name where a file has none.
        **options: Those of `read_market`, for all the assets. News and statistics that name their
            tickers go to their own assets.

    Returns:
        The basket of those assets on their common days.
    """
    sources = list(prices) if isinstance(prices, list | tuple) else [prices]
    if assets and len(sources) not in (1, len(assets)):
        raise InputError(
            f"There are {len(sources)} files of prices. Give as many symbols, or none."
        )
    hints = Hints(**{name: value for name, value in options.items() if name in vars(NO_HINTS)})
    opened = options.pop("opened", {})
    markets: dict[str, Market] = {}
    for number, source in enumerate(map(_located, sources)):
        listed = tickers.tickers_of(_parsed_once(opened, [], read_sheet, source, hints, "prices"))
        given = [assets[number]] if assets and len(sources) > 1 else assets
        if given and len(given) > 1 and not listed:
            raise InputError("The file of prices names no tickers. Give a file for each asset.")
        stem = file_symbol(source) if isinstance(source, Path) else ""
        stem = stem.partition(".")[0] if hints.lenient else stem
        for symbol in given or listed or [stem or f"ASSET{number + 1}"]:
            if symbol in markets:
                raise InputError(
                    f"Two files hold {symbol}. Leave one out, or name each, as in "
                    f"{option('assets', ['A', 'B'], flag='--asset A,B')}."
                )
            markets[symbol] = read_market(source, asset=symbol, opened=opened, **options)
    return Basket(markets)
