"""`fsra backtest` runs a strategy on a price file, and `fsra run` in a study's windows."""

import json
import math
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict, replace
from statistics import fmean, stdev
from typing import Any

from fsra import paths
from fsra.baselines.rules import DEFAULTS, Rule
from fsra.cli.options import add_command, add_model_flags, given, lab_options, lab_parameters, note
from fsra.data.market import read_market
from fsra.errors import InputError, NotRecorded
from fsra.experiment import STRATEGIES, Pair, StrategyLike
from fsra.lab import Lab
from fsra.market import PERIODS_PER_YEAR
from fsra.notebooks import typed
from fsra.run import Results, Run
from fsra.setting import Setting

_NAMES = (
    f"{', '.join(STRATEGIES)}, or a variant such as fs_reasoning:no_reflection or sma:crossings"
)


def register(commands: Any) -> None:
    single = add_command(commands, "backtest", backtest, "run a strategy on a file of daily prices")
    add = single.add_argument
    add("prices", metavar="PRICES", help="a CSV file with a date and an open or a close")
    add("--strategy", required=True, metavar="NAME", help=_NAMES)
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
    add("--news", metavar="PATH", help="a file of dated articles, or a folder of daily JSON files")
    add("--stats", metavar="PATH", help="a CSV file of daily statistics")
    add("--asset", default="ASSET", metavar="SYMBOL", help="its name in prompts")
    add("--kind", default="cryptocurrency", choices=PERIODS_PER_YEAR)
    add = single.add_argument_group(
        "ambiguous files", "An error says when one of these is needed."
    ).add_argument
    add("--price-at", choices=("open", "close"), help="what a lone price column holds")
    add("--day-first", action="store_true", default=None, help="01/02 is 1 February")
    add("--month-first", action="store_false", dest="day_first", help="01/02 is 2 January")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark")

    grid = add_command(commands, "run", run, "run or record strategies in a study's windows")
    add = grid.add_argument
    add("strategies", nargs="+", metavar="STRATEGY", help=_NAMES)
    add(
        "--study",
        default="sample",
        metavar="S",
        help="fsra, cryptotrade, sample (the default) or a .toml file",
    )
    add("--asset", action="append", metavar="SYMBOL", help="may be repeated (default: all)")
    add(
        "--regime",
        action="append",
        metavar="WINDOW",
        help="may be repeated (default: all test windows)",
    )
    for parser in (single, grid):
        parser.add_argument("--json", action="store_true", help="print JSON")
        parser.add_argument(
            "--out", metavar="DIR", help="where manifests go (default: the working cache)"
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


def _strategy(args: Namespace, lab: Lab) -> StrategyLike:
    name, _, variant = args.strategy.partition(":")
    if not args.parameter:
        return str(args.strategy)
    if name not in DEFAULTS or variant not in ("", "crossings"):
        raise InputError(
            f"{args.strategy} takes no -p. Only these do: {', '.join(list(DEFAULTS)[1:])}."
        )
    values = {"inverted": lab.protocol.inverted_macd} if name == "macd" else {}
    values |= {key: typed(key, value, DEFAULTS[name]) for key, value in args.parameter}
    return Rule(name, values, crossings=bool(variant))


def backtest(args: Namespace) -> None:
    if len(args.model or ()) > 1:
        raise InputError("backtest takes one --model. Use `fsra run` to compare several.")
    lab = _lab(args, train=True)
    how = {
        name: getattr(args, name) for name in ("asset", "kind", "price_at", "day_first", "decimal")
    }
    market = read_market(args.prices, news=args.news, statistics=args.stats, **how)
    costs = replace(lab.protocol.costs, **given({"fee": args.fee, "gas": args.gas}))
    setting = Setting.in_market(market, args.start, args.end, lab.protocol, costs)
    note(f"Read {market.detected}.")
    note(
        f"Costs: a fee of {100 * costs.fee:g}%, a gas charge of {costs.gas:g}, "
        f"{'with' if costs.overdraft else 'no'} overdraft."
    )
    results = _results(lab, [(_strategy(args, lab), setting)], args.json)
    if results is None:
        return
    if results.missing:
        raise NotRecorded(str(results.missing[0]))
    runs = results.runs
    if runs[0].calls and (quiet := sum(not market.view(e.day).news for e in runs[0].entries[:-1])):
        note(f"{quiet} of {len(runs[0].actions)} days had no news.")
    summary = _as_json(runs[0])
    if len(runs) > 1:
        columns = {name: [run.metrics[name] for run in runs] for name in runs[0].metrics}
        summary |= _finite({name: fmean(values) for name, values in columns.items()})
        summary["spread"] = {
            n: None if summary[n] is None else stdev(v) for n, v in columns.items()
        }
        summary["repeats"] = [_as_json(run) for run in runs]
    if args.json:
        print(json.dumps(summary))
        return
    print(*runs, sep="\n\n")
    if len(runs) > 1:
        mean, spread = summary["total_return"], summary["spread"]["total_return"]
        print(f"\nTotal return over {len(runs)} runs: mean {mean:z.2f}%, sd {spread:.2f}.")


def run(args: Namespace) -> None:
    lab = _lab(args, study=args.study)
    settings = lab.settings(args.asset, args.regime)
    results = _results(lab, [(s, place) for place in settings for s in args.strategies], args.json)
    if results is None:
        return
    if args.json:
        print(json.dumps([_as_json(run) for run in results.runs]))
    elif results.runs:
        print(*results.runs, sep="\n\n")
    if results.missing:
        raise NotRecorded("\n".join(map(str, results.missing)))


def _finite(values: dict[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in values.items()}


def _as_json(run: Run) -> dict[str, Any]:
    about = {**asdict(run.labels), "source": run.source, "synthetic": run.synthetic}
    return {
        **_finite(run.metrics),
        "actions": run.actions,
        **about,
        "parameters": dict(run.parameters),
        "note": run.note,
    }
