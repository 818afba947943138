"""The commands that run something: `backtest` on files, `run` in a study, and `probe`.

Results are printed as text or as JSON. `judge` and `forward` print theirs in the same form.
"""

import io
import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from fsra import evidence, paths
from fsra.agents.catalog import PORTFOLIO_AGENT_NAMES
from fsra.baselines.allocations import ALLOCATIONS, Allocator
from fsra.baselines.rules import DEFAULTS, Rule, variant_of
from fsra.cli.options import (
    NAMES,
    add_command,
    add_market_flags,
    add_model_flags,
    add_parameter_flag,
    add_term_flags,
    given,
    lab_options,
    lab_parameters,
    market_options,
    note,
    typed,
)
from fsra.data.market import read_basket, read_market
from fsra.errors import FsraError, InputError, NotRecorded, warn
from fsra.evidence import Comparison, Verdict, preference
from fsra.evidence.planning import plan_pairs
from fsra.evidence.timing import check_count
from fsra.files import digest
from fsra.lab import Lab, line_up, rival_name
from fsra.lab.benchmark import Measure
from fsra.lab.setting import Setting, terms
from fsra.lab.strategies import Pair, StrategyLike
from fsra.llm.spend import Estimate
from fsra.market import UNNAMED, Market
from fsra.market.controls import CONTROLS
from fsra.protocol import Protocol, Spec
from fsra.report import Several, Table
from fsra.report.tables import finite
from fsra.run import Missing, Run
from fsra.run.results import Results
from fsra.run.run import starting_share
from fsra.study import Study

_ONLY_FOR_BASKETS = {*ALLOCATIONS, *PORTFOLIO_AGENT_NAMES, "sleeves"} - {*DEFAULTS}
_RECALL = "recall_probe"
_STRATEGY = ("strategy", "variant", "model")
_STUDIES = "sample (the default), fsra, cryptotrade, investorbench"


def register(commands: Any) -> None:
    """Add the three commands to the `fsra` parser."""
    parser = add_command(commands, "backtest", backtest, "run a strategy on files of prices")
    add = parser.add_argument
    add("prices", metavar="PRICES", help="CSV, Excel, Parquet or JSON, daily or intraday")
    add("more_prices", nargs="*", metavar="PRICES", help="more assets, which share the cash")
    add("--basket", action="store_true", help="trade all of a file's tickers, with shared cash")
    add("--strategy", required=True, metavar="NAME", help=NAMES)
    add("--start", metavar="DAY", help="the first decision (default: the first day)")
    add("--end", metavar="DAY", help="the day whose open values the portfolio (default: the last)")
    add("--gas", type=float, help="units of the asset a trade (default: 0, or 0.00147 as released)")
    add_parameter_flag(parser, "fix a rule's parameter, as in -p window 20")
    add_market_flags(parser)
    _add_running_flags(parser)

    parser = add_command(commands, "run", run, "run or record strategies in a study's windows")
    add = parser.add_argument
    add("strategies", nargs="*", metavar="STRATEGY", help=f"{NAMES} (default: the study's)")
    add("--study", default="sample", help=f"{_STUDIES} or a .toml file")
    add("--asset", action="append", metavar="SYMBOL", help="may be repeated (default: all)")
    add("--regime", action="append", help="a window; may be repeated (default: all test windows)")
    add("--against", metavar="NAME", help="the strategy or the model to compare the others with")
    add("--each", action="store_true", help="print every run's figures before the summary")
    _add_running_flags(parser)

    summary = "ask whether a model can trade, and whether it follows facts or opinions"
    parser = add_command(commands, "probe", probe, summary)
    parser.add_argument("--json", action="store_true", help="print JSON, with a row for each model")
    parser.add_argument("--out", metavar="DIR", help="write the table here, as CSV and LaTeX")
    add_model_flags(parser, without=("protocol", "repeats", "prompts", "embedder", "train"))


