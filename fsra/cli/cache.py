"""`fsra cache`: look into the cache, and move replies between machines."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from fsra import paths
from fsra.cli.options import add_command, note
from fsra.errors import InputError
from fsra.llm import exchange
from fsra.llm.exchange import Outcome
from fsra.llm.store import Store


def register(commands: Any) -> None:
    """Add `fsra cache` and its actions to the commands."""
    actions = add_command(
        commands, "cache", None, "inspect, export, import or verify cached replies"
    ).add_subparsers(required=True, metavar="ACTION")
    listing = add_command(actions, "info", info, "count the records, by model")
    listing.add_argument(
        "--runs", action="store_true", help="also list the completely recorded runs"
    )
    out = add_command(actions, "export", export, "merge the working cache into recordings")
    out.add_argument(
        "path", nargs="?", type=Path, help="a .jsonl file or a folder (default: cache/recordings)"
    )
    out.add_argument(
        "--complete", action="store_true", help="leave out the replies of unfinished runs"
    )
    into = add_command(actions, "import", import_, "add recordings to the working cache")
    into.add_argument("path", type=Path, help="a .jsonl file or a folder of them")
    check = add_command(
        actions, "verify", verify, "check every record, and that listed runs are whole"
    )
    check.add_argument("paths", nargs="*", type=Path, help="more recordings to check")
    for parser in (listing, out, into, check):
        parser.add_argument(
            "--cache", metavar="DIR", help="the working cache (default: cache/work)"
        )


def _report(outcome: Outcome, summary: str) -> bool:
    for problem in outcome.problems:
        note(problem)
    print(f"{summary}; {len(outcome.problems)} problems.")
    return bool(outcome.problems)


def info(args: Namespace) -> bool:
    """Print each model's records. Like the actions below, it gives whether there were problems."""
    store = Store(args.cache)
    outcome = Outcome()
    places = {
        f"Recordings in {store.recordings}": list(store.recorded.values()),
        f"Working cache in {store.folder}": [record for _, record in outcome.sound(store.scan())],
    }
    for place, found in places.items():
        print(f"{place}:" if found else f"{place}: empty")
        for model, n in exchange.inventory(found).items():
            print(
                f"  {model}: {n['reply']:,} replies ({n['input']:,} input and "
                f"{n['output']:,} output tokens), "
                f"{n['run']:,} complete runs, {n['forecast']:,} forecasts"
            )
        runs = [exchange.run_name(record) for record in found if record["kind"] == "run"]
        for run in sorted(runs) if args.runs else ():
            print(f"    {run}")
    return _report(outcome, "Damaged entries are not counted") if outcome.problems else False


def export(args: Namespace) -> bool:
    """Merge the working cache into a file or a folder of recordings."""
    store = Store(args.cache)
    target = args.path or store.recordings
    if paths.INSTALLED and target.is_relative_to(paths.ROOT):  # an upgrade would delete them
        raise InputError("Name a file to export to, as in: fsra cache export mine.jsonl")
    outcome = exchange.export(store, target, args.complete)
    return _report(
        outcome, f"Added {outcome.added} records to {target}, which had {outcome.unchanged} already"
    )


def import_(args: Namespace) -> bool:
    """Add a file's or a folder's records to the working cache."""
    outcome = exchange.import_(Store(args.cache), args.path)
    return _report(
        outcome, f"Imported {outcome.added} records, and had {outcome.unchanged} already"
    )


def verify(args: Namespace) -> bool:
    """Check every record, and that each listed run is whole."""
    outcome = exchange.verify(Store(args.cache), *args.paths)
    return _report(outcome, f"{outcome.added} records are sound")
