"""`fsra run`: run or record strategies in a study's windows."""

from argparse import Namespace
from typing import Any

from fsra.cli.options import add_command
from fsra.cli.output import print_runs
from fsra.cli.running import add_running_flags, lab_of, results_of, verdicts_of
from fsra.cli.strategies import NAMES
from fsra.errors import NotRecorded


def register(commands: Any) -> None:
    parser = add_command(commands, "run", run, "run or record strategies in a study's windows")
    add = parser.add_argument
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
    add_running_flags(parser)


def run(args: Namespace) -> None:
    lab = lab_of(args, study=args.study)
    settings = lab.settings(args.asset, args.regime, control=args.control)
    pairs = [(strategy, setting) for setting in settings for strategy in args.strategies]
    results = results_of(lab, pairs, args.json)
    if results is None:
        return
    print_runs(results.runs, verdicts_of(args, lab, results), args.json)
    if results.missing:
        raise NotRecorded("\n".join(map(str, results.missing)))