def _add_running_flags(parser: ArgumentParser) -> None:
    add_term_flags(parser)
    add = parser.add_argument
    add("--control", choices=CONTROLS, default="", help="change what the strategy is shown")
    add("--verdict", action="store_true", help="also test whether each window shows skill or luck")
    add("--trials", type=int, metavar="N", help="how many strategies you tried, to allow for them")
    add("--edge", type=float, help="only say what it takes to see this daily gain: 0.001 is 0.1%%")
    add("--volatility", type=float, metavar="V", help="for --edge (default: that of the prices)")
    add("--json", action="store_true", help="print JSON")
    add("--out", metavar="DIR", help="where manifests and tables go (default: the working cache)")
    add_model_flags(parser)


def backtest(args: Namespace) -> None:
    """Run one strategy on files of prices, and print its result."""
    if len(args.model or ()) > 1:
        raise InputError("backtest takes one --model. Use `fsra run` to compare several.")
    args.verdict |= args.trials is not None  # it serves nothing else here
    lab = _lab_of(args, train=True)
    lab.measure = Measure(args.benchmark, args.risk_free, **market_options(args))
    results = _backtested(args, lab)
    if results is None:
        return
    if results.missing:
        results = _under_defaults_1(args, lab, results.missing[0])
    first = results.runs[0]
    files = replace(lab.study, name=first.labels.asset, synthetic=first.synthetic)
    if recall := _recall(results, files):
        print(json.dumps(recall.records) if args.json else recall)
    else:
        print_backtest(results.runs, _verdicts_of(args, lab, results), args.json)


def _under_defaults_1(args: Namespace, lab: Lab, missing: Missing) -> Results:
    """Flags have no format, so replies bought under the earlier defaults are looked for."""
    found = None
    if not (args.defaults or lab.client.live):
        with suppress(FsraError), redirect_stderr(io.StringIO()):
            found = _backtested(Namespace(**{**vars(args), "defaults": 1}), lab)
    if not found or found.missing:
        raise NotRecorded(str(missing))
    note("It replays under defaults 1, as it was recorded. A live run uses today's defaults.")
    return found


def _backtested(args: Namespace, lab: Lab) -> Results | None:
    market = _market(args)
    costs = replace(terms(market, lab.protocol), **given({"fee": args.fee, "gas": args.gas}))
    setting = Setting.in_market(market, args.start, args.end, lab.protocol, costs)
    setting = replace(setting, control=args.control)
    note(f"Read {market.detected}.")
    is_invested = starting_share(market, costs)
    start = "with half in the asset, as in the papers" if is_invested else "in cash"
    note(
        f"Costs: a fee of {100 * costs.fee:g}%, a gas charge of {costs.gas:g}, "
        f"{'with' if costs.overdraft else 'no'} overdraft. It starts {start}."
    )
    strategy = _with_parameters(args, lab.protocol) if args.parameter else args.strategy
    return _results_of(lab, [(strategy, setting)], args)


def _market(args: Namespace) -> Market:
    """Several tickers in one file are never traded together unless something asks for that."""
    options = market_options(args)
    needs_several = args.strategy.partition(":")[0] in _ONLY_FOR_BASKETS
    if not (args.more_prices or args.basket or "," in args.asset or needs_several):
        return read_market(args.prices, **options)
    symbols = options.pop("asset")
    assets = None if symbols == UNNAMED else [symbol.strip() for symbol in symbols.split(",")]
    files = [Path(name) for name in (args.prices, *args.more_prices)]
    basket = read_basket(files, assets, **options)
    for symbol, market in list(basket.sources.items())[: len(files)]:
        note(f"{symbol}: read {market.detected}.")
    return basket


def _with_parameters(args: Namespace, protocol: Protocol) -> StrategyLike:
    """The rule that `-p` makes of the strategy's name."""
    name = Spec.parse(args.strategy).name
    tunable = DEFAULTS | {own: baseline.defaults for own, baseline in ALLOCATIONS.items()}
    if not tunable.get(name):
        choices = ", ".join(own for own, defaults in tunable.items() if defaults)
        raise InputError(f"{args.strategy} takes no -p. Only these do: {choices}.")
    fixed = {key: typed(key, value, tunable[name]) for key, value in args.parameter}
    if name in ALLOCATIONS:
        return Allocator(name, fixed)
    values = {"inverted": protocol.inverted_macd} if name == "macd" else {}
    return Rule(name, values | fixed, **variant_of(args.strategy))


