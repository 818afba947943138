"""The flags that commands share: those of a lab, and those that say how to read a user's files.

A lab's flags come from the table in lab/options.py.
"""

import json
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fsra.data.hints import CHOICES, NO_HINTS
from fsra.errors import InputError, unknown
from fsra.lab.options import OPTIONS, TERMS, Option, placed, refuse_slips
from fsra.lab.strategies import CATALOGUE
from fsra.llm.store import Store
from fsra.market import PERIODS_PER_YEAR, TIMINGS, UNNAMED

NAMES = (
    f"{', '.join(CATALOGUE)}; a variant such as fs_reasoning:no_reflection or sma:crossings; "
    "or your own, as in agent.toml or agent.py:decide, which may make its own OpenAI calls"
)
_PASSED_ON = ("news", "filings", "asset", "name", "kind", "timing", "allow_gaps", "currency")
_WANTED = {bool: "true or false", int: "a whole number", float: "a number", dict: "a JSON object"}


def note(text: object) -> None:
    """Print to standard error, which keeps the results on standard output apart."""
    print(text, file=sys.stderr, flush=True)


def add_command(commands: Any, name: str, handler: Any, summary: str) -> ArgumentParser:
    """The parser of a new command, whose `handler` is called with its arguments."""
    # An abbreviated flag would stop working when a later one begins the same way.
    parser: ArgumentParser = commands.add_parser(
        name, help=summary, description=summary, allow_abbrev=False
    )
    parser.set_defaults(handler=handler)
    return parser


def add_parameter_flag(parser: ArgumentParser, what: str) -> None:
    """Add -p NAME VALUE, which may be repeated, with `what` it does."""
    pair = ("NAME", "VALUE")
    parser.add_argument(
        "-p", "--parameter", nargs=2, action="append", default=[], metavar=pair, help=what
    )


def typed(name: str, value: Any, defaults: Mapping[str, Any]) -> Any:
    """A parameter's value. The text of -p is read as the type of its default."""
    if name not in defaults:
        raise unknown("parameter", name, defaults)
    kind = type(defaults[name])
    if isinstance(value, str) and kind in (list, tuple):
        return [part.strip(" '\"") for part in value.strip("[]").split(",") if part.strip()]
    if not (isinstance(value, str) and kind in _WANTED):
        return value
    with suppress(ValueError):
        found = json.loads(value.lower() if kind is bool else value)
        if type(found) is kind or (type(found), kind) == (int, float):
            return found
    raise InputError(f"The parameter {name} must be {_WANTED[kind]}, not {value!r}.")


def _how_read(option: Option) -> dict[str, Any]:
    if option.kind is bool:
        return {"action": "store_true"}
    if option.kind is list:
        return {"action": "append", "metavar": option.metavar}
    if option.keys:
        shown = tuple(option.metavar.split())
        return {"type": option.kind, "nargs": len(option.keys), "metavar": shown}
    return {
        "type": option.kind if isinstance(option.kind, type) else str,
        "choices": option.choices or None,
        "metavar": option.metavar or None,
    }


def add_term_flags(parser: ArgumentParser, without: tuple[str, ...] = ()) -> None:
    """Add --fee, --benchmark and --risk-free, less the options that are named in `without`."""
    for option in OPTIONS:
        if option.name in TERMS and option.name not in without:
            parser.add_argument(option.flag, help=option.help, **_how_read(option))


def add_model_flags(parser: ArgumentParser, without: tuple[str, ...] = ()) -> None:
    """Add the flags that choose a model and pay for it, less the options named in `without`."""
    group = parser.add_argument_group(
        "model", "Replies are replayed unless --live, --base-url or --max-cost is given."
    )
    for option in OPTIONS:
        if option.name not in (*TERMS, *without):
            group.add_argument(option.flag, help=option.help, **_how_read(option))


def _values(args: Namespace, place: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for option in placed(place):
        value = getattr(args, option.flag.lstrip("-").replace("-", "_"), None)
        if value is None or value is False:
            continue
        if option.keys:
            values.update(zip(option.keys, value, strict=True))
        else:
            values[option.name] = value
    return values


def lab_options(args: Namespace) -> dict[str, Any]:
    """What the flags set in a notebook's `options`."""
    return given({**_values(args, "lab"), "settings": _values(args, "profile") or None})


def lab_parameters(args: Namespace) -> dict[str, Any]:
    """What the flags set among a notebook's other parameters."""
    flags = vars(args)
    # With an endpoint it may be a real name, which the server will know.
    if not any(flags.get(name) for name in ("live", "base_url", "max_cost", "dry_run", "provider")):
        refuse_slips(flags.get("model") or (), Store(flags.get("cache")))
    return _values(args, "parameter")


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that are not None."""
    return {name: value for name, value in values.items() if value is not None}


def add_market_flags(parser: ArgumentParser) -> None:
    """Add the flags that name the files beside a file of prices, and say how to read them."""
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
