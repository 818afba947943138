"""What `fsra backtest` and `fsra run` share: their flags, their lab and their verdicts."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from fsra import paths
from fsra.cli.options import add_model_flags, lab_options, lab_parameters, note
from fsra.evidence import Verdict, verdicts
from fsra.lab import Lab
from fsra.lab.strategies import Pair
from fsra.market.controls import CONTROLS
from fsra.run.results import Results


def add_running_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--control", choices=CONTROLS, default="", help="change what the strategy is shown")
    add("--verdict", action="store_true", help="also test whether the result is skill or luck")
    add("--json", action="store_true", help="print JSON")
    add(
        "--out", metavar="DIR", help="where manifests and a verdict go (default: the working cache)"
    )
    add_model_flags(parser)


def lab_of(args: Namespace, **more: Any) -> Lab:
    options = {**lab_parameters(args), **lab_options(args), **more}
    return Lab(**options, out=args.out or args.cache or paths.working_cache(), dry_run=args.dry_run)


def results_of(lab: Lab, pairs: Sequence[Pair], as_json: bool) -> Results | None:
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


def verdicts_of(args: Namespace, lab: Lab, results: Results) -> list[Verdict]:
    found = verdicts(results) if args.verdict else []
    return [lab.save(verdict) for verdict in found] if args.out else found
