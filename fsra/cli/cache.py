"""`fsra cache`: look into the cache, and move replies between machines. Nothing is overwritten.

Each action takes the command's arguments, and gives whether it met any problem.
"""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fsra import paths
from fsra.cli.options import add_command, note
from fsra.errors import CacheError, InputError
from fsra.files import write_text
from fsra.llm import records
from fsra.llm.records import Record, Scanned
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


class _Outcome:
    """How many records were added or already there, and a line for each that was neither."""

    def __init__(self) -> None:
        self.added = self.unchanged = 0
        self.problems: list[str] = []

    def sound(self, scanned: Scanned) -> Iterator[tuple[str, Record]]:
        """The sound records of a scan, with their places. The others become problems."""
        for place, record in scanned:
            if isinstance(record, ValueError):
                self.problems.append(f"damaged: {place}: {record}")
            else:
                yield place, record

    def is_new(self, place: str, record: Record, earlier: Record | None) -> bool:
        """Count a record beside the `earlier` one under its key, if there is one."""
        incidental = {"provenance": None, "usage": None}
        if earlier is None:
            self.added += 1
        elif {**earlier, **incidental} == {**record, **incidental}:
            self.unchanged += 1
        else:
            self.problems.append(
                f"conflict: {place}: {record['kind']} {record['key'][:12]} differs from the one "
                "that is already there, which is kept"
            )
        return earlier is None

    def report(self, summary: str) -> bool:
        for problem in self.problems:
            note(problem)
        print(f"{summary}; {len(self.problems)} problems.")
        return bool(self.problems)


def _run_name(record: Record) -> str:
    order = ("study", "asset", "regime", "start", "strategy", "variant", "protocol", "repeat")
    return " ".join(str(value) for name in order if (value := record["labels"].get(name)))


def info(args: Namespace) -> bool:
    """Print how many records and tokens each model has."""
    store, outcome = Store(args.cache), _Outcome()
    places = {
        f"Recordings in {store.recordings}": list(store.recorded.values()),
        f"Working cache in {store.folder}": [record for _, record in outcome.sound(store.scan())],
    }
    for place, found in places.items():
        print(f"{place}:" if found else f"{place}: empty")
        for model in sorted({record["model"] for record in found}):
            n = Counter[str]()
            for record in (own for own in found if own["model"] == model):
                n.update({record["kind"]: 1, **record.get("usage", {})})
            print(
                f"  {model}: {n['reply']:,} replies ({n['prompt_tokens']:,} input and "
                f"{n['completion_tokens']:,} output tokens), "
                f"{n['run']:,} complete runs, {n['forecast']:,} forecasts"
            )
        runs = [_run_name(record) for record in found if record["kind"] == "run"]
        for run in sorted(runs) if args.runs else ():
            print(f"    {run}")
    return bool(outcome.problems) and outcome.report("Damaged entries are not counted")


def export(args: Namespace) -> bool:
    """Merge the working cache into one `.jsonl` file, or into a folder of one file a model."""
    store, outcome = Store(args.cache), _Outcome()
    target = args.path or store.recordings
    if paths.INSTALLED and target.is_relative_to(paths.ROOT):  # an upgrade would delete them
        raise InputError("Name a file to export to, as in: fsra cache export mine.jsonl")
    working = list(outcome.sound(store.scan()))
    used = {key for _, record in working for key in records.needs(record)}
    files: dict[Path, dict[str, Record]] = {}
    for place, record in working:
        key, is_file = record["key"], target.suffix.lower() == ".jsonl"
        if args.complete and record["kind"] in ("reply", "similarity") and key not in used:
            continue
        file = target if is_file else target / f"{paths.slug(record['model'])}.jsonl"
        if file not in files:
            files[file] = _exported(file)
        if outcome.is_new(place, record, files[file].get(key)):
            files[file][key] = record
    for file, kept in files.items():
        write_text(file, records.dump(kept.values()))
    return outcome.report(
        f"Added {outcome.added} records to {target}, which had {outcome.unchanged} already"
    )


def _exported(file: Path) -> dict[str, Record]:
    try:
        return dict(records.load(file))
    except CacheError:
        raise InputError(
            f"{file} holds lines that are no sound records, so nothing was written. Export to "
            "another file. If it is a damaged export, `fsra cache verify` lists those lines."
        ) from None


def import_(args: Namespace) -> bool:
    """Add a file's or a folder's sound records to the working cache."""
    store, outcome = Store(args.cache), _Outcome()
    if not records.files_in(args.path):
        raise InputError(f"{args.path} holds no .jsonl files. Give a file from `cache export`.")
    for place, record in outcome.sound(records.scan(args.path)):
        if outcome.is_new(place, record, store.get(record["key"])):
            store.add(record)
    return outcome.report(f"Imported {outcome.added} records, and had {outcome.unchanged} already")


def verify(args: Namespace) -> bool:
    """Check every record, also in the given files, and that each listed run is whole."""
    store, outcome = Store(args.cache), _Outcome()
    seen: dict[str, Record] = {}
    shipped = [store.recordings] if store.recordings.exists() else []
    for scanned in (*map(records.scan, (*shipped, *args.paths)), store.scan()):
        for place, record in outcome.sound(scanned):
            if outcome.is_new(place, record, seen.get(record["key"])):
                seen[record["key"]] = record
    for record in seen.values():
        if lost := sum(key not in seen for key in records.needs(record)):
            outcome.problems.append(f"incomplete: {_run_name(record)} lacks {lost} of its replies")
    return outcome.report(f"{outcome.added} records are sound")
