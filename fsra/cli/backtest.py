"""`fsra backtest` runs a strategy on a price file, and `fsra run` in a study's windows."""

import json
import math
import re
import runpy
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from fsra import paths
from fsra.agents.graph import Agent
from fsra.agents.memory.agent import MemoryAgent
from fsra.baselines.rules import DEFAULTS, Rule, variant_of
from fsra.cli.options import add_command, add_model_flags, given, lab_options, lab_parameters, note
from fsra.cli.sources import add_market_flags, market_of
from fsra.data.controls import CONTROLS
from fsra.data.coverage import warn_of_news
from fsra.errors import InputError, NotRecorded, unknown
from fsra.evidence import verdict
from fsra.experiment import STRATEGIES, Pair, StrategyLike
from fsra.lab import Lab
from fsra.notebooks import typed
from fsra.run import Results, Run
from fsra.setting import Setting

_NAMES = (
    f"{', '.join(STRATEGIES)}; a variant such as fs_reasoning:no_reflection or sma:crossings; "
    "or your own, as in strategy.py:momentum"
)


def register(commands: Any) -> None:
    single = add_command(commands, "backtest", backtest, "run a strategy on a file of daily prices")
    add = single.add_argument
    add("prices", metavar="PRICES", help="CSV, Excel, Parquet or JSON, with an open or a close")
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
    add("--verdict", action="store_true", help="also test whether the result is skill or luck")
    add_market_flags(single)

    grid = add_command(commands, "run", run, "run or record strategies in a study's windows")
    add = grid.add_argument
    add("strategies", nargs="+", metavar="STRATEGY", help=_NAMES)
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


def _named(spec: str) -> StrategyLike:
    """One of the kit's strategies, or a function or an agent from the user's own file."""
    found = re.fullmatch(r"(.+\.py)(?::(\w*))?", spec)
    if not found:
        return spec
    if not Path(found[1]).is_file():
        raise InputError(f"There is no file {found[1]}. Check the path.")
    sys.path.insert(0, str(Path(found[1]).resolve().parent))  # as for a script
    defined = runpy.run_path(found[1], run_name="strategy")
    own = [
        name
        for name, value in defined.items()
        if isinstance(value, Agent | MemoryAgent) or getattr(value, "__module__", "") == "strategy"
    ]
    name = found[2] or (own[0] if len(own) == 1 else "")
    if name not in defined:
        raise unknown(f"strategy in {found[1]}:", name, own)
    strategy: StrategyLike = defined[name]
    return strategy


def _strategy(args: Namespace, lab: Lab) -> StrategyLike:
    name = args.strategy.partition(":")[0]
    if not args.parameter:
        return _named(args.strategy)
    if name not in DEFAULTS:
        raise InputError(
            f"{args.strategy} takes no -p. Only these do: {', '.join(list(DEFAULTS)[1:])}."
        )
    values = {"inverted": lab.protocol.inverted_macd} if name == "macd" else {}
    values |= {key: typed(key, value, DEFAULTS[name]) for key, value in args.parameter}
    return Rule(name, values, **variant_of(args.strategy))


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
    results = _results(lab, [(_strategy(args, lab), setting)], args.json)
    if results is None:
        return
    if results.missing:
        raise NotRecorded(str(results.missing[0]))
    runs = results.runs
    summary = _as_json(runs[0])
    if len(runs) > 1:
        columns = {name: [run.metrics[name] for run in runs] for name in runs[0].metrics}
        summary |= _finite({name: fmean(values) for name, values in columns.items()})
        summary["spread"] = {
            n: None if summary[n] is None else stdev(v) for n, v in columns.items()
        }
        summary["repeats"] = [_as_json(run) for run in runs]
    judged = verdict(runs) if args.verdict else None
    if judged and args.out:
        lab.save(judged)
    if args.json:
        found = (
            {"sentences": judged.sentences, "rows": [*map(_finite, judged.table.records)]}
            if judged
            else None
        )
        print(json.dumps(summary | given({"verdict": found})))
        return
    print(*runs, sep="\n\n")
    if len(runs) > 1:
        mean, spread = summary["total_return"], summary["spread"]["total_return"]
        print(f"\nTotal return over {len(runs)} runs: mean {mean:z.2f}%, sd {spread:.2f}.")
    if judged:
        print(f"\n{judged}")


def run(args: Namespace) -> None:
    lab = _lab(args, study=args.study)
    settings = lab.settings(args.asset, args.regime, control=args.control)
    strategies = [_named(spec) for spec in args.strategies]
    results = _results(lab, [(s, place) for place in settings for s in strategies], args.json)
    if results is None:
        return
    if args.json:
        print(json.dumps([_as_json(run) for run in results.runs]))
    elif results.runs:
        print(*results.runs, sep="\n\n")
    if results.missing:
        raise NotRecorded("\n".join(map(str, results.missing)))


def _finite(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in values.items()
    }


def _as_json(run: Run) -> dict[str, Any]:
    about = {**asdict(run.labels), "source": run.source, "synthetic": run.synthetic}
    return {
        **_finite(run.metrics),
        "actions": run.actions,
        **about,
        "parameters": dict(run.parameters),
        "cutoff": run.cutoff,
        "note": run.note,
    }
