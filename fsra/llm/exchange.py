"""Move records between the working cache and recordings. Nothing is overwritten."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from fsra import paths
from fsra.errors import CacheError, InputError
from fsra.files import write_text
from fsra.llm import records
from fsra.llm.records import Record
from fsra.llm.store import Store


@dataclass
class Outcome:
    """How many records were added or already there, and a line for each that was neither."""

    added: int = 0
    unchanged: int = 0
    problems: list[str] = field(default_factory=list)

    def sound(
        self, scanned: Iterable[tuple[str, Record | ValueError]]
    ) -> Iterator[tuple[str, Record]]:
        """The sound records of a scan, with their places. The others become problems."""
        for place, record in scanned:
            if isinstance(record, ValueError):
                self.problems.append(f"damaged: {place}: {record}")
            else:
                yield place, record

    def count(self, place: str, record: Record, earlier: Record | None) -> None:
        """Count a record beside the `earlier` one under its key, if there is one."""
        if earlier is None:
            self.added += 1
        elif _content(earlier) == _content(record):
            self.unchanged += 1
        else:
            self.problems.append(
                f"conflict: {place}: {record['kind']} {record['key'][:12]} differs from the one "
                "that is already there, which is kept"
            )


def _content(record: Record) -> dict[str, object]:
    return {name: value for name, value in record.items() if name not in ("provenance", "usage")}


def export(store: Store, target: Path, complete_only: bool = False) -> Outcome:
    """Merge the working cache into one `.jsonl` file, or into a folder of one file a model.

    With `complete_only`, what no completely recorded run uses is left behind.
    """
    outcome = Outcome()
    working = list(outcome.sound(store.scan()))
    used = {key for _, record in working for key in records.needs(record)}
    files: dict[Path, dict[str, Record]] = {}
    for place, record in working:
        unused = record["kind"] in ("reply", "similarity") and record["key"] not in used
        if complete_only and unused:
            continue
        one_file = target.suffix.lower() == ".jsonl"
        file = target if one_file else target / f"{paths.slug(record['model'])}.jsonl"
        if file not in files:
            files[file] = _exported(file)
        outcome.count(place, record, files[file].get(record["key"]))
        files[file].setdefault(record["key"], record)
    for file, kept in files.items():
        write_text(file, records.dump(kept.values()))
    return outcome


def _exported(file: Path) -> dict[str, Record]:
    try:
        return dict(records.load(file))
    except CacheError:
        raise InputError(
            f"{file} holds lines that are no sound records, so nothing was written. Export to "
            "another file. If it is a damaged export, `fsra cache verify` lists those lines."
        ) from None


def import_(store: Store, source: Path) -> Outcome:
    """Add a file's or a folder's sound records to the working cache."""
    if not records.files_in(source):
        raise InputError(f"{source} holds no .jsonl files. Give a file that `cache export` wrote.")
    outcome = Outcome()
    for place, record in outcome.sound(records.scan(source)):
        earlier = store.get(record["key"])
        outcome.count(place, record, earlier)
        if earlier is None:
            store.add(record)
    return outcome


def verify(store: Store, *sources: Path) -> Outcome:
    """Check every record, and that each listed run has all its replies.

    `sources` are files or folders to check beside the working cache and the recordings.
    """
    outcome = Outcome()
    seen: dict[str, Record] = {}
    shipped = [store.recordings] if store.recordings.exists() else []
    for scanned in (*map(records.scan, (*shipped, *sources)), store.scan()):
        for place, record in outcome.sound(scanned):
            outcome.count(place, record, seen.get(record["key"]))
            seen.setdefault(record["key"], record)
    for record in seen.values():
        if lost := sum(key not in seen for key in records.needs(record)):
            outcome.problems.append(f"incomplete: {run_name(record)} lacks {lost} of its replies")
    return outcome


def run_name(record: Record) -> str:
    """The labels of a listed run, on one line."""
    order = ("study", "asset", "regime", "start", "strategy", "variant", "protocol", "repeat")
    return " ".join(str(value) for name in order if (value := record["labels"].get(name)))


def inventory(found: Iterable[Record]) -> dict[str, Counter[str]]:
    """For each model, its numbers of replies, runs and forecasts, and its tokens."""
    models: dict[str, Counter[str]] = {}
    for record in found:
        usage = record.get("usage", {})
        models.setdefault(record["model"], Counter()).update(
            {
                record["kind"]: 1,
                "input": usage.get("prompt_tokens", 0),
                "output": usage.get("completion_tokens", 0),
            }
        )
    return dict(sorted(models.items()))
