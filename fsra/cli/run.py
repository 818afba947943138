"""`fsra run`: run or record strategies in a study's windows."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fsra import evidence, paths
from fsra.cli.options import add_command, note
from fsra.cli.output import print_study_json
from fsra.cli.running import add_running_flags, lab_of, results_of, verdicts_of
from fsra.cli.strategies import NAMES
from fsra.errors import InputError, NotRecorded, warn
from fsra.files import digest
from fsra.lab.strategies import line_up, rival_name
from fsra.run.results import Results


def register(commands: Any) -> None:
    parser = add_command(commands, "run", run, "run or record strategies in a study's windows")
    add = parser.add_argument
    add("strategies", nargs="*", metavar="STRATEGY", help=f"{NAMES} (default: the study's)")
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
    add(
        "--against",
        metavar="A",
        help="compare every other strategy with this one, or every other model with this one",
    )
    add("--each", action="store_true", help="print every run's figures before the summary")
    add_running_flags(parser)


def _folder_for(results: Results, against: str, trials: int | None) -> str:
    """Named for what it holds, with a hash of all that the name leaves out."""
    parts = ("study", "asset", "regime", "spec", "model")
    words = dict.fromkeys(str(getattr(own.labels, part)) for part in parts for own in results)
    runs = [
        [run.labels.stored(), run.settings, run.manifest["data"], run.metrics["total_return"]]
        for run in results.runs
    ]
    return f"{paths.slug(*words)[:80]}_{digest(repr([runs, against, trials]))[:8]}"


def _save(exhibits: Sequence[Any], folder: Path, is_asked: bool) -> None:
    """The summary is the last. A replay from a read-only cache must still end well."""
    try:
        for exhibit in exhibits:
            exhibit.save(folder)
    except InputError as error:
        if is_asked:
            raise
        warn(f"The summary was not saved. {error}")
    else:
        stem = folder / paths.slug(exhibits[-1].name)
        note(f"The summary is in {stem}.csv, and in .tex beside it.")


def run(args: Namespace) -> None:
    lab = lab_of(args, study=args.study)
    strategies, against = line_up(lab, args.strategies, args.against)
    settings = lab.settings(args.asset, args.regime, control=args.control)
    pairs = [(strategy, setting) for setting in settings for strategy in strategies]
    results = results_of(lab, pairs, args)
    if results is None:
        return
    comparison = table = None
    if results.runs:
        if against:
            rival = rival_name(lab, against, pairs, results)
            comparison = evidence.compare(results, rival, trials=args.trials)
        table = evidence.summary(results, comparison, trials=args.trials)
    verdicts = verdicts_of(args, lab, results)
    if args.json:
        print_study_json(results.runs, verdicts, comparison, table)
    elif table:
        each = results.runs if args.each or len(results) == 1 else []
        print(*each, *verdicts, *filter(None, [comparison]), table, sep="\n\n")
    if table:
        own = lab.out / "runs" / _folder_for(results, against, args.trials)
        _save([*filter(None, [comparison]), table], lab.out if args.out else own, bool(args.out))
    if results.missing:
        raise NotRecorded("\n".join(map(str, results.missing)))
