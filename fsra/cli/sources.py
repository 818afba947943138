"""The flags that name a user's files and say how to read them."""

from argparse import ArgumentParser, Namespace

from fsra.data.hints import CHOICES, NO_HINTS
from fsra.data.market import read_market
from fsra.market import PERIODS_PER_YEAR, TIMINGS, UNNAMED, Market


def add_market_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--news", metavar="PATH", help="a file of dated articles, or a folder of daily files")
    add("--stats", metavar="PATH", help="a file of daily statistics, or a folder of daily files")
    add("--filings", metavar="PATH", help="dated 10-Q and 10-K texts, for the memory agent")
    add("--asset", default=UNNAMED, metavar="SYMBOL", help="its name in prompts")
    add("--name", default="", help="its full name, for prompts and to check the news against")
    add("--currency", default="USD", metavar="CODE", help="of the prices (default: USD)")
    add("--kind", default="cryptocurrency", choices=PERIODS_PER_YEAR)
    add("--timing", default="open", choices=TIMINGS, help="when each day's decision is made")
    add = parser.add_argument_group(
        "ambiguous files", "An error says when one of these is needed."
    ).add_argument
    add("--price-at", choices=CHOICES["price_at"], help="what a lone price column holds")
    add("--price-column", metavar="COLUMN", help="the heading or the number of the prices' column")
    add("--sheet", metavar="NAME", help="the sheet of a workbook of prices")
    add("--day-first", action="store_true", default=None, help="01/02 is 1 February")
    add("--month-first", action="store_false", dest="day_first", help="01/02 is 2 January")
    add("--decimal", choices=CHOICES["decimal"], metavar="MARK", help="the decimal mark")
    add("--keep", choices=CHOICES["keep"], help="which of two rows for one day counts")
    add("--timezone", metavar="ZONE", help="of times that state none (default: UTC)")
    add("--allow-gaps", action="store_true", help="pass over days with no usable price")


def market_of(args: Namespace) -> Market:
    names: tuple[str, ...] = (
        "news",
        "filings",
        "asset",
        "name",
        "kind",
        "timing",
        "allow_gaps",
        "currency",
    )
    names += tuple(vars(NO_HINTS))
    return read_market(args.prices, statistics=args.stats, **{n: getattr(args, n) for n in names})
