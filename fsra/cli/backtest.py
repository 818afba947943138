"""`fsra backtest`: run a strategy on a file of prices."""

import io
from argparse import Namespace
from contextlib import redirect_stderr, suppress
from dataclasses import replace
from typing import Any

from fsra.cli.baskets import basket_of, wants_basket
from fsra.cli.options import add_command, given, note
from fsra.cli.output import print_backtest
from fsra.cli.running import add_running_flags, lab_of, results_of, verdicts_of
from fsra.cli.sources import add_market_flags, market_of
from fsra.cli.strategies import NAMES, with_parameters
from fsra.errors import FsraError, InputError, NotRecorded
from fsra.lab import Lab
from fsra.lab.setting import Setting, terms
from fsra.run.results import Results


def register(commands: Any) -> None:
    parser = add_command(commands, "backtest", backtest, "run a strategy on files of prices")
    add = parser.add_argument
    add("prices", metavar="PRICES", help="CSV, Excel, Parquet or JSON, daily or intraday")
    add("more_prices", nargs="*", metavar="PRICES", help="more assets, which share the cash")
    add("--basket", action="store_true", help="trade all of a file's tickers, with shared cash")
    add("--strategy", required=True, metavar="NAME", help=NAMES)
    add("--start", metavar="DAY", help="the first decision (default: the first day)")
    add("--end", metavar="DAY", help="the day whose open values the portfolio (default: the last)")
    add(
        "--fee",
        type=float,
        metavar="F",
        help="a share of each trade (default: 0.004 for a coin, 0.0005 for a stock)",
    )
    add(
        "--gas",
        type=float,
        metavar="G",
        help="units of the asset a trade (default: 0, or 0.00147 as released)",
    )
    add(
        "-p",
        "--parameter",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="fix a rule's parameter, as in -p window 20",
    )
    add_market_flags(parser)
    add_running_flags(parser)


def backtest(args: Namespace) -> None:
    if len(args.model or ()) > 1:
        raise InputError("backtest takes one --model. Use `fsra run` to compare several.")
    args.verdict |= args.trials is not None  # it serves nothing else here
    lab = lab_of(args, train=True)
    try:
        results = _results(args, lab)
    except NotRecorded:
        results = None if args.defaults or lab.client.live else _under_defaults_1(args, lab)
        if results is None:
            raise
        note("It replays under defaults 1, as it was recorded. A live run uses today's defaults.")
    if results is not None:
        print_backtest(results.runs, verdicts_of(args, lab, results), args.json)


def _under_defaults_1(args: Namespace, lab: Lab) -> Results | None:
    """Flags have no format, so replies bought under the earlier defaults are looked for."""
    with suppress(FsraError), redirect_stderr(io.StringIO()):
        return _results(Namespace(**{**vars(args), "defaults": 1}), lab)
    return None


def _results(args: Namespace, lab: Lab) -> Results | None:
    market = basket_of(args) if wants_basket(args) else market_of(args)
    costs = replace(terms(market, lab.protocol), **given({"fee": args.fee, "gas": args.gas}))
    setting = Setting.in_market(market, args.start, args.end, lab.protocol, costs)
    setting = replace(setting, control=args.control)
    note(f"Read {market.detected}.")
    in_cash = wants_basket(args) or not costs.starting_share
    start = "in cash" if in_cash else "with half in the asset, as in the papers"
    note(
        f"Costs: a fee of {100 * costs.fee:g}%, a gas charge of {costs.gas:g}, "
        f"{'with' if costs.overdraft else 'no'} overdraft. It starts {start}."
    )
    results = results_of(lab, [(with_parameters(args, lab.protocol), setting)], args)
    if results is not None and results.missing:
        raise NotRecorded(str(results.missing[0]))
    return results
