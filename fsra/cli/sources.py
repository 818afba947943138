"""The flags that name a user's files and say how to read them."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any

from fsra.data.hints import CHOICES, NO_HINTS
from fsra.data.market import read_market
from fsra.market import PERIODS_PER_YEAR, TIMINGS, UNNAMED, Market

_PASSED_ON = ("news", "filings", "asset", "name", "kind", "timing", "allow_gaps", "currency")


def add_market_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--news", metavar="PATH", help="a file of dated articles, or a folder of daily files")
    add("--stats", metavar="PATH", help="a file of daily statistics, or a folder of daily files")
    add("--filings", metavar="PATH", help="dated 10-Q and 10-K texts, for the memory agent")
    add("--asset", default=UNNAMED, metavar="SYMBOL", help="its ticker, in prompts and in files")
    add("--name", default="", help="its full name, for prompts and to check the news against")
    add("--currency", default="USD", metavar="CODE", help="of the prices (default: USD)")
    add("--kind", default="cryptocurrency", choices=PERIODS_PER_YEAR)
    add("--timing", default="open", choices=TIMINGS, help="when each day's decision is made")
    add(
        "--adjust",
        action=BooleanOptionalAction,
        help="count dividends and splits (default: if the file shows them)",
    )
    add(
        "--real-moves",
        nargs="?",
        const=True,
        metavar="DAYS",
        help="a jump on these days is true, as in 2024-03-11,2024-05-02; with none, every jump is",
    )
    add("--defaults", type=int, metavar="N", help="1 reads and trades as a study of format 1 does")
    group = parser.add_argument_group("ambiguous files", "An error says when one is needed.")
    add = group.add_argument
    add(
        "--columns",
        action="append",
        metavar="ROLES",
        help="by heading or number, as in date=1,close=5 or 'news: text=Tweet'; may be repeated",
    )
    add("--stamped", choices=CHOICES["stamped"], help="where in a bar its time lies")
    add("--price-at", choices=CHOICES["price_at"], help="what a lone price column holds")
    add("--price-column", metavar="COLUMN", help="the heading or the number of the prices' column")
    add("--sheet", metavar="NAME", help="the sheet of a workbook of prices")
    add("--day-first", action="store_true", default=None, help="01/02 is 1 February")
    add("--month-first", action="store_false", dest="day_first", help="01/02 is 2 January")
    add("--decimal", choices=CHOICES["decimal"], metavar="MARK", help="the decimal mark")
    add("--keep", choices=CHOICES["keep"], help="which of two rows for one time counts")
    add("--timezone", metavar="ZONE", help="of the market's days, and of times that state none")
    add("--allow-gaps", action="store_true", help="pass over days with no usable price")


def market_options(args: Namespace) -> dict[str, Any]:
    """The flags as keyword arguments of `read_market`."""
    options = {name: getattr(args, name) for name in (*_PASSED_ON, *vars(NO_HINTS))}
    return options | {
        "statistics": args.stats,
        "columns": ";".join(options["columns"] or ()) or None,
    }


def market_of(args: Namespace) -> Market:
    return read_market(args.prices, **market_options(args))
