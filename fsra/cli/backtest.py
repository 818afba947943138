"""`fsra backtest` runs a strategy on a price file, and `fsra run` in a study's windows."""

import json
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from fsra import paths
from fsra.cli.options import add_command, add_model_flags, given, lab_options, lab_parameters, note
from fsra.cli.output import print_backtest, print_runs
from fsra.cli.sources import add_market_flags, market_of
from fsra.cli.strategies import NAMES, named, with_parameters
from fsra.errors import InputError, NotRecorded
from fsra.evidence import Verdict, verdicts
from fsra.lab import Lab
from fsra.lab.experiment import Pair
from fsra.lab.setting import Setting
from fsra.market.controls import CONTROLS
from fsra.market.coverage import warn_of_news
from fsra.run.results import Results


def register(commands: Any) -> None:
    single = add_command(commands, "backtest", backtest, "run a strategy on a file of daily prices")
    add = single.add_argument
    add("prices", metavar="PRICES", help="CSV, Excel, Parquet or JSON, with an open or a close")
    add("--strategy", required=True, metavar="NAME", help=NAMES)
    add("--start", metavar="DAY", help="the first decision (default: the first day)")
    add("--end", metavar="DAY", help="the day whose open values the portfolio (default: the last)")
    add("--fee", type=float, metavar="F", help="a share of each trade (default: 0.004)")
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
    add_market_flags(single)

    grid = add_command(commands, "run", run, "run or record strategies in a study's windows")
    add = grid.add_argument
    add("strategies", nargs="+", metavar="STRATEGY", help=NAMES)
    add(
        "--study",
        default="sample",
        metavar="S",
        help="fsra, cryptotrade, investorbench, sample (the default) or a .toml file",
    )
    add("--asset", action="append", metavar="SYMBOL", help="may be repeated (default: all)")
    add(
        "--regime",
        action="append",
        metavar="WINDOW",
        help="may be repeated (default: all test windows)",
    )
    for parser in (single, grid):
        parser.add_argument(
            "--control", choices=CONTROLS, default="", help="change what the strategy is shown"
        )
        parser.add_argument(
            "--verdict", action="store_true", help="also test whether the result is skill or luck"
        )
        parser.add_argument("--json", action="store_true", help="print JSON")
        parser.add_argument(
            "--out",
            metavar="DIR",
            help="where manifests and a verdict go (default: the working cache)",
        )
        add_model_flags(parser)


def _lab(args: Namespace, **more: Any) -> Lab:
    options = {**lab_parameters(args), **lab_options(args), **more}
    return Lab(**options, out=args.out or args.cache or paths.working_cache(), dry_run=args.dry_run)


def _results(lab: Lab, pairs: Sequence[Pair], as_json: bool) -> Results | None:
    """The results, or None after printing the estimate of a dry run."""
    if lab.dry_run:
        estimate = lab.estimate_pairs(pairs)
        print(json.dumps(asdict(estimate)) if as_json else estimate)
        return None
    results = lab.run_pairs(pairs)
    if any(run.calls for run in results.runs):
        client = lab.client
        note(f"{client.calls} model calls, {client.hits} cache hits, {client.budget}.")
        note(f"Manifests are in {lab.out / 'manifests'}.")
    return results


def _verdicts(args: Namespace, lab: Lab, results: Results) -> list[Verdict]:
    found = verdicts(results) if args.verdict else []
    return [lab.save(verdict) for verdict in found] if args.out else found


def backtest(args: Namespace) -> None:
    if len(args.model or ()) > 1:
        raise InputError("backtest takes one --model. Use `fsra run` to compare several.")
    lab = _lab(args, train=True)
    market = market_of(args)
    costs = replace(lab.protocol.costs, **given({"fee": args.fee, "gas": args.gas}))
    setting = Setting.in_market(market, args.start, args.end, lab.protocol, costs)
    setting = replace(setting, control=args.control)
    note(f"Read {market.detected}.")
    note(
        f"Costs: a fee of {100 * costs.fee:g}%, a gas charge of {costs.gas:g}, "
        f"{'with' if costs.overdraft else 'no'} overdraft."
    )
    if args.news:
        warn_of_news(market, setting.window)
    results = _results(lab, [(with_parameters(args, lab.protocol), setting)], args.json)
    if results is None:
        return
    if results.missing:
        raise NotRecorded(str(results.missing[0]))
    print_backtest(results.runs, _verdicts(args, lab, results), args.json)


def run(args: Namespace) -> None:
    lab = _lab(args, study=args.study)
    settings = lab.settings(args.asset, args.regime, control=args.control)
    strategies = [named(spec) for spec in args.strategies]
    results = _results(lab, [(s, place) for place in settings for s in strategies], args.json)
    if results is None:
        return
    print_runs(results.runs, _verdicts(args, lab, results), args.json)
    if results.missing:
        raise NotRecorded("\n".join(map(str, results.missing)))