def run(args: Namespace) -> None:
    """Run strategies in a study's windows, and print and save their summary."""
    lab = _lab_of(args, study=args.study)
    strategies, against = line_up(lab, args.strategies, args.against)
    settings = lab.settings(args.asset, args.regime, control=args.control)
    pairs = [(strategy, setting) for setting in settings for strategy in strategies]
    results = _results_of(lab, pairs, args)
    if results is None:
        return
    traded = Results(tuple(own for own in results if own.labels.strategy != _RECALL))
    comparison = summary = None
    if traded.runs:
        if against:
            rival = rival_name(lab, against, pairs, results)
            comparison = evidence.compare(traded, rival, trials=args.trials)
        summary = evidence.summary(traded, comparison, trials=args.trials)
    verdicts = _verdicts_of(args, lab, traded)
    recall = _recall(results, lab.study)
    found = list(filter(None, [comparison, recall, summary]))
    if args.json:
        rows = [run_json(own, verdicts, summary, comparison, recall) for own in results.runs]
        print(json.dumps(rows))
    elif found:
        each = traded.runs if args.each or len(results) == 1 else []
        print(*each, *verdicts, *found, sep="\n\n")
    if found:
        _save(found, args, lab.out, _folder_for(results, against, args.trials))
    if results.missing:
        raise NotRecorded("\n".join(map(str, results.missing)))


def _recall(results: Results, study: Study) -> Table | None:
    """The recall probe trades nothing, so its score stands in place of a return."""
    return evidence.recall_table(results, study) if results.select(strategy=_RECALL).runs else None


def _folder_for(results: Results, against: str, trials: int | None) -> str:
    """Named for what it holds, with a hash of all that the name leaves out."""
    parts = ("study", "asset", "regime", "spec", "model")
    words = dict.fromkeys(str(getattr(own.labels, part)) for part in parts for own in results)
    runs = [
        [run.labels, run.settings, run.manifest["data"], run.yardstick.stored(), run.metrics]
        for run in results.runs
    ]
    return f"{paths.slug(*words)[:80]}_{digest(repr([runs, against, trials]))[:8]}"


def _save(exhibits: Sequence[Any], args: Namespace, out: Path, name: str) -> None:
    """The summary is the last. A replay from a read-only cache must still end well."""
    folder = out if args.out else out / "runs" / name
    stem = folder / paths.slug(exhibits[-1].name)
    try:
        Several(exhibits).save(folder)
        note(f"The summary is in {stem}.csv, and in .tex beside it.")
    except InputError as error:
        if args.out:
            raise
        warn(f"The summary was not saved. {error}")


def probe(args: Namespace) -> None:
    """Ask each model the invented cases, and print what it follows."""
    lab = Lab(**lab_parameters(args), **lab_options(args), out=args.out, dry_run=args.dry_run)
    if lab.dry_run:
        estimate = Estimate.of(preference.planned(lab.models, lab))
        print(json.dumps(asdict(estimate)) if args.json else estimate)
        return
    found = preference.probe(lab)
    _note_calls(lab)
    if found.preferences:
        answered = preference.Probe(found.preferences)
        print(json.dumps(answered.table.records) if args.json else answered)
        if args.out:
            lab.save(answered)
    if found.missing:
        raise NotRecorded("\n".join(map(str, found.missing)))


def _lab_of(args: Namespace, **more: Any) -> Lab:
    check_count(None, args.trials)  # before anything is paid for
    if args.volatility is not None and args.edge is None:
        raise InputError("--volatility is for planning. Give --edge too.")
    return Lab(
        **{**lab_parameters(args), **lab_options(args), **more},
        out=args.out or args.cache or paths.working_cache(),
        dry_run=args.dry_run or args.edge is not None,
    )


