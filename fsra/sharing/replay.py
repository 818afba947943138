"""Replay a bundle from its own replies, and compare the tables with those that it expects."""

import csv
import io
import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from fsra import evidence, paths, report
from fsra.errors import InputError, NotRecorded, option
from fsra.files import checksum, read_bytes, read_text, write_bytes
from fsra.lab import Lab, line_up, rival_name
from fsra.llm import records
from fsra.llm.client import replaying
from fsra.report import Findings, Table
from fsra.run import manifest
from fsra.run.results import Results
from fsra.sharing.archive import FORMAT, REPLIES, STUDY, TABLES, Index, unpack
from fsra.study.file import file_outside, load_study

_Rows = list[dict[str, str]]
# The columns that a bundle of each earlier format worked out or worded otherwise.
_CORRECTED = {
    1: {
        *("timing_p", "adjusted_p", "adjusted_timing_p", "selection_p", "verdict", "comparison"),
        *("adjusted_lead_p", "lead_low", "lead_high", "timing_low", "timing_high"),
    }
}
_LAST_PLACE = 1.01e-4  # of a CSV file's numbers, which another platform may round the other way
_MOST_SHOWN = 5
MOST_RUNS = 50_000


@dataclass(frozen=True, repr=False)
class Replay(Findings):
    """A bundle's experiment, run again.

    Args:
        index: What the bundle holds, and the versions that made it.
        results: Every run.
        tables: Each asset's results, any comparison, and the summary.
        differences: How their values differ from the bundle's. It is empty if they are equal.
        notes: What was not compared, such as a statistic that has been corrected since.
    """

    index: Index
    results: Results
    tables: Sequence[Table]
    differences: Sequence[str]
    notes: Sequence[str] = ()

    def save(self, folder: Path) -> None:
        """Write all the tables to a folder, as CSV and LaTeX."""
        for table in self.tables:
            table.save(folder)

    @property
    def table(self) -> Table:
        """The summary."""
        return self.tables[-1]

    @property
    def sentences(self) -> list[str]:
        """The differences, or that there are none, and the notes."""
        equal = f"The values of all {len(self.tables)} tables equal those in the bundle."
        return [*(self.differences or [equal]), *self.notes]


def replay_bundle(
    path: str | Path, *, data: str | Path | None = None, allow_python: bool = False
) -> Replay:
    """Run a bundle's experiment again. It needs no key, no server and no cache.

    Args:
        path: The .zip file that `fsra.bundle` wrote.
        data: The folder with the study's data, if the bundle holds only its checksums. The
            default is the bundle's own folder, or else the current one.
        allow_python: Whether to run the bundle's Python files. They can do all that you can.

    Returns:
        The `results`, the `tables`, and their `differences` from those that the bundle expects.
    """
    with opened(Path(path), data, allow_python) as (folder, index):
        return replay_folder(folder, index)


def replay_folder(folder: Path, index: Index) -> Replay:
    """Replay a bundle that was `opened`."""
    results, tables = tables_of(folder, index.tables)
    return Replay(index, results, tables, *_compared(tables, folder, index))


def tables_of(folder: Path, expected: Collection[str] = ()) -> tuple[Results, list[Table]]:
    """The results and tables of an unpacked bundle, which is the user's own or was checked.

    `expected` are the files of the tables that it holds, if it was made earlier.
    """
    client = replaying(records.load(folder / REPLIES).values())
    lab = Lab(folder / STUDY, client=client, allow_python=True)
    strategies, against = line_up(lab, (), None)
    settings = lab.settings()
    if len(strategies) * len(settings) * len(lab.models) * lab.repeats > MOST_RUNS:
        raise InputError(
            f"A bundle holds at most {MOST_RUNS:,} runs: strategies times windows, models and "
            "repeats. Its experiment asks for more."
        )
    pairs = [(strategy, setting) for setting in settings for strategy in strategies]
    results = lab.results(pairs)
    if results.missing:
        raise NotRecorded(
            f"The bundle lacks replies for {results.missing[0].labels}. Its strategies may read "
            "files that it does not hold."
        )
    tables = list(report.results_tables(results, lab.study))
    if expected and any(f"{_stem(table)}.csv" not in expected for table in tables):
        # Earlier bundles of a paper's study set any strategy in the paper's own table.
        tables = list(report.results_tables(results, lab.study, beside_printed=True))
    comparison = None
    if against:
        comparison = evidence.compare(results, rival_name(lab, against, pairs, results))
        tables.append(comparison.table)
    return results, [*tables, evidence.summary(results, comparison)]


