"""What `fsra backtest` and `fsra run` share: their flags, their lab and their verdicts."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from fsra import paths
from fsra.cli.options import add_model_flags, given, lab_options, lab_parameters, note
from fsra.errors import InputError
from fsra.evidence import Verdict, verdicts
from fsra.evidence.planning import plan_pairs
from fsra.evidence.timing import check_count
from fsra.lab import Lab
from fsra.lab.strategies import Pair
from fsra.market.controls import CONTROLS
from fsra.run.results import Results


def add_running_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--control", choices=CONTROLS, default="", help="change what the strategy is shown")
    add("--verdict", action="store_true", help="also test whether each window shows skill or luck")
    add(
        "--trials",
        type=int,
        metavar="N",
        help="how many strategies you tried in all, which verdicts then allow for",
    )
    add(
        "--edge",
        type=float,
        metavar="E",
        help="run nothing, and say what it takes to see this daily gain: 0.001 is 0.1%% a day",
    )
    add("--volatility", type=float, metavar="V", help="for --edge (default: that of the prices)")
    add("--json", action="store_true", help="print JSON")
    add("--out", metavar="DIR", help="where manifests and tables go (default: the working cache)")
    add_model_flags(parser)


def lab_of(args: Namespace, **more: Any) -> Lab:
    check_count(None, args.trials)  # before anything is paid for
    if args.volatility is not None and args.edge is None:
        raise InputError("--volatility is for planning. Give --edge too.")
    return Lab(
        **{**lab_parameters(args), **lab_options(args), **more},
        out=args.out or args.cache or paths.working_cache(),
        dry_run=args.dry_run or args.edge is not None,
    )


def results_of(lab: Lab, pairs: Sequence[Pair], args: Namespace) -> Results | None:
    """The results, or None after printing the estimate of a dry run."""
    if lab.dry_run:
        _print_estimate(lab, pairs, args)
        return None
    results = lab.run_pairs(pairs)
    if any(run.calls for run in results.runs):
        client = lab.client
        note(f"{client.calls} model calls, {client.hits} cache hits, {client.budget}.")
        if (manifests := lab.out / "manifests").is_dir():
            note(f"Manifests are in {manifests}.")
    return results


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


def verdicts_of(args: Namespace, lab: Lab, results: Results) -> list[Verdict]:
    found = verdicts(results, trials=args.trials) if args.verdict else []
    return [lab.save(verdict) for verdict in found] if args.out else found