def _results_of(lab: Lab, pairs: Sequence[Pair], args: Namespace) -> Results | None:
    """The results, or None after printing the estimate of a dry run."""
    if lab.dry_run:
        _print_estimate(lab, pairs, args)
        return None
    results = lab.run_pairs(pairs)
    for market in dict.fromkeys(filter(None, (run.yardstick.benchmark for run in results.runs))):
        note(f"Benchmark: read {market.detected}.")
    if any(run.calls for run in results.runs):
        _note_calls(lab)
        if (manifests := lab.out / "manifests").is_dir():
            note(f"Manifests are in {manifests}.")
    return results


def _note_calls(lab: Lab) -> None:
    note(f"{lab.client.calls} model calls, {lab.client.hits} cache hits, {lab.client.budget}.")


def _print_estimate(lab: Lab, pairs: Sequence[Pair], args: Namespace) -> None:
    estimate = lab.estimate_pairs(pairs)
    if args.edge is None:
        print(json.dumps(asdict(estimate)) if args.json else estimate)
        return
    design = given({"volatility": args.volatility, "trials": args.trials})
    plan = plan_pairs(lab, pairs, args.edge, **design)
    if args.out:
        lab.save(plan)
    if args.json:
        found = {**asdict(plan.design), "sentence": plan.sentence, "rows": plan.table.records}
        print(json.dumps({**asdict(estimate), "plan": found}))
    else:
        print(estimate, plan, sep="\n\n")


def _verdicts_of(args: Namespace, lab: Lab, results: Results) -> list[Verdict]:
    found = evidence.verdicts(results, trials=args.trials) if args.verdict else []
    return [lab.save(verdict) for verdict in found] if args.out else found


def verdict_json(verdict: Verdict) -> dict[str, Any]:
    """A verdict's sentences and rows."""
    return {"sentences": verdict.sentences, "rows": verdict.table.records}


def _rows_about(run: Run, table: Table, *labels: str) -> list[dict[str, Any]]:
    rows = table.records
    return [row for row in rows if all(row[key] == getattr(run.labels, key) for key in labels)]


def run_json(
    run: Run,
    verdicts: Sequence[Verdict] = (),
    summary: Table | None = None,
    comparison: Comparison | None = None,
    recall: Table | None = None,
) -> dict[str, Any]:
    """A run's figures, actions and labels, with what each of the findings says of it."""
    found = {
        **finite(run.metrics),
        "actions": run.actions,
        **asdict(run.labels),
        "source": run.source,
        "synthetic": run.synthetic,
        "parameters": dict(run.parameters),
        "costs": run.costs.stored(),
        "cutoff": run.cutoff,
        "note": run.full_note,
        **({"weights": run.weights.to_dict("list")} if run.market.is_basket else {}),
        **run.yardstick.stored(),
    }
    for verdict in verdicts:
        if _rows_about(run, verdict.table, "asset", "regime"):
            found.setdefault("verdict", verdict_json(verdict))
    if summary and (rows := _rows_about(run, summary, *_STRATEGY)):
        found["summary"] = rows[0]
    if comparison:
        found["comparison"] = _rows_about(run, comparison.table, *_STRATEGY)
    if recall and run.labels.strategy == _RECALL:
        repeats = _rows_about(run, recall, "asset", "regime", "model")
        found["recall"] = repeats[min(run.labels.repeat, len(repeats) - 1)]
    return found


def print_backtest(runs: Sequence[Run], verdicts: Sequence[Verdict], as_json: bool) -> None:
    """Print one run, or its repeats with their means and spread."""
    summary = run_json(runs[0], verdicts)
    if len(runs) > 1:
        columns = {name: [run.metrics[name] for run in runs] for name in runs[0].metrics}
        summary |= finite({name: fmean(values) for name, values in columns.items()})
        spreads = {name: stdev(own) for name, own in columns.items() if summary[name] is not None}
        summary["spread"] = dict.fromkeys(columns) | spreads
        summary["repeats"] = [run_json(run) for run in runs]
    if as_json:
        print(json.dumps(summary))
        return
    print(*runs, *verdicts, sep="\n\n")
    if len(runs) > 1:
        mean, spread = summary["total_return"], summary["spread"]["total_return"]
        print(f"\nTotal return over {len(runs)} runs: mean {mean:z.2f}%, sd {spread:.2f}.")