@contextmanager
def opened(path: Path, data: str | Path | None, allow_python: bool) -> Iterator[tuple[Path, Index]]:
    """A bundle, unpacked with its data into a temporary folder, and checked."""
    path = paths.locate(path)
    with TemporaryDirectory(prefix="fsra-") as name:
        folder = Path(name).resolve()
        index = unpack(path, folder)
        if index.python and not allow_python:
            raise InputError(
                f"{path} holds Python, which could do anything that you can: "
                f"{', '.join(index.python)}. Unzip it and read those. If you trust them, give "
                f"{option('allow_python', True)}."
            )
        if outside := file_outside(load_study(folder / STUDY, allow_python=True), folder):
            raise InputError(f"{path} refers to {outside}, outside the bundle. It is not run.")
        places = [Path(data)] if data else [path.parent, Path()]
        for own, expected in index.lacking.items():
            write_bytes(folder / own, _users_copy(own, expected, places))
        yield folder, index


def _users_copy(name: str, expected: str, places: Sequence[Path]) -> bytes:
    """A data file, under the study's own name for it or any ending of that."""
    parts = name.split("/")
    candidates = [place.joinpath(*parts[n:]) for place in places for n in range(len(parts))]
    found = [path for path in candidates if path.is_file()]
    for path in found:
        if checksum(content := read_bytes(path)) == expected:
            return content
    if found:
        raise InputError(
            f"{found[0]} is not the file that the bundle was made with: its SHA-256 should be "
            f"{expected}. Ask for that file, and keep it as it is."
        )
    raise InputError(
        f"The bundle holds only the checksum of {'/'.join(parts[1:])}, which is not in "
        f"{places[0].resolve()}. Give its folder with {option('data')}, or ask for a bundle that "
        "holds its data."
    )


def _compared(tables: Sequence[Table], folder: Path, index: Index) -> tuple[list[str], list[str]]:
    """The differences from an unpacked bundle's tables, and notes on what was not compared."""
    made = {_stem(table): table for table in tables}
    files = {f"{stem}.{kind}" for stem in made for kind in ("csv", "tex")}
    differences = [f"{name} is not in the bundle." for name in sorted(files - {*index.tables})]
    differences += [f"{name} was not regenerated." for name in index.tables if name not in files]
    notes: list[str] = []
    for name in index.unlisted:
        added = f"{name} was added after the bundle was made, and is not checked."
        (differences if f"{TABLES}/" in name.lower() else notes).append(added)

    # Columns, layout and wording may change in any version, so only their own checks them.
    is_ours = index.format == FORMAT and all(
        index.versions.get(key) == manifest.versions().get(key) for key in ("fsra", "commit")
    )
    corrected: set[str] = set()
    dropped: set[str] = set()
    for stem, table in made.items():
        if f"{stem}.csv" not in index.files:
            continue
        old, new = _rows(read_text(folder / f"{stem}.csv"), stem), _rows(table.to_csv(), stem)
        gone = [key for key in (old[0] if old else ()) if key not in new[0]]
        found = [f"it has {len(old)} rows, and the replay {len(new)}"] * (len(old) != len(new))
        if is_ours:
            found += [f"the replay has no column {key}" for key in gone]
        else:
            dropped.update(gone)
        if old and old[0].keys().isdisjoint(new[0]):
            found.append("it has none of the replay's columns")
        for n, (then, now) in enumerate(zip(old, new, strict=False), start=1):
            for key in (key for key in then if key in now and not _same(then[key], now[key])):
                if key in _CORRECTED.get(index.format, ()) or (key == "note" and not is_ours):
                    corrected.add(key)
                else:
                    found.append(f"{key} in row {n} is {then[key]!r}, and replays as {now[key]!r}")
        latex = folder / f"{stem}.tex"
        if found:
            differences.append(f"{stem}.csv differs: {'; '.join(found[:_MOST_SHOWN])}.")
        elif is_ours and latex.is_file() and read_text(latex) != table.to_latex():
            differences.append(f"{stem}.tex differs from what its CSV file gives.")

    for what, names in (("Corrected or reworded", corrected), ("Dropped", dropped)):
        if names:
            notes.append(f"{what} since the bundle was made: {', '.join(sorted(names))}.")
    if not is_ours:
        notes.append("Another version of fsra laid out its LaTeX, so only CSV files are compared.")
    return differences, notes


def _stem(table: Table) -> str:
    return f"{TABLES}/{paths.slug(table.name)}"


def _rows(text: str, name: str) -> _Rows:
    try:
        return list(csv.DictReader(io.StringIO(text), restkey="(unnamed)", restval=""))
    except csv.Error as error:
        raise InputError(f"{name}.csv in the bundle is damaged: {error}. Get a new copy.") from None


def _same(then: str, now: str) -> bool:
    try:
        return then == now or math.isclose(float(then), float(now), abs_tol=_LAST_PLACE)
    except ValueError:
        return False
